"""`sort`, `argsort` and `lexsort`, in the compiled subset, on top of NumPy's sorts of one vector.

Threads share the lanes of an array, and a long vector by ranges of its values. The result is the
same for any number of them.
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
    unsupported,
)
from tilery.frontend.library.arrays.sort_calls import (
    is_dense,
    precedes,
    quicksort,
    stable_argsort,
    stable_sort,
)
from tilery.frontend.library.arrays.tasks import (
    STRETCH,
    count_stretches,
    each_lane,
    each_stretch,
    free_threads,
    in_tasks,
    stretch,
)

_STABLE_KINDS = ("mergesort", "merge", "stable")
_KINDS = (None, "quicksort", "quick", "heapsort", "heap", *_STABLE_KINDS)
_MIN_PART = 1 << 15  # A thread gets at least so many elements of a vector.
_MAX_PARTS = 64
_SAMPLES = 1024
_MIN_DISTINCT = 64  # With fewer values, a split takes as long as the sort.
_MAX_INSERTED, _MIN_REPACKED = 6, 64
_MIN_RADIX_SORT = 32  # This is for numbers of one byte. For two, it is squared.
_MIN_TEST_OF_ORDER, _TESTED_PAIRS, _MAX_TURNS = 256, 256, 2
_MAX_INT64 = np.int64(np.iinfo(np.int64).max)


def draw_sample(lane: Any, sample: Any) -> None:
    """Fill the sample, in order. Its places are uneven, since the lane may have a period."""
    step = np.intp(len(lane) // len(sample))
    for k in range(len(sample)):
        offset = ((np.intp(k) * 40503 & 0xFFFF) * step) >> 16
        poke(sample, k, peek(lane, k * step + offset))
    quicksort(sample)


def _looks_monotonic(lane: Any) -> Any:
    """Return whether a sample shows only a few runs, which Timsort merges in linear time."""
    step = np.intp(len(lane) // _TESTED_PAIRS + 2)
    rises, falls, at, last = np.intp(0), np.intp(0), np.intp(1), peek(lane, 0)
    while at < len(lane) and min(rises, falls) <= _MAX_TURNS:
        does_fall = precedes(peek(lane, at), last)
        rises, falls, last = rises + ~does_fall, falls + does_fall, peek(lane, at)
        at += step if (rises + falls) & 1 else 1
    return min(rises, falls) <= _MAX_TURNS


def _is_negative_zero(x: Any) -> Any:
    if is_complex(x):
        return (x.real == 0) & np.signbit(x.real) | (x.imag == 0) & np.signbit(x.imag)
    return (x == 0) & np.signbit(x)


def _has_distinct_ties(lane: Any) -> Any:
    """Return whether the order of equal elements may show."""
    return is_inexact(lane) and bool(np.count_nonzero(_is_negative_zero(lane)))


def _copy(source: Any, target: Any) -> None:
    for i in range(len(target)):
        poke(target, i, peek(source, i))


def sort_whole(vector: Any, is_stable: bool = False) -> None:
    is_narrow = vector.itemsize == 1 or (is_stable and vector.itemsize == 2)
    if is_narrow and len(vector) >= _MIN_RADIX_SORT**vector.itemsize:
        stable_sort(vector)
    else:
        quicksort(vector)


def sort_lane(lane: Any, target: Any, is_stable: bool = False) -> None:
    """Put a vector's elements in order into a new one."""
    ordered = target if is_dense(target) else np.empty(len(lane), lane.dtype.type)
    if is_stable and (
        _has_distinct_ties(lane) or (len(lane) >= _MIN_TEST_OF_ORDER and _looks_monotonic(lane))
    ):
        _copy(lane, ordered)
        stable_sort(ordered)
    elif len(lane) < 2 * _MIN_PART or lane.itemsize == 1:
        _copy(lane, ordered)
        sort_whole(ordered, is_stable)
    else:
        sort(lane, ordered, is_stable)
    if not is_dense(target):
        _copy(ordered, target)


