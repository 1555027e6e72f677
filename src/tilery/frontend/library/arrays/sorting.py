"""Defines a stable sort, and the statistics that need one, in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.arrays.definitions import Axes, NDArray, Out, kernel, operation
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    may_return_rare_type,
    normal_axis,
    number_or_array,
    peek,
    poke,
    unsupported,
)
from tilery.frontend.library.numpy_traits import NAN_LANE_KEEPS_DTYPE

_MAX_INSERTION_SORT = 48  # Longer lanes are sorted digit by digit.
_KINDS = (None, "quicksort", "quick", "mergesort", "merge", "heapsort", "heap", "stable")
_SIGN = np.uint64(1 << 63)


def _real_precedes(x: Any, y: Any) -> Any:
    return (x < y) | ((y != y) & (x == x)) if is_inexact(x) else x < y


def _nans(z: Any) -> Any:
    return np.uint8(2 * np.isnan(z.real) + np.isnan(z.imag))


def precedes(x: Any, y: Any) -> Any:
    """Return whether `x` comes before `y` in NumPy's order, in which NaN comes last."""
    if not is_complex(x):
        return _real_precedes(x, y)
    by_imag = ~_real_precedes(y.real, x.real) & _real_precedes(x.imag, y.imag)
    by_value = _real_precedes(x.real, y.real) | by_imag
    return (_nans(x) < _nans(y)) | (_nans(x) == _nans(y)) & by_value


def _ordinal(x: Any) -> Any:
    """Return an unsigned integer that is ordered as the real number is, and is no wider."""
    unused = 64 - 8 * x.itemsize
    if is_inexact(x):
        bits = np.uint64((x + 0).view(np.uint64 if x.itemsize == 8 else np.uint32)) << unused
        return (~np.uint64(0) if x != x else ~bits if x < 0 else bits | _SIGN) >> unused
    if np.issubdtype(x.dtype, np.signedinteger):
        return ((x.astype(np.uint64) << unused) ^ _SIGN) >> unused
    return np.uint64(x)


def _insertion_sort(keys: Any, places: Any) -> None:
    for i in range(1, keys.shape[1]):
        key, j = peek(keys, 0, i), i
        while j and precedes(key, peek(keys, 0, j - 1)):
            poke(keys, 0, j, peek(keys, 0, j - 1))
            if places is not None:
                poke(places, 0, j, peek(places, 0, j - 1))
            j -= 1
        poke(keys, 0, j, key)
        if places is not None:
            poke(places, 0, j, i)


def _radix_sort(keys: Any, places: Any, row: int, part: Any) -> int:
    """Sort by a real part of each key, moving all between two rows. Return the final row."""
    length = keys.shape[1]
    width = 11 if length > 1 << 11 else 8
    starts = np.empty(1 << width, np.intp)

    def digit(key: Any, shift: int) -> Any:
        return np.intp(_ordinal(part(key)) >> shift) & (len(starts) - 1)

    for shift in range(0, 8 * part(peek(keys, row, 0)).itemsize, width):
        starts[:] = bucket = np.intp(0)
        for i in range(length):
            bucket = digit(peek(keys, row, i), shift)
            poke(starts, bucket, peek(starts, bucket) + 1)
        if peek(starts, bucket) == length:  # All keys have the same digit.
            continue
        total = np.intp(0)
        for k, count in enumerate(starts):
            poke(starts, k, total)
            total += count
        for i in range(length):
            bucket = digit(peek(keys, row, i), shift)
            place = peek(starts, bucket)
            poke(starts, bucket, place + 1)
            poke(keys, 1 - row, place, peek(keys, row, i))
            if places is not None:
                poke(places, 1 - row, place, peek(places, row, i))
        row = 1 - row
    return row


def _sort_lanes(lanes: Any, sorted_lanes: Any, wants_places: bool) -> None:
    """Sort along the last axis, in two rows of `keys`. `places` has the index that each key had."""
    length = lanes.shape[-1] if lanes.size else 0
    keys = np.empty((2, length), lanes.dtype.type)
    places = np.empty((2, length), np.intp) if wants_places else None
    for at in np.ndindex(lanes.shape[:-1]):
        row = 0
        for i in range(length):
            poke(keys, 0, i, peek(lanes, *at, i))
            if places is not None:
                poke(places, 0, i, i)
        if length <= _MAX_INSERTION_SORT:
            _insertion_sort(keys, places)
        else:
            for part in (np.imag, np.real, _nans) if is_complex(lanes) else (np.real,):
                row = _radix_sort(keys, places, row, part)
        for i in range(length):
            poke(sorted_lanes, *at, i, peek(keys if places is None else places, row, i))


@operation()
def sort(lanes: Any, sorted_lanes: Any) -> None:
    _sort_lanes(lanes, sorted_lanes, False)


@operation()
def argsort(lanes: Any, places: Any) -> None:
    _sort_lanes(lanes, places, True)


def _along(sorter: Any, a: Any, axis: Any, result: Any) -> Any:
    axis = normal_axis(a, axis)
    sorter(np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1))
    return result


def _require_kind(kind: Any) -> None:
    if kind not in _KINDS:
        raise ValueError("sort kind must be one of 'quick', 'heap', or 'stable'")


@kernel(np.sort)
def _sort(a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: Any = None) -> Any:
    _require_kind(kind)
    if axis is None:
        a, axis = flattened(a), 0
    return _along(sort, a, axis, np.empty_like(a))


