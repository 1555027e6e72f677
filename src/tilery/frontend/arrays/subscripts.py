"""Integer subscripts, and iteration along the first axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace

from tilery.frontend import folding
from tilery.frontend.arrays.array import Array
from tilery.frontend.builder import Builder
from tilery.frontend.iteration import Indexed
from tilery.frontend.registry import SEE_DOCS, implements
from tilery.frontend.scalars import convert
from tilery.frontend.values import Scalar, Tuple, Value, alternatives
from tilery.ir.expressions import Const, Expr


def checked_index(b: Builder, index: Value, extent: Expr, axis: int) -> Expr:
    given = convert.index(b, index, IndexError)
    wrapped = b.let(folding.wrap(given, extent))
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    b.check(folding.in_range(wrapped, extent), IndexError, message, given, extent)
    return wrapped


def _indices(b: Builder, array: Array, subscript: Value) -> list[Expr]:
    items = subscript.items if isinstance(subscript, Tuple) else (subscript,)
    for case in (case for item in items for case in alternatives(item)):
        if not isinstance(case, Scalar) or case.dtype.kind == "b":
            b.refuse(f"a subscript of type {case.describe()} cannot be compiled", SEE_DOCS)
    if len(items) > array.rank:
        b.fail(IndexError, f"too many indices for a {array.rank}-dimensional array")
    return [checked_index(b, item, array.shape[axis], axis) for axis, item in enumerate(items)]


def subarray(b: Builder, array: Array, indices: Sequence[Expr]) -> Value:
    """The element, or the view, at leading indices that are in range."""
    count = len(indices)
    if count == array.rank:
        return array.load(b, indices)
    origin = array.position([*indices, *[Const(0)] * (array.rank - count)])
    order = tuple(axis - count for axis in array.order if axis >= count)
    return replace(array, origin=tuple(map(b.let, origin)), axes=array.axes[count:], order=order)


@implements(operator.getitem, on=Array, first=True)
def _get(b: Builder, array: Array, subscript: Value, /) -> Value:
    return subarray(b, array, _indices(b, array, subscript))


@implements(operator.setitem, on=Array, first=True)
def _set(b: Builder, array: Array, subscript: Value, value: Value, /) -> None:
    if not array.writeable:
        b.fail(ValueError, "assignment destination is read-only")
    indices = _indices(b, array, subscript)
    if len(indices) < array.rank:
        b.refuse("assigning to a part of an array cannot be compiled", SEE_DOCS)
    array.store(b, indices, convert.element(b, value, array.dtype))


@implements(iter, on=Array)
def _iter(b: Builder, array: Array, /) -> Value:
    if not array.rank:
        b.fail(TypeError, "iteration over a 0-d array")
    return Indexed(array.shape[0], lambda k: subarray(b, array, [k]))