@operation(inlined_up_to=NEVER)
def sort(lane: Any, target: Any, is_stable: bool) -> None:
    """Sort a long vector. Each thread sorts the elements in one range of values."""
    is_monotonic = _looks_monotonic(lane) and peek(lane, 0) != peek(lane, len(lane) - 1)
    parts = min(free_threads(), np.intp(min(len(lane) // _MIN_PART, _MAX_PARTS)))
    sample, distinct = np.empty(_SAMPLES, target.dtype), np.intp(1)
    if parts > 1 and not is_monotonic:
        draw_sample(lane, sample)
        for k in range(1, _SAMPLES):
            distinct += peek(sample, k - 1) != peek(sample, k)
    has_ties = (is_monotonic or distinct >= _MIN_DISTINCT) and _has_distinct_ties(lane)
    if distinct < _MIN_DISTINCT or has_ties:
        _copy(lane, target)
        if is_monotonic and not has_ties:
            stable_sort(target)
        else:
            sort_whole(target, is_stable)
        return
    ends = _split(lane, target, sample, parts)

    def sort_part(part: Any) -> None:
        sort_whole(stretch(target, peek(ends, part), peek(ends, part + 1)), is_stable)

    in_tasks(sort_part, parts)


def _split(lane: Any, target: Any, sample: Any, parts: Any) -> Any:
    """Move the elements into parts of like size and rising values. Return where the parts meet."""
    length = len(lane)
    part_of = np.empty(length, np.uint8)
    starts = np.empty((count_stretches(length), parts), np.intp)

    def classify(start: Any, stop: Any) -> None:
        stretch(part_of, start, stop)[:] = 0
        for part in range(1, parts):
            bound = peek(sample, part * _SAMPLES // parts)
            for i in range(start, stop):
                poke(part_of, i, peek(part_of, i) + ~precedes(peek(lane, i), bound))
        for part in range(parts):
            count = np.uint16(0)
            for i in range(start, stop):
                count += peek(part_of, i) == np.uint8(part & 0xFF)
            poke(starts, start // STRETCH, part, count)

    each_stretch(classify, length)
    ends, total = np.zeros(parts + 1, np.intp), np.intp(0)
    for part in range(parts):
        for k in range(len(starts)):
            count = peek(starts, k, part)
            poke(starts, k, part, total)
            total += count
        poke(ends, part + 1, total)

    def move(start: Any, stop: Any) -> None:
        places = np.empty(_MAX_PARTS, np.intp)  # Rows of `starts` would share cache lines.
        for part in range(parts):
            poke(places, part, peek(starts, start // STRETCH, part))
        for i in range(start, stop):
            part = peek(part_of, i)
            place = peek(places, part)
            poke(places, part, place + 1)
            poke(target, place, peek(lane, i))

    each_stretch(move, length)
    return ends


def _ordinal(x: Any) -> Any:
    """Return an `int64` that is ordered as the number is, or as its real part."""
    if is_inexact(x):
        whole = np.int64 if x.real.itemsize == 8 else np.int32
        bits, most = (x.real + np.float32(0)).view(whole), whole(np.iinfo(whole).max)
        return np.int64(most if x != x else bits ^ most if bits < 0 else bits)
    return x.astype(np.int64) ^ ~_MAX_INT64 if x.dtype == np.uint64 else np.int64(x)


def argsort_lane(lane: Any, target: Any) -> None:
    """Put into a new vector the indices that sort a vector stably."""
    places = target if is_dense(target) else np.empty(len(lane), np.intp)
    with np.errstate(all="ignore"):  # The differences of ordinals wrap.
        argsort(lane if is_dense(lane) else lane.astype(lane.dtype.type), places)
    if not is_dense(target):
        _copy(places, target)


def _argsort_by_numpy(values: Any, places: Any) -> None:
    for i in range(len(places)):
        poke(places, i, i)
    stable_argsort(values, places)


@operation(inlined_up_to=NEVER)
def argsort(values: Any, places: Any) -> None:
    """Sort words that have the leading bits of a value, and then its index.

    NumPy's quick `argsort` is not stable, and its sort of words is quicker still.
    """
    length, is_narrow = len(values), values.itemsize <= 2 and not is_inexact(values)
    if length <= _MAX_INSERTED or (
        length >= _MIN_RADIX_SORT * values.itemsize**2
        if is_narrow
        else length >= _MIN_TEST_OF_ORDER and _looks_monotonic(values)
    ):
        _argsort_by_numpy(values, places)
        return
    least, most = _MAX_INT64, ~_MAX_INT64
    for i in range(length):
        ordinal = _ordinal(peek(values, i))
        least, most = min(least, ordinal), max(most, ordinal)
    value_bits = np.int64(int((most - least).astype(np.uint64) >> 1).bit_length() + 1)
    if not (is_inexact(values) or is_narrow) and value_bits <= 8 and length >= _MIN_RADIX_SORT:
        _argsort_by_numpy(values.astype(np.uint8) - least.astype(np.uint8), places)
        return
    index_bits = np.int64(length.bit_length())
    lost_bits, mask = max(value_bits + index_bits - 63, np.int64(0)), (1 << index_bits) - 1
    for i in range(length):
        offset = (_ordinal(peek(values, i)) - least).astype(np.uint64)
        poke(places, i, (offset >> lost_bits.astype(np.uint64)).astype(np.int64) << index_bits | i)
    words = np.empty(length, np.int64)
    sort_lane(places, words)
    for i in range(length):
        poke(places, i, peek(words, i) & mask)

    def settle(run: Any) -> None:
        if is_complex(values) or len(run) < _MIN_REPACKED or lost_bits + index_bits > 63:
            stable_argsort(values, run)
            return
        last, falls = np.int64(0), np.False_
        for i in range(len(run)):
            rest = (_ordinal(peek(values, peek(run, i))) - least) & ((1 << lost_bits) - 1)
            poke(run, i, rest << index_bits | peek(run, i))
            last, falls = rest, falls | (rest < last)
        if falls:
            quicksort(run)
        for i in range(len(run)):
            poke(run, i, peek(run, i) & mask)

    def settle_ties(start: Any, stop: Any) -> None:
        """Sort by their whole values the runs of like words that start within these bounds."""

        def is_tied(i: Any) -> Any:
            return peek(words, i) ^ peek(words, i + 1) <= mask

        at, stop = start, min(stop, np.intp(length - 1))
        while 0 < at < stop and is_tied(at - 1):
            at += 1
        while at < stop:
            first = at
            while at < length - 1 and is_tied(at):
                at += 1
            at += 1
            if at - first > 1:
                settle(stretch(places, first, at))

    if not is_narrow and (lost_bits or is_complex(values)):
        each_stretch(settle_ties, length)


def _is_stable(kind: Any, stable: Any) -> Any:
    if kind not in _KINDS:
        raise ValueError("sort kind must be one of 'quick', 'heap', or 'stable'")
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time")
    return kind in _STABLE_KINDS or bool(stable)


@kernel(np.sort)
def _sort(
    a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: bool | None = None
) -> Any:
    is_stable = _is_stable(kind, stable)
    if axis is None:
        a, axis = flattened(a), 0
    if sorts_on_device(a):
        return device_sort(a, normal_axis(a, axis), is_stable)
    ordered = np.empty_like(a)
    each_lane(sort_lane, a, ordered, normal_axis(a, axis), is_stable)
    return ordered


@kernel("sort")
def _sort_in_place(
    a: NDArray, /, axis: Axes = -1, kind: str | None = None, *, stable: bool | None = None
) -> None:
    a[...] = _sort(a, normal_axis(a, axis), kind, stable=stable)


@kernel(np.argsort, "argsort")
def _argsort(a: NDArray, axis: Axes = -1, kind: str | None = None, *, stable: Any = None) -> Any:
    _is_stable(kind, stable)
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    if sorts_on_device(a):
        return device_argsort(a, normal_axis(a, axis))
    places = np.empty(a.shape, np.intp)
    each_lane(argsort_lane, a, places, normal_axis(a, axis))
    return places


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
