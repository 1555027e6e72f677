"""Comparisons of numbers of different types, exact wherever Python's or NumPy's are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Static, Value, constant
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import FLOAT64, INT64, UINT64

Relation = Callable[[Any, Any], Expr]

RELATIONS: dict[np.ufunc, Relation] = {
    np.less: expr_builders.lt,
    np.less_equal: expr_builders.le,
    np.greater: lambda a, b: expr_builders.lt(b, a),
    np.greater_equal: lambda a, b: expr_builders.le(b, a),
    np.equal: expr_builders.eq,
    np.not_equal: expr_builders.ne,
}


def _flipped(relation: Relation) -> Relation:
    return lambda a, b: relation(b, a)


def compare_exactly(b: Builder, relation: Relation, x: Value, y: Value) -> Expr:
    """Compare two real numbers, of which one may be an int beyond 64 bits."""
    if isinstance(x, Static):
        return compare_exactly(b, _flipped(relation), y, x)
    assert isinstance(x, Scalar)
    if isinstance(y, Static):
        return _against_big(b, relation, x, y.value)
    assert isinstance(y, Scalar)
    if shared := x.exact_types & y.exact_types:
        # As they are held, so that it comes out the same for every type in a union.
        held = [z.parts[0].type for z in (x, y) if not isinstance(z.parts[0], Const)]
        type_ = min(shared, key=lambda t: (t not in held, t.is_float, t.bits, t.kind))
        return relation(*x.parts_as(type_, 1), *y.parts_as(type_, 1))
    if not x.is_integral or (y.is_integral and x.type == UINT64):
        return compare_exactly(b, _flipped(relation), y, x)
    if y.is_integral:
        signed = expr_builders.cast(x.expr, INT64)
        as_unsigned = relation(expr_builders.cast(signed, UINT64), y.expr)
        return expr_builders.select(expr_builders.lt(signed, 0), relation(0, 1), as_unsigned)

    (rounded,), (other,) = x.parts_as(FLOAT64, 1), y.parts_as(FLOAT64, 1)
    if isinstance(other, Const) and not (1 << 53) <= abs(other.value) <= (1 << 63):
        return relation(rounded, other)
    as_ints = relation(x.expr, expr_builders.cast(other, INT64))
    on_a_tie = expr_builders.select(expr_builders.lt(other, 2.0**63), as_ints, relation(0, 1))
    return expr_builders.select(
        expr_builders.eq(rounded, other), on_a_tie, relation(rounded, other)
    )


def _against_big(b: Builder, relation: Relation, x: Scalar, big: int) -> Expr:
    if x.type == UINT64 and 0 <= big <= UINT64.limits[1]:
        return relation(x.expr, big)
    if x.is_integral:
        return relation(0, 1) if big > 0 else relation(1, 0)
    nearest = constant(float(max(min(big, 1 << 1023), -1 << 1023)))
    assert isinstance(nearest, Scalar)
    order = (nearest.constant > big) - (nearest.constant < big)
    (real,) = x.parts_as(FLOAT64, 1)
    on_a_tie = expr_builders.eq(real, nearest.expr)
    return expr_builders.select(on_a_tie, relation(order, 0), relation(real, nearest.expr))
