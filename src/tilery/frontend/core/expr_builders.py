"""Builds indices and conditions as `ir.build` does, with constants folded.

The frontend can then see that a branch is dead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce

from tilery.analysis.integers.constants import fold
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE, Operand
from tilery.ir.expressions import Binary, Cast, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.types import BOOL, Type

ZERO: Expr = Const(0)
ONE: Expr = Const(1)


def _folding(
    make: Callable[[Operand, Operand], Expr],
    left_identity: int | None = None,
    right_identity: int | None = None,
) -> Callable[[Operand, Operand], Expr]:
    def folded(first: Operand, second: Operand) -> Expr:
        node = make(first, second)
        assert isinstance(node, Binary)
        if not node.a.type.is_integer:
            return node
        if constant := fold(node):
            return constant
        if isinstance(node.a, Const) and node.a.value == left_identity:
            return node.b
        return node.a if isinstance(node.b, Const) and node.b.value == right_identity else node

    return folded


add, sub = _folding(build.add, 0, 0), _folding(build.sub, None, 0)
mul, floordiv = _folding(build.mul, 1, 1), _folding(build.floordiv, None, 1)
shl, shr = _folding(build.shl, None, 0), _folding(build.shr, None, 0)
mod, min_, max_ = map(_folding, (build.mod, build.min_, build.max_))
lt, le, eq, ne, in_range = map(_folding, (build.lt, build.le, build.eq, build.ne, build.in_range))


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
    node = Cast(value, type=type_)
    return fold(node) or node
