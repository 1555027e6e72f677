"""The ufuncs' `reduceat`, which reduces the runs between given indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.definitions import Axes, Out, native
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS, reduction_dtype
from tilery.frontend.library.arrays.shapes import axis_index
from tilery.frontend.objects.array import Array, DType


def _segments(ufunc: Any, a: Any, starts: Any, axis: int, dtype: Any) -> Any:
    length, count, before = a.shape[axis], len(starts), (slice(None),) * axis
    for start in starts:
        if not 0 <= start < length:
            raise IndexError(f"index {start} out-of-bounds in reduceat [0, {length})")
    totals = np.empty_like(a, dtype, shape=(*a.shape[:axis], count, *a.shape[axis + 1 :]))
    for k in range(count):
        start = starts[k]
        stop = max(starts[k + 1] if k + 1 < count else np.intp(length), start + 1)
        if ufunc is np.add and np.issubdtype(dtype, np.inexact):
            # NumPy adds the first term to the sum of the others, which keeps the sign of a zero.
            zero = -dtype.type(0)
            rest = np.add.reduce(a[(*before, slice(start + 1, stop))], axis, dtype, initial=zero)
            totals[(*before, k)] = a[(*before, start)].astype(dtype) + rest
        elif stop == start + 1:
            # A reduction would start from the identity, and gcd's drops a sign.
            totals[(*before, k)] = a[(*before, start)].astype(dtype)
        else:
            totals[(*before, k)] = ufunc.reduce(a[(*before, slice(start, stop))], axis, dtype)
    return totals


def _reduceat(
    ufunc: np.ufunc,
    b: Builder,
    array: Array,
    indices: Value,
    axis: Axes = 0,
    dtype: DType | None = None,
    out: Out = None,
) -> Value:
    starts = as_array(b, indices, np.dtype(np.intp))
    if starts.rank != 1:
        b.fail(ValueError, "the indices must be one-dimensional")
    if not np.can_cast(starts.dtype, np.intp):
        b.fail(TypeError, "the indices cannot be cast to intp by the rule 'safe'")
    if not array.rank:
        b.fail(TypeError, "cannot reduceat on a scalar")
    if axis is None or isinstance(axis, tuple):
        b.refuse("this axis cannot be compiled", "Give one int.")
    along = constant(axis_index(b, axis, array.rank))
    common = Static(reduction_dtype(b, ufunc, array.kind.dtype, dtype))
    places = call(b, np.array, starts, Static(np.dtype(np.intp)))
    return call(b, _segments, Static(ufunc), array, places, along, common)


for _ufunc in BINARY_UFUNCS:
    native(_ufunc.reduceat)(partial(_reduceat, _ufunc))