@kernel("sort")
def _sort_in_place(
    a: NDArray, /, axis: Axes = -1, kind: str | None = None, *, stable: Any = None
) -> None:
    _require_kind(kind)
    a[...] = a  # This fails if it is read-only.
    _along(sort, a, axis, a)


@kernel(np.argsort, "argsort")
def _argsort(a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: Any = None) -> Any:
    _require_kind(kind)
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    return _along(argsort, a, axis, np.empty(a.shape, np.intp))


def _sorted_first(a: Any, axis: Any) -> Any:
    """Return a copy that is sorted along the axis, with that axis first."""
    if isinstance(axis, tuple):
        unsupported("a median or quantile over several axes")
    return np.sort(a, None) if axis is None else np.moveaxis(np.sort(a, axis), axis, 0)


def _finished(found: Any, ordered: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Return the statistic in its final shape. A lane that holds a NaN gives NaN."""
    if is_inexact(a) and len(ordered):
        found = number_or_array(np.where(np.isnan(ordered[-1]), ordered[-1], found))
    if not keepdims:
        return found
    extra = np.ndim(found) - ordered.ndim + 1
    if axis is None:
        return np.asarray(found).reshape(np.shape(found) + (1,) * a.ndim)
    return np.expand_dims(found, extra + normal_axis(a, axis))


@kernel(np.median)
def _median(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    ordered = _sorted_first(a, axis)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return _finished(np.mean(middle, 0), ordered, a, axis, keepdims)


def _skipping_nan(statistic: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Return a statistic of each lane in turn, since each has its own count of numbers."""
    if isinstance(axis, tuple):
        unsupported("a median or quantile over several axes")
    lanes = flattened(a) if axis is None else np.moveaxis(a, axis, -1)
    sample = np.asarray(statistic(np.zeros(1, a.dtype)))
    found = np.empty(lanes.shape[:-1] + sample.shape, sample.dtype)
    for at in np.ndindex(lanes.shape[:-1]):
        numbers = lanes[at][~np.isnan(lanes[at])]
        found[at] = statistic(numbers) if len(numbers) else np.nan
    found = np.moveaxis(found, tuple(range(-sample.ndim, 0)), tuple(range(sample.ndim)))
    if not keepdims:
        return number_or_array(found)
    if axis is None:
        return found.reshape(sample.shape + (1,) * a.ndim)
    return np.expand_dims(found, sample.ndim + normal_axis(a, axis))


@kernel(np.nanmedian)
def _nanmedian(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    return _skipping_nan(np.median, a, axis, keepdims)


@kernel(np.quantile)
def _quantile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    if is_complex(a):
        raise TypeError("a must be an array of real numbers")
    fractions = np.asarray(q)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    ordered = _sorted_first(a, axis)
    position = (len(ordered) - 1) * fractions
    below = np.floor(position).astype(np.intp)
    low = np.take(ordered, below, 0)
    if not is_inexact(fractions):
        return _finished(low, ordered, a, axis, keepdims)
    high = np.take(ordered, np.minimum(below + 1, len(ordered) - 1), 0)
    weight = (position - below).astype(position.dtype)
    if isinstance(q, float) and not isinstance(q, np.generic):
        weight = float(weight)
    else:
        weight = np.reshape(weight, np.shape(weight) + (1,) * (ordered.ndim - 1))
    gap = high - low
    found = number_or_array(np.where(weight >= 0.5, high - gap * (1 - weight), low + gap * weight))
    return _finished(found, ordered, a, axis, keepdims)


def _fractions(percentages: Any) -> Any:
    return (np.asarray(percentages) if np.ndim(percentages) else percentages) / 100


@kernel(np.percentile)
def _percentile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return np.quantile(a, _fractions(q), axis, keepdims=keepdims)


@kernel(np.nanquantile)
def _nanquantile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    if not a.size:
        return a.mean(axis, keepdims=keepdims)
    found = _skipping_nan(lambda numbers: np.quantile(numbers, q), a, axis, keepdims)
    may_narrow = is_inexact(a) and (NAN_LANE_KEEPS_DTYPE or not np.ndim(q))
    if may_narrow and np.asarray(found).dtype != a.dtype and _starts_without_numbers(a, axis):
        if not may_return_rare_type():
            raise UnsupportedValueError("a first lane of NaNs gives quantiles the array's dtype")
        return found.astype(a.dtype)
    return found


def _starts_without_numbers(a: Any, axis: Any) -> Any:
    """Return whether the first lane, from whose result NumPy takes the dtype, has only NaNs."""
    lanes = flattened(a) if axis is None else np.moveaxis(a, axis, -1)
    return np.all(np.isnan(lanes[(0,) * (lanes.ndim - 1)]))


@kernel(np.nanpercentile)
def _nanpercentile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return np.nanquantile(a, _fractions(q), axis, keepdims=keepdims)


@kernel(np.lexsort)
def _lexsort(keys: Any) -> Any:
    if not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if np.ndim(keys[0]) != 1:
        unsupported("np.lexsort() of keys that are not vectors")
    places = np.arange(len(keys[0]))
    for key in keys:
        if np.shape(key) != places.shape:
            raise ValueError("all keys need to be the same shape")
        places = places[np.argsort(np.asarray(key)[places])]
    return places
