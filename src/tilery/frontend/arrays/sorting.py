"""A stable sort, and what is found by sorting. Written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.arrays.definitions import Axes, NDArray, Out, kernel
from tilery.frontend.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    normal_axis,
    peek,
    poke,
    unsupported,
)

_RUN = 8  # elements that are sorted by insertion before runs are merged


def _real_precedes(x: Any, y: Any) -> Any:
    return (x < y) | ((y != y) & (x == x)) if is_inexact(x) else x < y


def precedes(x: Any, y: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    if not is_complex(x):
        return _real_precedes(x, y)
    x_nans = 2 * np.isnan(x.real) + np.isnan(x.imag)
    y_nans = 2 * np.isnan(y.real) + np.isnan(y.imag)
    by_imag = ~_real_precedes(y.real, x.real) & _real_precedes(x.imag, y.imag)
    return (x_nans < y_nans) | (x_nans == y_nans) & (_real_precedes(x.real, y.real) | by_imag)


def _merge_sort(lane: Any, keys: Any, places: Any) -> int:
    """Sorts the lane into one of the two rows of `keys`, and says which.

    Unless it is None, the same row of `places` gets the index that each element had.
    """
    n = len(lane)
    for i in range(n):
        key, j = peek(lane, i), i
        while j % _RUN and precedes(key, peek(keys, 0, j - 1)):
            poke(keys, 0, j, peek(keys, 0, j - 1))
            if places is not None:
                poke(places, 0, j, peek(places, 0, j - 1))
            j -= 1
        poke(keys, 0, j, key)
        if places is not None:
            poke(places, 0, j, i)
    row, width = 0, _RUN
    while width < n:
        for low in range(0, n, 2 * width):
            middle, high = min(low + width, n), min(low + 2 * width, n)
            left, right = np.int64(low), np.int64(middle)
            for k in range(low, high):
                is_before = precedes(peek(keys, row, min(right, high - 1)), peek(keys, row, left))
                takes_right = (left == middle) | (right < high) & is_before
                taken = right if takes_right else left
                poke(keys, 1 - row, k, peek(keys, row, taken))
                if places is not None:
                    poke(places, 1 - row, k, peek(places, row, taken))
                left, right = left + ~takes_right, right + takes_right
        row, width = 1 - row, 2 * width
    return row


def _sort_lanes(a: Any, axis: int, result: Any, wants_places: bool) -> Any:
    lanes, sorted_lanes = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    shape = (2, lanes.shape[-1] if a.size else 0)
    keys = np.empty(shape, a.dtype.type)
    places = np.empty(shape, np.intp) if wants_places else None
    for at in np.ndindex(lanes.shape[:-1]):
        row = _merge_sort(lanes[at], keys, places)
        sorted_lanes[at] = keys[row] if places is None else places[row]
    return result


def _require_kind(kind: Any) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError("sort kind must be one of 'quick', 'heap', or 'stable'")


@kernel(np.sort)
def _sort(a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: Any = None) -> Any:
    _require_kind(kind)
    if axis is None:
        a, axis = flattened(a), 0
    return _sort_lanes(a, normal_axis(a, axis), np.empty_like(a), False)


@kernel("sort")
def _sort_in_place(
    a: NDArray, /, axis: Axes = -1, kind: str | None = None, *, stable: Any = None
) -> None:
    _require_kind(kind)
    a[...] = a  # which fails if it is read-only
    _sort_lanes(a, normal_axis(a, axis), a, False)


@kernel(np.argsort, "argsort")
def _argsort(a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: Any = None) -> Any:
    _require_kind(kind)
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    return _sort_lanes(a, normal_axis(a, axis), np.empty(a.shape, np.intp), True)


@kernel(np.unique)
def _unique(
    ar: NDArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    flat = flattened(ar)
    if return_index or return_inverse:
        places = np.argsort(flat)
        ordered = flat[places]
    else:
        ordered = np.sort(flat)
    is_first = np.ones(len(flat), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    found: Any = (ordered[is_first],)
    if return_index:
        found += (places[is_first],)
    if return_inverse:
        inverse = np.empty(len(flat), np.intp)
        inverse[places] = np.cumsum(is_first) - 1
        found += (inverse.reshape(ar.shape),)
    if return_counts:
        found += (np.diff(np.flatnonzero(is_first), append=len(flat)),)
    return found if len(found) > 1 else found[0]


def _sorted_first(a: Any, axis: Any) -> Any:
    """Sorted along the axis, which then comes first."""
    if isinstance(axis, tuple):
        unsupported("a median or quantile over several axes")
    return np.sort(a, None) if axis is None else np.moveaxis(np.sort(a, axis), axis, 0)


def _finished(found: Any, ordered: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """A lane that holds a NaN gives NaN."""
    if is_inexact(a) and len(ordered):
        found = np.where(np.isnan(ordered[-1]), ordered[-1], found)[()]
    if not keepdims:
        return found
    extra = np.ndim(found) - ordered.ndim + 1
    if axis is None:
        return np.reshape(found, np.shape(found) + (1,) * a.ndim)
    return np.expand_dims(found, extra + normal_axis(a, axis))


@kernel(np.median)
def _median(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    ordered = _sorted_first(a, axis)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return _finished(np.mean(middle, 0), ordered, a, axis, keepdims)


@kernel(np.nanmedian)
def _nanmedian(a: NDArray) -> Any:
    return np.median(a[~np.isnan(a)])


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
    found = np.where(weight >= 0.5, high - gap * (1 - weight), low + gap * weight)[()]
    return _finished(found, ordered, a, axis, keepdims)


@kernel(np.percentile)
def _percentile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    fractions = (np.asarray(q) if np.ndim(q) else q) / 100
    return np.quantile(a, fractions, axis, keepdims=keepdims)
