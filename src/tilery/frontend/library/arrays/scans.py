"""Running totals and differences. Their order is NumPy's, and so are their bits."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.values import Scalar
from tilery.frontend.library.arrays.definitions import Axes, Ints, NDArray, Out, kernel, native
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_inexact,
    normal_axis,
    unsupported,
)
from tilery.frontend.library.arrays.joining import cut
from tilery.frontend.library.arrays.nests import Indices, fill, nest
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS, Accumulator, reduction_dtype
from tilery.frontend.library.arrays.reshaping import flat_view
from tilery.frontend.library.arrays.shapes import axis_index
from tilery.frontend.library.arrays.views import part
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.objects.array import Array, DType, allocate


def _accumulate(
    ufunc: np.ufunc,
    b: Builder,
    array: Array,
    axis: Axes = 0,
    dtype: DType | None = None,
    out: Out = None,
) -> Array:
    if not array.rank:
        b.fail(TypeError, "cannot accumulate on a scalar")
    along, common = (
        axis_index(b, axis, array.rank),
        reduction_dtype(b, ufunc, array.kind.dtype, dtype),
    )
    totals = allocate(b, common, array.shape, array.order)
    steps = b.let(expr_builders.sub(array.shape[along], 1))
    before, after, terms = (
        part(x, along, k, steps) for x, k in ((totals, ZERO), (totals, ONE), (array, ONE))
    )

    def following(total: Scalar, at: Indices) -> Scalar:
        term = convert.cast(terms.load(b, at), common)
        return convert.scalar(ufuncs.apply(b, ufunc, total, term, dtypes=[common] * 3))

    with b.when(expr_builders.le(0, steps)):
        fill(b, part(totals, along, ZERO, ONE), lambda at: array.load(b, at))
        if along != array.order[-1]:
            fill(b, after, lambda at: following(before.load(b, at), at))
            return totals
        with nest(b, array.shape, array.order[:-1]) as at:
            total = Accumulator(b, totals.load(b, at))
            with b.loop(steps) as at[along]:
                total.set(following(total.get(), at))
                after.store(b, at, total.get())
    return totals


def _cumulative(
    ufunc: np.ufunc,
    b: Builder,
    a: Array,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
) -> Array:
    return _accumulate(
        ufunc, b, flat_view(b, a) if axis is None or not a.rank else a, axis or 0, dtype
    )


native(np.cumsum, "cumsum")(partial(_cumulative, np.add))
native(np.cumprod, "cumprod")(partial(_cumulative, np.multiply))
for _ufunc in BINARY_UFUNCS:
    native(_ufunc.accumulate)(partial(_accumulate, _ufunc))


def _running(ufunc: Any, x: Any, axis: Any, dtype: Any, include_initial: bool) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("an array of more than one dimension needs an axis")
    vector = np.atleast_1d(x)
    along = normal_axis(vector, axis or 0)
    totals = ufunc.accumulate(vector, along, dtype)
    if not include_initial:
        return totals
    shape = (*totals.shape[:along], 1, *totals.shape[along + 1 :])
    return np.concatenate((np.full_like(totals, ufunc.identity, shape=shape), totals), along)


@kernel(np.cumulative_sum)
def _cumulative_sum(
    x: NDArray,
    /,
    *,
    axis: Axes = None,
    dtype: Any = None,
    out: Out = None,
    include_initial: bool = False,
) -> Any:
    return _running(np.add, x, axis, dtype, include_initial)


@kernel(np.cumulative_prod)
def _cumulative_prod(
    x: NDArray,
    /,
    *,
    axis: Axes = None,
    dtype: Any = None,
    out: Out = None,
    include_initial: bool = False,
) -> Any:
    return _running(np.multiply, x, axis, dtype, include_initial)


def _edge(a: Any, axis: int, values: Any) -> Any:
    shape = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    return np.asarray(values) if np.ndim(values) else np.broadcast_to(values, shape)


@kernel(np.diff)
def _diff(a: Any, n: int = 1, axis: Ints = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        if isinstance(a, tuple):  # A list that is written in the call arrives as one too.
            unsupported("np.diff() of a sequence with n=0")
        return a
    a = np.asarray(a)
    if n < 0 or not a.ndim:
        raise ValueError("diff needs an order that is not negative, and at least one dimension")
    along = normal_axis(a, axis)
    if prepend is not None:
        a = np.concatenate((_edge(a, along, prepend), a), along)
    if append is not None:
        a = np.concatenate((a, _edge(a, along, append)), along)
    for _ in (0,) * n:
        later, earlier = cut(a, along, 1, None), cut(a, along, None, -1)
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return a


@kernel(np.ediff1d)
def _ediff1d(ary: NDArray) -> Any:
    flat = flattened(ary)
    return flat[1:] - flat[:-1]


@kernel(np.trapezoid)
def _trapezoid(y: NDArray, x: NDArray | None = None, dx: Any = 1.0, axis: int = -1) -> Any:
    along = normal_axis(y, axis)
    if x is not None:
        trailing = (slice(None),) + (None,) * (y.ndim - 1 - along)
        dx = np.diff(x)[trailing] if x.ndim == 1 else np.diff(x, axis=axis)
    return (dx * (cut(y, along, 1, None) + cut(y, along, None, -1)) / 2.0).sum(axis)


def _slopes(f: Any, axis: int, step: Any) -> Any:
    if np.ndim(step):
        unsupported("np.gradient() with coordinates")
    if f.shape[axis] < 2:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    slopes = np.empty_like(f)
    cut(slopes, axis, 1, -1)[...] = (cut(f, axis, 2, None) - cut(f, axis, None, -2)) / (2.0 * step)
    cut(slopes, axis, 0, 1)[...] = (cut(f, axis, 1, 2) - cut(f, axis, 0, 1)) / step
    cut(slopes, axis, -1, None)[...] = (cut(f, axis, -1, None) - cut(f, axis, -2, -1)) / step
    return slopes


@kernel(np.gradient)
def _gradient(f: NDArray, *varargs: Any, axis: int | None = None) -> Any:
    axes = tuple(range(f.ndim)) if axis is None else (normal_axis(f, axis),)
    steps = (varargs or (1.0,)) * len(axes) if len(varargs) < 2 else varargs
    if len(steps) != len(axes):
        raise TypeError("invalid number of arguments")
    values = f if is_inexact(f) or f.dtype == np.bool_ else f.astype(np.float64)
    found = tuple(_slopes(values, along, steps[k]) for k, along in enumerate(axes))
    return found[0] if len(axes) == 1 else found
