"""Provides shorthand for building IR. A Python number takes the type of the other operand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce

from tilery.ir.expressions import Binary, Cast, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.statements import Block, If, Stmt
from tilery.ir.types import BOOL, INDEX, Type, to_dtype

Operand = Expr | int | float

TRUE, FALSE = Const(1, type=BOOL), Const(0, type=BOOL)


def const(value: int | float, type_: Type = INDEX) -> Const:
    """Return a constant. A float is rounded to the type."""
    exact = float(to_dtype(type_).type(value)) if type_.is_float else int(value)
    return Const(exact, type=type_)


def _pair(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    type_ = a.type if isinstance(a, Expr) else b.type if isinstance(b, Expr) else INDEX
    first, second = (x if isinstance(x, Expr) else const(x, type_) for x in (a, b))
    return first, second


def _operator(op: Op) -> Callable[[Operand, Operand], Expr]:
    return lambda a, b: Binary(op, *_pair(a, b))


add, sub, mul, div = map(_operator, (Op.ADD, Op.SUB, Op.MUL, Op.DIV))
floordiv, mod, min_, max_ = map(_operator, (Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX))
and_, or_, xor, shl, shr = map(_operator, (Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR))
lt, le, eq, ne, in_range = map(_operator, (Op.LT, Op.LE, Op.EQ, Op.NE, Op.IN_RANGE))


def ceildiv(a: Operand, b: Operand) -> Expr:
    return floordiv(add(a, sub(b, 1)), b)


def neg(value: Expr) -> Expr:
    return Unary(UnaryOp.NEG, value)


def not_(value: Expr) -> Expr:
    return Unary(UnaryOp.NOT, value)


def abs_(value: Expr) -> Expr:
    return Unary(UnaryOp.ABS, value)


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    return Select(condition, *_pair(then, otherwise))


def cast(value: Expr, type_: Type) -> Expr:
    return value if value.type == type_ else Cast(value, type=type_)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, [c for c in conditions if c != TRUE] or [TRUE])


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(or_, [c for c in conditions if c != FALSE] or [FALSE])


def block(*body: Stmt) -> Block:
    return Block(body)


def when(condition: Expr, stmt: Stmt) -> Stmt:
    return stmt if condition == TRUE else If(condition, block(stmt), loc=stmt.loc)
