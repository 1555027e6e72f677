"""Recognises the stores that accumulate, and so may be done in any order."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilery.analysis.effects import effects
from tilery.ir.build import const
from tilery.ir.expressions import Binary, Const, Expr, Load, Op
from tilery.ir.statements import Stmt, Store
from tilery.ir.types import Type

_EXACT = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX})


@dataclass(frozen=True)
class Reduction:
    """`store` sets its element to `op(element, term)`."""

    store: Store
    op: Op
    term: Expr


def as_reduction(stmt: Stmt) -> Reduction | None:
    """Return the reduction that a statement performs, or None.

    The term may read other elements of the same buffer, but never a cell that it adds to.
    """
    if not isinstance(stmt, Store) or not isinstance(value := stmt.value, Binary):
        return None
    if value.type.is_float:
        # Python's min and max pass over a NaN only in their second operand.
        extremum = value.op in (Op.MIN, Op.MAX) and value.a == Load(stmt.buffer, stmt.indices)
        any_order = value.op in (Op.MINIMUM, Op.MAXIMUM) or (
            value.relaxed and (extremum or value.op in (Op.ADD, Op.MUL))
        )
    else:
        any_order = value.op in _EXACT
    element = Load(stmt.buffer, stmt.indices, stmt.mask)
    if not any_order or (value.a == element) == (value.b == element):
        return None
    term = value.b if value.a == element else value.a
    if not stmt.indices and stmt.buffer in effects(term).reads:
        return None
    return Reduction(stmt, value.op, term)


def identity(op: Op, type_: Type) -> Const:
    """Return the term that changes nothing."""
    if type_.is_float:
        floats = {Op.ADD: -0.0, Op.MUL: 1.0, Op.MINIMUM: math.inf, Op.MAXIMUM: -math.inf}
        return const({**floats, Op.MIN: math.inf, Op.MAX: -math.inf}[op], type_)
    least, greatest = type_.limits
    every_bit = -1 if least else greatest
    return const({Op.MUL: 1, Op.AND: every_bit, Op.MIN: greatest, Op.MAX: least}.get(op, 0), type_)
