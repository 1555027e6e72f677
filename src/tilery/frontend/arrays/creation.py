"""`np.empty`, `np.zeros`, `np.ones`, `np.full` and their `_like` forms."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from tilery.frontend import folding
from tilery.frontend.arrays.array import Array, DType, allocate
from tilery.frontend.builder import Builder
from tilery.frontend.registry import SEE_DOCS, implements
from tilery.frontend.scalars import convert
from tilery.frontend.scalars.dtypes import dtype_of
from tilery.frontend.values import NONE, Scalar, Static, Tuple, Value, constant
from tilery.ir.expressions import Expr

_C_ORDER, _KEEP_ORDER = Static("C"), Static("K")


@contextmanager
def elements(b: Builder, array: Array) -> Iterator[list[Expr]]:
    """A loop nest over an array's indices, in the order of its memory."""
    with ExitStack() as nest:
        counters = {
            axis: nest.enter_context(b.loop(array.shape[axis], name=f"i{axis}"))
            for axis in array.order
        }
        yield [counters[axis] for axis in range(array.rank)]


def shape_of(b: Builder, shape: Value) -> list[Expr]:
    extents = [convert.index(b, x) for x in (shape.items if isinstance(shape, Tuple) else [shape])]
    for extent in extents:
        if extent not in b.extents:
            b.check(folding.le(0, extent), ValueError, "negative dimensions are not allowed")
    return extents


def _order(b: Builder, order: Value, rank: int, like: Array | None = None) -> tuple[int, ...]:
    axes = tuple(range(rank))
    if order == Static("F"):
        return axes[::-1]
    if order == _KEEP_ORDER and like:
        return like.order if like.rank == rank else axes
    if order not in (_C_ORDER, NONE):
        b.refuse("this memory order cannot be compiled", "Use 'C' or 'F'.")
    return axes


def _filled(
    b: Builder, dtype: DType, shape: list[Expr], order: tuple[int, ...], fill: Value | None
) -> Array:
    if fill is None or fill == constant(0):
        return allocate(b, dtype, shape, order, zeroed=fill is not None)
    if not isinstance(fill, Scalar):
        b.refuse(f"filling an array with a {fill.describe()} cannot be compiled", SEE_DOCS)
    element = b.share(convert.operand(b, fill, dtype))
    array = allocate(b, dtype, shape, order)
    with elements(b, array) as indices:
        array.store(b, indices, element)
    return array


def _new(
    fill: Value | None, b: Builder, shape: Value, dtype: Value = NONE, order: Value = _C_ORDER
) -> Array:
    extents = shape_of(b, shape)
    return _filled(b, dtype_of(b, dtype), extents, _order(b, order, len(extents)), fill)


def _like(
    fill: Value | None,
    b: Builder,
    a: Array,
    dtype: Value = NONE,
    order: Value = _KEEP_ORDER,
    *,
    shape: Value = NONE,
) -> Array:
    extents = list(a.shape) if shape == NONE else shape_of(b, shape)
    wanted = a.dtype if dtype == NONE else dtype_of(b, dtype)
    return _filled(b, wanted, extents, _order(b, order, len(extents), a), fill)


for _fill, _function, _function_like in (
    (None, np.empty, np.empty_like),
    (constant(0), np.zeros, np.zeros_like),
    (constant(1), np.ones, np.ones_like),
):
    implements(_function)(partial(_new, _fill))
    implements(_function_like, on=Array, first=True)(partial(_like, _fill))


@implements(np.full)
def _full(
    b: Builder, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = _C_ORDER
) -> Array:
    if dtype == NONE and isinstance(fill_value, Scalar):
        dtype = Static(fill_value.dtype)
    return _new(fill_value, b, shape, dtype, order)


@implements(np.full_like, on=Array, first=True)
def _full_like(b: Builder, a: Array, fill_value: Value, dtype: Value = NONE) -> Array:
    return _like(fill_value, b, a, dtype)
