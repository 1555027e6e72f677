"""Binary search, and the counting and interpolation that rest on it."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.library.arrays.definitions import Integers, NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    looked_up,
    may_return_rare_type,
    number_or_array,
    peek,
    poke,
    unsupported,
)
from tilery.frontend.library.arrays.sort_calls import precedes
from tilery.frontend.library.arrays.tasks import each_stretch, needs_plain_nests
from tilery.frontend.library.numpy_traits import (
    DIGITIZE_TAKES_NAN,
    INTERP_FUSES,
    INTERP_TAKES_NO_SAMPLES,
    SEARCH_STARTS_AT_LAST_PLACE,
)
from tilery.frontend.library.scalars.intrinsics import fma

_BLOCK = 256
_MAX_STEPS = 4  # From so many points between two queries on, a search beats a walk.


def _require_vector(a: Any) -> None:
    if a.ndim != 1:
        raise ValueError("the array must have one dimension")


def bisect(ordered: Any, key: Any, right: bool) -> Any:
    """Return a key's position.

    Each step halves the range, so that no branch depends on the data.
    """

    def is_past(index: Any) -> Any:
        x = peek(ordered, index).astype(key.dtype)
        if right and not is_complex(key):  # Each step waits for this, so NaN is seen to later.
            return x <= key
        return ~precedes(key, x) if right else precedes(x, key)

    low, length = np.int64(0), np.int64(len(ordered))
    while length > 1:
        half = length >> 1
        low, length = low + half if is_past(low + half) else low, length - half
    found = low + is_past(low) if length else low
    return np.int64(len(ordered)) if right and not is_complex(key) and key != key else found


@kernel(np.searchsorted, "searchsorted")
def _searchsorted(a: NDArray, v: NDArray, side: str = "left", sorter: NDArray | None = None) -> Any:
    _require_vector(a)
    if side not in ("left", "right"):
        raise ValueError("search side must be 'left' or 'right'")
    if sorter is not None and (
        sorter.shape != a.shape or np.any((sorter < 0) | (sorter >= len(a)))
    ):
        raise ValueError("the sorter must hold an index for each element")
    ordered, common = a if sorter is None else a[sorter], np.result_type(a, v)
    return looked_up(lambda key: bisect(ordered, key.astype(common), side == "right"), v, np.intp)


@kernel(np.digitize)
def _digitize(x: NDArray, bins: NDArray, right: bool = False) -> Any:
    if is_complex(x) or is_complex(bins):
        raise TypeError("x may not be complex")
    _require_vector(bins)
    falls = _falls(bins)
    rising = bins[:: -1 if falls else 1]
    places = np.asarray(np.searchsorted(rising, x, "left" if right else "right"))
    if SEARCH_STARTS_AT_LAST_PLACE and is_inexact(bins) and np.isnan(bins).any():
        _search_in_turn(rising, flattened(x), not right, places.reshape(-1))
    return number_or_array(np.where(falls, len(bins) - places, places))


def _falls(bins: Any) -> bool:
    """Return whether the edges decrease. Where NumPy takes a NaN, a first step to one does."""
    falls, has_moved = False, False
    for i in range(1, len(bins)):
        last, edge = np.float64(peek(bins, i - 1)), np.float64(peek(bins, i))
        if not has_moved:
            falls, has_moved = bool(not last <= edge), bool(last != edge)
        if (last < edge if falls else last > edge) or (
            not DIGITIZE_TAKES_NAN and np.isnan(last) | np.isnan(edge)
        ):
            raise ValueError("bins must be monotonically increasing or decreasing")
    return falls


def _search_in_turn(edges: Any, keys: Any, right: bool, places: Any) -> None:
    """Find each key's place by NumPy's very steps, which matter if a NaN is out of order."""
    common = np.result_type(edges, keys)

    def is_before(x: Any, key: Any) -> Any:
        x, key = x.astype(common), key.astype(common)
        return ~precedes(key, x) if right else precedes(x, key)

    low, high = 0, len(edges)
    for i, key in enumerate(keys):
        if is_before(peek(keys, max(i - 1, 0)), key):
            high = len(edges)
        else:
            low, high = 0, min(high + 1, len(edges))
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if is_before(peek(edges, middle), key) else (low, middle)
        poke(places, i, low)


def _along(slope: Any, distance: Any, start: Any) -> Any:
    return fma(slope, distance, start) if INTERP_FUSES else slope * distance + start


def _between(x: Any, place: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    last = len(xp) - 1
    j = min(max(place - 1, np.int64(0)), np.int64(last))
    k = min(j + 1, np.int64(last))
    x0, x1, y0, y1 = peek(xp, j), peek(xp, k), peek(fp, j), peek(fp, k)
    slope = (y1 - y0) / (x1 - x0)
    y = _along(slope, x - x0, y0)
    y = y if y == y else _along(slope, x - x1, y1)
    y = y0 if j == last or x == x0 or (y != y and y0 == y1) else y
    y = np.float64(left) if x < peek(xp, 0) else y
    y = np.float64(right) if x > peek(xp, last) else y
    return x if x != x and last else y


@operation(inlined_up_to=NEVER)
def interp(x: Any, xp: Any, fp: Any, left: Any, right: Any, y: Any) -> None:
    """Walk along `xp` where a block of `x` is in order and dense, and otherwise search."""

    def in_block(start: Any, stop: Any) -> None:
        rises = falls = np.intp(0)
        for i in range(start + 1, stop):
            before, at = peek(x, i - 1), peek(x, i)
            rises, falls = rises + ~(at <= before), falls + ~(at >= before)
        place, steps = np.int64(0), np.int64(_MAX_STEPS * _BLOCK)
        if not (rises and falls):
            place = bisect(xp, np.float64(peek(x, start)), True)
            steps = abs(bisect(xp, np.float64(peek(x, stop - 1)), True) - place)
        if steps >= _MAX_STEPS * (stop - start):
            for i in range(start, stop):
                at = np.float64(peek(x, i))
                poke(y, i, _between(at, bisect(xp, at, True), xp, fp, left, right))
            return
        for i in range(start, stop):
            at = np.float64(peek(x, i))
            while place < len(xp) and peek(xp, place) <= at:
                place += 1
            while place and at < peek(xp, place - 1):
                place -= 1
            found = np.float64(np.nan)
            if 0 < place < len(xp) and at != peek(xp, place - 1):  # This is the usual case.
                x0, y0 = peek(xp, place - 1), peek(fp, place - 1)
                found = _along((peek(fp, place) - y0) / (peek(xp, place) - x0), at - x0, y0)
            poke(y, i, found if found == found else _between(at, place, xp, fp, left, right))

    def in_stretch(start: Any, stop: Any) -> None:
        for first in range(start, stop, _BLOCK):
            in_block(first, min(np.intp(first) + _BLOCK, stop))

    each_stretch(in_stretch, len(x))


@kernel(np.interp)
def _interp(x: NDArray, xp: NDArray, fp: NDArray, left: Any = None, right: Any = None) -> Any:
    if is_complex(fp):
        unsupported("np.interp() of complex values")
    if is_complex(x) or is_complex(xp):
        raise TypeError("a complex array cannot be cast to float64")
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError("fp and xp must have one dimension, and the same length")
    if not len(xp):
        if x.size or not INTERP_TAKES_NO_SAMPLES:
            raise ValueError("array of sample points is empty")
        return number_or_array(np.empty(x.shape))
    xs, ys = np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    ends = ys[0] if left is None else left, ys[-1] if right is None else right
    with np.errstate(all="ignore"):
        if x.ndim and not needs_plain_nests():
            y = np.empty(x.shape)
            interp(flattened(x), xs, ys, np.float64(ends[0]), np.float64(ends[1]), y.reshape(-1))
            return y
        return looked_up(
            lambda at: _between(np.float64(at), bisect(xs, np.float64(at), True), xs, ys, *ends),
            x,
            np.float64,
        )


@kernel(np.bincount)
def _bincount(x: Integers, /, weights: NDArray | None = None, minlength: Any = 0) -> Any:
    _require_vector(x)
    if is_inexact(x) or (weights is not None and is_complex(weights)):
        raise TypeError("bincount needs integers, and real weights")
    bins = x.astype(np.intp, copy=False)
    top = np.intp(bins.astype(np.uint64).max(initial=0))  # Any negative element wins here.
    if minlength < 0 or top < 0:
        raise ValueError("neither 'minlength' nor an element may be negative")
    if weights is not None and weights.shape != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    length = max(int(top) + 1 if len(bins) else 0, minlength)
    if weights is not None and len(bins) == 0:
        if not may_return_rare_type():
            raise UnsupportedValueError("np.bincount of no weights gives integers, not floats")
        return np.zeros(length, np.intp)
    counts = np.zeros(length, np.intp if weights is None else np.float64)
    for i in range(len(bins)):
        counts[bins[i]] += 1 if weights is None else weights[i]
    return counts


def _outer_edges(a: Any, limits: Any) -> Any:
    if limits is None:
        first, last = (a.min(), a.max()) if a.size else (a.dtype.type(0), a.dtype.type(1))
    else:
        first, last = limits
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("the range must be finite, and must not end before it starts")
    margin = 0.5 if first == last else 0.0
    return first - margin, last + margin


def _uniform_bin(x: Any, edges: Any, scale: Any) -> Any:
    """Return the bin of a value within the edges.

    Rounding may put the first estimate one bin off.
    """
    last, estimate = len(edges) - 2, (np.float64(x) - peek(edges, 0)) * scale
    k = np.int64(min(estimate, np.float64(last)) if estimate > 0 else np.float64(0))
    while k > 0 and x < peek(edges, k):
        k -= 1
    while k < last and x >= peek(edges, k + 1):
        k += 1
    return k


def _tally(a: Any, edges: Any, weights: Any, first: Any, last: Any, bin_of: Any) -> Any:
    counts = np.zeros(
        max(len(edges) - 1, 0), np.intp if weights is None else np.result_type(weights, np.float64)
    )
    for i in range(len(a) if len(counts) else 0):
        if first <= a[i] <= last:
            k = bin_of(i)
            poke(counts, k, peek(counts, k) + (1 if weights is None else weights[i]))
    return counts if weights is None else counts.astype(weights.dtype)


def _tally_by_differences(a: Any, edges: Any, weights: Any, counts: Any) -> None:
    """Count as NumPy does, from the total below each edge, through which a NaN spreads."""
    last, common = counts.dtype.type(0), np.result_type(a, edges)
    for k, edge in enumerate(edges):
        total = counts.dtype.type(0)
        for i, x in enumerate(a):
            key, bound = x.astype(common), edge.astype(common)
            if ~precedes(bound, key) if k == len(counts) else precedes(key, bound):
                total += 1 if weights is None else peek(weights, i)
        if k:
            poke(counts, k - 1, total - last)
        last = total


@kernel(np.histogram)
def _histogram(
    a: NDArray,
    bins: Any = 10,
    range: Any = None,
    density: bool = False,
    weights: NDArray | None = None,
) -> Any:
    if isinstance(bins, str) or is_complex(a):
        unsupported("np.histogram() of complex values, or with a named rule for the bins,")
    if weights is not None and weights.shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    values = flattened(a.astype(np.uint8) if a.dtype == np.bool_ else a)
    masses = None if weights is None else flattened(weights)
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim > 1 or np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must be one-dimensional, and must increase monotonically")
        inner, zero = edges[1:-1], edges.dtype.type(0)
        first, last = (edges[0], edges[-1]) if len(edges) else (zero, zero)
        places = np.searchsorted(inner, values, "right")  # Apart, the searches run in lanes.
        counts = _tally(values, edges, masses, first, last, lambda i: peek(places, i))
        has_odd_weight = masses is not None and is_inexact(masses) and not np.isfinite(masses).all()
        if has_odd_weight or (is_inexact(edges) and np.isnan(edges).any()):
            _tally_by_differences(values, edges, masses, counts)
    else:
        if bins < 1:
            raise ValueError("`bins` must be positive, when an integer")
        first, last = _outer_edges(values, range)
        kind = np.result_type(first, last, values)
        edges = np.linspace(first, last, operator.index(bins) + 1, dtype=kind)
        if np.any(edges[:-1] >= edges[1:]):
            raise ValueError("Too many bins for data range.")
        scale = bins / (np.float64(edges[-1]) - edges[0])
        counts = _tally(
            values,
            edges,
            masses,
            first,
            last,
            lambda i: _uniform_bin(peek(values, i).astype(kind), edges, scale),
        )
    return (counts / np.diff(edges).astype(float) / counts.sum() if density else counts), edges
