"""`ir.build` for indices and conditions, with constants folded so that dead branches show."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce

from tilery.ir import build
from tilery.ir.build import FALSE, TRUE, Operand
from tilery.ir.expressions import Binary, Cast, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.types import BOOL, Type

ZERO: Expr = Const(0)
ONE: Expr = Const(1)


def _wrapped(value: int, type_: Type) -> Const:
    least, greatest = type_.limits
    return Const((value - least) % (greatest - least + 1) + least, type=type_)


def _folding(
    make: Callable[[Operand, Operand], Expr],
    evaluate: Callable[[int, int], int],
    left_identity: int | None = None,
    right_identity: int | None = None,
) -> Callable[[Operand, Operand], Expr]:
    def fold(first: Operand, second: Operand) -> Expr:
        node = make(first, second)
        assert isinstance(node, Binary)
        if not node.a.type.is_integer:
            return node
        match node.a, node.b:
            case Const(a), Const(b):
                return _wrapped(evaluate(int(a), int(b)), node.type)
            case Const(a), other if a == left_identity:
                return other
            case other, Const(b) if b == right_identity:
                return other
        return node

    return fold


add = _folding(build.add, operator.add, 0, 0)
sub = _folding(build.sub, operator.sub, None, 0)
mul = _folding(build.mul, operator.mul, 1, 1)
floordiv = _folding(build.floordiv, lambda a, b: a // b if b else 0, None, 1)
mod = _folding(build.mod, lambda a, b: a % b if b else 0)
min_, max_ = _folding(build.min_, min), _folding(build.max_, max)
lt, le = _folding(build.lt, operator.lt), _folding(build.le, operator.le)
eq, ne = _folding(build.eq, operator.eq), _folding(build.ne, operator.ne)
in_range = _folding(build.in_range, lambda a, b: 0 <= a < b)


def wrap(index: Expr, extent: Expr) -> Expr:
    if isinstance(index, Const):
        return add(extent, index) if index.value < 0 else index
    return Binary(Op.WRAP, index, extent)


def not_(condition: Expr) -> Expr:
    match condition:
        case Const(value):
            return FALSE if value else TRUE
        case Unary(UnaryOp.NOT, inner):
            return inner
    return build.not_(condition)


def and_(a: Expr, b: Expr) -> Expr:
    return FALSE if FALSE in (a, b) else build.all_of([a, b])


def or_(a: Expr, b: Expr) -> Expr:
    return TRUE if TRUE in (a, b) else build.any_of([a, b])


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, [TRUE, *conditions])


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(or_, [FALSE, *conditions])


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    node = build.select(condition, then, otherwise)
    assert isinstance(node, Select)
    a, b = node.then, node.otherwise
    if isinstance(condition, Const) or a == b:
        return b if condition == FALSE else a
    if node.type == BOOL:
        if a in (TRUE, condition):
            return or_(condition, b)
        if b in (FALSE, condition):
            return and_(condition, a)
        if a == FALSE:
            return and_(not_(condition), b)
        if b == TRUE:
            return or_(not_(condition), a)
    if condition == Binary(Op.LT, a, b):
        return Binary(Op.MIN, b, a)
    if condition == Binary(Op.LT, b, a):
        return Binary(Op.MAX, b, a)
    return node


def cast(value: Expr, type_: Type) -> Expr:
    if value.type == type_:
        return value
    if isinstance(value, Const):
        number = value.value
        if type_ == BOOL:
            return TRUE if number else FALSE
        if type_.is_integer and not value.type.is_float:
            return _wrapped(int(number), type_)
        if type_.is_integer and type_.limits[0] <= number <= type_.limits[1]:
            return build.const(number, type_)
        if type_.is_float and (value.type.is_float or abs(number) <= 1 << 53):
            return build.const(number, type_)
    return Cast(value, type=type_)
