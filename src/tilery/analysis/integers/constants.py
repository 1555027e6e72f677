"""Folds operations on constants, with the very bits that the machine would give.

`Math` is left alone, since its last bits belong to the math library. So is whatever gives a NaN,
whose sign a constant does not record.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.ir import expressions as e
from tilery.ir.expressions import Const, Expr, Op, UnaryOp
from tilery.ir.types import ADDRESS, INDEX, Type, to_dtype

_Table = dict[Op | UnaryOp, Callable[..., Any]]

_COMMON: _Table = {
    UnaryOp.NEG: operator.neg,
    UnaryOp.ABS: abs,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
}
_ON_FLOATS: _Table = _COMMON | {
    UnaryOp.SQRT: np.sqrt,
    UnaryOp.FLOOR: np.floor,
    UnaryOp.CEIL: np.ceil,
    UnaryOp.TRUNC: np.trunc,
    UnaryOp.RINT: np.rint,
    Op.DIV: operator.truediv,
    Op.COPYSIGN: lambda a, b: b if np.isnan(b) else np.copysign(a, b),
}
_ON_INTEGERS: _Table = _COMMON | {
    UnaryOp.NOT: operator.invert,
    Op.FLOORDIV: lambda a, b: a // b if b else 0,
    Op.MOD: lambda a, b: a % b if b else 0,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: lambda a, b: a << (b if 0 <= b < 64 else 64),
    Op.SHR: lambda a, b: a >> (b if 0 <= b < 64 else 64),
    Op.WRAP: lambda a, b: a + b if a < 0 else a,
    Op.IN_RANGE: lambda a, b: 0 <= a < b,
}
CHECKED_OPERATION = {Op.ADD_FITS: Op.ADD, Op.SUB_FITS: Op.SUB, Op.MUL_FITS: Op.MUL}
_NUMBERS = ("bool", "int", "uint", "float")


def fold(node: Expr) -> Const | None:
    """Return the value of an operation whose operands are all constants, if it can be given."""
    if not node.children or not isinstance(node.children[-1], Const):
        return None
    match node:
        case e.Binary(op, Const() as a, Const() as b):
            if op in CHECKED_OPERATION:
                least, greatest = a.type.limits
                exact = _ON_INTEGERS[CHECKED_OPERATION[op]](a.value, b.value)
                return _constant(least <= exact <= greatest, node.type)
            return _apply(op, (a, b), node.type)
        case e.Unary(op, Const() as value):
            return _apply(op, (value,), node.type)
        case e.Cast(Const() as value) if value.type.kind in _NUMBERS and node.type.kind in _NUMBERS:
            return _convert(value, node.type)
        case e.Broadcast(Const(number)):
            return Const(number, type=node.type)
    return None


def evaluate(expr: Expr, known: Callable[[Expr], Const | None]) -> Const | None:
    """Return the value, if `known` gives all that it rests on. Addresses are plain integers."""
    if isinstance(expr, Const):
        return Const(expr.value) if expr.type == ADDRESS else expr
    if found := known(expr):
        return found
    match expr:
        case e.Cast(value) | e.Bitcast(value) if ADDRESS in (expr.type, value.type):
            return evaluate(value, known) if INDEX in (expr.type, value.type) else None
        case e.Select(condition, then, otherwise) if holds := evaluate(condition, known):
            return evaluate(then if holds.value else otherwise, known)
        case e.Binary() | e.Unary() | e.Cast():
            return fold(expr.map_children(lambda part: evaluate(part, known) or part))
    return None


def _scalar(value: Const) -> Any:
    return to_dtype(value.type).type(value.value)


def _constant(value: Any, type_: Type) -> Const | None:
    if type_.is_float:
        return None if math.isnan(value) else Const(float(value), type=type_)
    least, greatest = type_.limits
    return Const((int(value) - least) % (greatest - least + 1) + least, type=type_)


def _apply(op: Op | UnaryOp, operands: tuple[Const, ...], type_: Type) -> Const | None:
    if not operands[0].type.is_float:
        function = _ON_INTEGERS.get(op)
        return _constant(function(*(int(x.value) for x in operands)), type_) if function else None
    if op not in _ON_FLOATS:
        return None
    with np.errstate(all="ignore"):
        return _constant(_ON_FLOATS[op](*map(_scalar, operands)), type_)


def _convert(value: Const, type_: Type) -> Const | None:
    if type_.kind == "bool":
        return _constant(value.value != 0, type_)
    if type_.is_float:
        with np.errstate(over="ignore"):
            return _constant(_scalar(value).astype(to_dtype(type_)), type_)
    least, greatest = type_.limits
    if value.type.is_float and not least - 1 < value.value < greatest + 1:
        return None
    return _constant(value.value, type_)
