"""Views whose axes are chosen at run time. Their layout is "A", and their strides are variables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.exceptions import AxisError

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import add, all_of, eq, le, lt, ne, select, sub
from tilery.frontend.core.values import Scalar, Tuple, Value, is_constant
from tilery.frontend.library.arrays.reshaping import rebound
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Const, Expr
from tilery.numba.rules.arrays.operands import is_array
from tilery.numba.rules.table import RULES


def _varying_axes(b: Builder, a: Array, axes: Sequence[Value]) -> list[Expr]:
    """Return the axes, counted from the front, or none unless they are integers that vary."""
    are_integers = all(isinstance(x, Scalar) and x.is_integral for x in axes)
    if not (are_integers and a.rank) or all(map(is_constant, axes)):
        return []
    found = []
    for given in (convert.index(b, x) for x in axes):
        found.append(b.let(expr_builders.wrap(given, Const(a.rank))))
        message = f"axis {{}} is out of bounds for array of dimension {a.rank}"
        b.check(expr_builders.in_range(found[-1], a.rank), AxisError, message, given)
    return found


def _permuted(b: Builder, a: Array, axes: Sequence[Expr]) -> Array:
    def picked(options: Sequence[Expr]) -> list[Expr]:
        return [
            reduce(lambda rest, i: select(eq(k, i), options[i], rest), range(1, a.rank), options[0])
            for k in map(b.let, axes)
        ]

    return rebound(b, a, tuple(picked(a.shape)), picked(a.strides), tuple(range(a.rank)))


@RULES.replaces(np.transpose, np.ndarray.transpose)
def _transpose(b: Builder, a: Value, /, *given: Value) -> Value | None:
    items = given[0].items if len(given) == 1 and isinstance(given[0], Tuple) else given
    if not (is_array(a) and len(items) == a.rank and (axes := _varying_axes(b, a, items))):
        return None
    differ = all_of(ne(axis, other) for i, axis in enumerate(axes) for other in axes[:i])
    b.check(differ, ValueError, "repeated axis in transpose")
    return _permuted(b, a, axes)


@RULES.replaces(np.swapaxes)
def _swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Value | None:
    if not (is_array(a) and (axes := _varying_axes(b, a, (axis1, axis2)))):
        return None
    p, q = axes
    return _permuted(b, a, [select(eq(p, i), q, select(eq(q, i), p, i)) for i in range(a.rank)])


@RULES.replaces(np.moveaxis)
def _moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Value | None:
    if not (is_array(a) and (axes := _varying_axes(b, a, (source, destination)))):
        return None
    moved, place = axes

    def origin(i: Expr) -> Expr:
        among_others = b.let(select(lt(place, i), sub(i, 1), i))
        other = select(le(moved, among_others), add(among_others, 1), among_others)
        return select(eq(place, i), moved, other)

    return _permuted(b, a, [origin(Const(i)) for i in range(a.rank)])
