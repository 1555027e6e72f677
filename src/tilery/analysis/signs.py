"""Finds which signs a float may have. Any float may also be NaN, which has none."""

from __future__ import annotations

import math
import operator
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache, reduce
from itertools import product

import numpy as np

from tilery.analysis.aliasing import Memory
from tilery.ir.expressions import (
    Binary,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    Math,
    Op,
    Select,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.statements import Allocate, Call, Function, Let, Stmt, Store
from tilery.ir.visit import statements

_TINY, _HUGE = math.ulp(0.0), sys.float_info.max


class Sign(Enum):
    """Each value gives the numbers that stand for the sign in arithmetic, overflows included."""

    NEGATIVE = "-", (-_TINY, -_HUGE)
    MINUS_ZERO = "-0", (-0.0,)
    PLUS_ZERO = "+0", (0.0,)
    POSITIVE = "+", (_TINY, _HUGE)

    @staticmethod
    def of(number: float) -> Sign:
        if math.copysign(1, number) < 0:
            return Sign.NEGATIVE if number else Sign.MINUS_ZERO
        return Sign.POSITIVE if number else Sign.PLUS_ZERO


SignSet = frozenset[Sign]
ZEROS: SignSet = frozenset({Sign.MINUS_ZERO, Sign.PLUS_ZERO})
_ANY: SignSet = frozenset(Sign)
_UNSIGNED: SignSet = frozenset({Sign.PLUS_ZERO, Sign.POSITIVE})
_POSITIVE: SignSet = frozenset({Sign.POSITIVE})
_NEGATIVE: SignSet = frozenset({Sign.NEGATIVE})
_ARITHMETIC = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
}
_UNSIGNED_FUNCTIONS = {"exp", "exp2", "cosh", "hypot"}


class Signs:
    """Answers for a whole function. A cell may hold any value that is stored in it anywhere."""

    def __init__(self, function: Function) -> None:
        sources = list(_sources(statements(function.body), Memory(function).cells))
        self._known: dict[str | Buffer, SignSet] = {key: frozenset() for key, _ in sources}
        self._known.update((param.name, _ANY) for param in function.params)
        before = None
        while before != self._known:
            before = dict(self._known)
            for key, value in sources:
                self._known[key] |= self.of(value) if value else _ANY

    def of(self, value: Expr) -> SignSet:
        """Return the signs that a float may have."""
        match value:
            case Const(number):
                return _signs([number])
            case Var(name):
                return self._known.get(name, _ANY)
            case Load(buffer):
                return self._known.get(buffer, _ANY)
            case Binary(Op.MUL) | Unary(UnaryOp.NEG):
                factors = Counter(_factors(value))
                squares = [_UNSIGNED] * any(count > 1 for count in factors.values())
                return reduce(_times, [*squares, *(self.of(x) for x in factors if factors[x] % 2)])
            case Binary(op, a, b) if op in _ARITHMETIC:
                return _result(op, self.of(a), self.of(b))
            case Binary(Op.MAX, a, b):
                # The first operand is the result if the other is NaN.
                floor = self.of(b) if isinstance(b, Const) and self.of(b) else self.of(a)
                return _ANY if Sign.NEGATIVE in floor else _ANY - _NEGATIVE
            case Select(_, then, otherwise):
                return self.of(then) | self.of(otherwise)
            case Unary(UnaryOp.SQRT, operand):
                return self.of(operand) - _NEGATIVE
            case Unary(UnaryOp.ABS):
                return _UNSIGNED
            case Math(name) if name in _UNSIGNED_FUNCTIONS:
                return _UNSIGNED
            case Cast(operand) if operand.type.is_float:
                is_exact = operand.type.bits <= value.type.bits
                return self.of(operand) if is_exact else _times(self.of(operand), _POSITIVE)
        return _ANY


def _sources(
    code: Iterable[Stmt], cells: set[Buffer]
) -> Iterator[tuple[str | Buffer, Expr | None]]:
    """Yield each float variable or cell with each value that it gets. None is an unknown one."""
    for stmt in code:
        match stmt:
            case Let(var, value) if var.type.is_float:
                yield var.name, value
            case Call(results):
                yield from ((var.name, None) for var in results)
            case Store(buffer, _, value) if buffer in cells and buffer.type.is_float:
                yield buffer, value
            case Allocate(buffer, zeroed=True) if buffer in cells and buffer.type.is_float:
                yield buffer, Const(0.0, type=buffer.type)


def _factors(value: Expr) -> list[Expr]:
    match value:
        case Binary(Op.MUL, a, b):
            return _factors(a) + _factors(b)
        case Unary(UnaryOp.NEG, operand):
            return [Const(-1.0, type=value.type), *_factors(operand)]
    return [value]


def _signs(numbers: Iterable[float]) -> SignSet:
    return frozenset(Sign.of(number) for number in numbers if not math.isnan(number))


def _times(a: SignSet, b: SignSet) -> SignSet:
    return _result(Op.MUL, a, b)


@cache
def _result(op: Op, a: SignSet, b: SignSet) -> SignSet:
    first, second = ([np.float64(x) for sign in side for x in sign.value[1]] for side in (a, b))
    with np.errstate(all="ignore"):
        return _signs(_ARITHMETIC[op](x, y) for x, y in product(first, second))
