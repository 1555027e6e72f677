"""`partition`, `argpartition`, and the elements of given ranks, in the compiled subset.

A short lane is sorted. In a long one, a sample gives two bounds that just enclose the ranks. One
pass counts the elements beyond each bound, another moves them, and only those between are sorted.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.library.arrays.definitions import Axes, NDArray, kernel
from tilery.frontend.library.arrays.device_sorting import (
    device_argsort,
    device_sort,
    sorts_on_device,
)
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    normal_axis,
    peek,
    poke,
)
from tilery.frontend.library.arrays.sort_calls import is_dense, quicksort
from tilery.frontend.library.arrays.sorting import argsort_lane, draw_sample, sort_lane, sort_whole
from tilery.frontend.library.arrays.tasks import (
    MIN_THREADED_LENGTH,
    STRETCH,
    count_stretches,
    each_lane,
    each_stretch,
    stretch,
)

_MIN_SAMPLED = 512
_SAMPLES_PER_ROOT = 3  # This times the root of a lane's length is the size of its sample.
_DEVIATIONS = 2.5  # The bounds miss a rank about once in a hundred times.
_BELOW, _ABOVE, _NANS = range(3)


def _is_sampled(lane: Any) -> Any:
    return not is_complex(lane) and lane.itemsize > 1 and len(lane) >= _MIN_SAMPLED


def _extremes(lane: Any) -> Any:
    kind = lane.dtype.type
    if is_inexact(lane):
        return kind(-np.inf), kind(np.inf)
    return kind(np.iinfo(kind).min), kind(np.iinfo(kind).max)


def _bounds(lane: Any, first: Any, last: Any) -> Any:
    """Return two numbers that are likely to enclose the elements of these ranks, and few others."""
    least, most = _extremes(lane)
    sample = np.empty(np.intp(np.sqrt(len(lane))) * _SAMPLES_PER_ROOT, lane.dtype.type)
    draw_sample(lane, sample)

    def bound(rank: Any, side: int) -> Any:
        share = rank / np.float64(len(lane))
        deviation = np.sqrt(len(sample) * share * (1 - share))
        at = np.intp(len(sample) * share + side * (_DEVIATIONS * deviation + 2))
        x = least if at < 0 else most if at >= len(sample) else peek(sample, at)
        return x if x == x else most

    return bound(first, -1), bound(last, 1)


def _enclose(lane: Any, first: Any, last: Any, counts: Any) -> Any:
    """Return bounds between which are the elements of all ranks from first to last, but for NaNs.

    Row `k` of `counts` is set to how many elements before stretch `k` are below the bounds, above
    them or NaN, and NaN.
    """
    length, (least, most), (low, high) = len(lane), _extremes(lane), _bounds(lane, first, last)

    def count(start: Any, stop: Any) -> None:
        below = above = nans = np.intp(0)
        for i in range(start, stop):
            x = peek(lane, i)
            below, above, nans = below + (x < low), above + ~(x <= high), nans + (x != x)
        for column, found in enumerate((below, above, nans)):
            poke(counts, start // STRETCH + 1, column, found)

    while True:
        each_stretch(count, length)
        below = above = nans = np.intp(0)
        for k in range(1, len(counts)):
            below, above = below + peek(counts, k, _BELOW), above + peek(counts, k, _ABOVE)
            nans += peek(counts, k, _NANS)
            for column, found in enumerate((below, above, nans)):
                poke(counts, k, column, found)
        is_too_high = below > first and low != least
        is_too_low = length - above <= last and high != most
        if not (is_too_high or is_too_low):
            return low, high
        low, high = least if is_too_high else low, most if is_too_low else high


def _new_counts(lane: Any) -> Any:
    return np.zeros((count_stretches(len(lane)) + 1, 3), np.intp)


def _span(ranks: Any) -> Any:
    first, last = np.intp(np.iinfo(np.intp).max), np.intp(0)
    for rank in ranks:
        first, last = min(first, np.intp(rank)), max(last, np.intp(rank))
    return min(first, last), last


def _pick(ordered: Any, picks: Any, ranks: Any, skipped: Any) -> None:
    last = peek(ordered, len(ordered) - 1)
    for k, rank in enumerate(ranks):
        poke(picks, k, last if np.isnan(last) else peek(ordered, rank - skipped))


def _pick_from_lane(lane: Any, picks: Any, ranks: Any) -> None:
    if _is_sampled(lane):
        select(lane, picks, ranks)
    else:
        ordered = lane.astype(lane.dtype.type)
        sort_whole(ordered)
        _pick(ordered, picks, ranks, 0)


@operation(inlined_up_to=NEVER)
def select(lane: Any, picks: Any, ranks: Any) -> None:
    (first, last), counts = _span(ranks), _new_counts(lane)
    low, high = _enclose(lane, first, last, counts)
    if is_inexact(lane) and counts[-1, _NANS]:
        picks[:] = np.nan
        return
    if low == high:
        picks[:] = low
        return
    below = peek(counts, len(counts) - 1, _BELOW)
    kept = np.empty(len(lane) - below - peek(counts, len(counts) - 1, _ABOVE), lane.dtype.type)

    def keep(start: Any, stop: Any) -> None:
        k = start // STRETCH
        place = start - peek(counts, k, _BELOW) - peek(counts, k, _ABOVE)
        end = stop - peek(counts, k + 1, _BELOW) - peek(counts, k + 1, _ABOVE)
        for i in range(start, stop):
            if place >= end:
                break
            x = peek(lane, i)
            poke(kept, place, x)
            place += (low <= x) & (x <= high)

    each_stretch(keep, len(lane))
    quicksort(kept)
    for k, rank in enumerate(ranks):
        # A rank is missing only if another thread has changed the lane meanwhile.
        poke(picks, k, peek(kept, rank - below) if 0 <= rank - below < len(kept) else high)


def ranked(a: Any, axis: Any, ranks: Any) -> Any:
    """Return `np.sort(a, axis)` at these indices on that axis. A lane with a NaN gives only NaN.

    The ranks are in range, unless the array is empty. Then the result's elements are not set.
    """
    picks = np.empty_like(a, shape=(*a.shape[:axis], len(ranks), *a.shape[axis + 1 :]))
    if not sorts_on_device(a):
        each_lane(_pick_from_lane, a, picks, axis, ranks)
    elif a.size:
        lanes, targets = np.moveaxis(device_sort(a, axis), axis, 0), np.moveaxis(picks, axis, 0)
        if isinstance(ranks, tuple):
            for k, rank in enumerate(ranks):
                targets[k] = np.where(np.isnan(lanes[-1]), lanes[-1], lanes[rank])
        else:
            targets[...] = np.where(np.isnan(lanes[-1]), lanes[-1], lanes[ranks])
    return picks


def _arrange(lane: Any, target: Any, first: Any, last: Any, moves_indices: bool) -> Any:
    """Partition the elements, or their indices, but for a stretch that is returned to be sorted."""
    if len(lane) >= MIN_THREADED_LENGTH:
        start, stop = _distribute(lane, target, first, last, moves_indices)
    else:
        start, stop = _split_twice(lane, target, first, last, moves_indices)
    return stretch(target, start, stop)


def _split_twice(lane: Any, target: Any, first: Any, last: Any, moves_indices: bool) -> Any:
    """Split the whole at one bound, and a part at the other. That needs no count, but has order."""
    length, (low, high) = np.intp(len(lane)), _bounds(lane, first, last)
    pivot, second_pivot = (high, low) if first + last < length else (low, high)
    border = np.intp(0)
    for i in range(length):
        item = i if moves_indices else peek(lane, i)
        is_left = peek(lane, i) <= pivot
        poke(target, border, item)
        poke(target, length - 1 - i + border, item)
        border += is_left
    start, stop = border if border <= first else np.intp(0), border if border > last else length
    border = start
    for i in range(start, stop):
        item = peek(target, i)
        poke(target, i, peek(target, border))
        poke(target, border, item)
        border += (peek(lane, item) if moves_indices else item) <= second_pivot
    return border if border <= first else start, border if border > last else stop


def _distribute(lane: Any, target: Any, first: Any, last: Any, moves_indices: bool) -> Any:
    """Move each element to one of three groups, on threads. Return where the middle one lies."""
    length, counts = np.intp(len(lane)), _new_counts(lane)
    low, high = _enclose(lane, first, last, counts)
    middle = peek(counts, len(counts) - 1, _BELOW)
    upper = length - peek(counts, len(counts) - 1, _ABOVE)

    def move(start: Any, stop: Any) -> None:
        below, above = (peek(counts, start // STRETCH, column) for column in (_BELOW, _ABOVE))
        # The middle group's next place is what is left of `i` by the other two.
        rest, above = middle + upper, upper + above
        for i in range(start, stop):
            x = peek(lane, i)
            is_below, is_above = x < low, ~(x <= high)
            place = below if is_below else above if is_above else rest + i - below - above
            # The place is in range, unless another thread changes the lane meanwhile.
            poke(target, min(place, length - 1), i if moves_indices else x)
            below, above = below + is_below, above + is_above

    each_stretch(move, length)
    return middle, middle if low == high else max(middle, upper)


def _partition_lane(lane: Any, target: Any, first: Any, last: Any) -> None:
    if not _is_sampled(lane):
        sort_lane(lane, target)
    elif is_dense(target):
        partition(lane, target, first, last)
    else:
        partition(lane, arranged := np.empty(len(lane), lane.dtype.type), first, last)
        target[:] = arranged


@operation(inlined_up_to=NEVER)
def partition(lane: Any, target: Any, first: Any, last: Any) -> None:
    quicksort(_arrange(lane, target, first, last, False))


def _argpartition_lane(lane: Any, places: Any, first: Any, last: Any) -> None:
    if _is_sampled(lane):
        argpartition(lane, places, first, last)
    else:
        argsort_lane(lane, places)


@operation(inlined_up_to=NEVER)
def argpartition(lane: Any, places: Any, first: Any, last: Any) -> None:
    middle = _arrange(lane, places, first, last, True)
    middle[:] = middle[np.argsort(lane[middle])]


def _kth_span(kth: Any, a: Any, axis: Any, kind: Any) -> Any:
    """Return the least and the greatest rank that is asked for."""
    if kind != "introselect":
        raise ValueError("select kind must be 'introselect'")
    if kth.ndim > 1 or kth.dtype == np.bool_:
        raise ValueError("kth must be an integer, or a vector of them")
    if is_inexact(kth):
        raise TypeError("Partition index must be integer")
    length = np.intp(a.shape[axis])
    first, last = length - 1, np.intp(0)
    for given in flattened(kth):
        rank = given.astype(np.intp)
        rank += length * (rank < 0)
        if a.size and not 0 <= rank < length:
            raise ValueError(f"kth(={rank}) out of bounds ({length})")
        first, last = min(first, rank), max(last, rank)
    return min(first, last), last


@kernel(np.partition)
def _partition(a: NDArray, kth: NDArray, axis: Axes = -1, kind: str = "introselect") -> Any:
    if axis is None:
        a, axis = flattened(a), 0
    axis = normal_axis(a, axis)
    first, last = _kth_span(kth, a, axis, kind)
    if sorts_on_device(a):
        return device_sort(a, axis)
    arranged = np.empty_like(a)
    each_lane(_partition_lane, a, arranged, axis, first, last)
    return arranged


@kernel("partition")
def _partition_in_place(
    a: NDArray, /, kth: NDArray, axis: Axes = -1, kind: str = "introselect"
) -> None:
    a[...] = _partition(a, kth, normal_axis(a, axis), kind)


@kernel(np.argpartition, "argpartition")
def _argpartition(a: NDArray, kth: NDArray, axis: Axes = -1, kind: str = "introselect") -> Any:
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    axis = normal_axis(a, axis)
    first, last = _kth_span(kth, a, axis, kind)
    if sorts_on_device(a):
        return device_argsort(a, axis)
    places = np.empty(a.shape, np.intp)
    each_lane(_argpartition_lane, a, places, axis, first, last)
    return places
