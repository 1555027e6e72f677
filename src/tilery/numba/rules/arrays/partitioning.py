"""Quicksort and quickselect with Numba's pivots, which decide where it leaves ties and NaNs.

The pivot is the median of the first, middle and last keys. Hoare's scheme then swaps the k-th key
from the left that is not below it with the k-th from the right that is not above it, until the two
cross. Here one pass lists both kinds, so that no branch depends on a key.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.library.arrays.intrinsics import peek, poke
from tilery.numba.rules.arrays.definitions import is_real_array, kernel

_MAX_INSERTED = 15  # So many keys are sorted by insertion, which is stable.
_MAX_PENDING = 64  # The longer part waits, so the part at hand halves.


def _is_below(x: Any, y: Any, nans_last: Any) -> Any:
    if nans_last is None:
        return x < y
    return (x < y) | ((y != y) & (x == x))


def _swap(keys: Any, places: Any, i: Any, j: Any) -> None:
    key = peek(keys, i)
    poke(keys, i, peek(keys, j))
    poke(keys, j, key)
    if places is not None:
        _swap(places, None, i, j)


def _split(keys: Any, places: Any, low: Any, high: Any, stops: Any, nans_last: Any) -> Any:
    """Partition `keys[low : high + 1]`, and return the pivot's position."""
    middle = (low + high) >> 1
    for step in range(3):
        i, j = (middle, high) if step == 1 else (low, middle)
        if _is_below(peek(keys, j), peek(keys, i), nans_last):
            _swap(keys, places, i, j)
    pivot = peek(keys, middle)
    _swap(keys, places, middle, high)
    highs = lows = 0
    for i in range(low, high):
        key = peek(keys, i)
        poke(stops, 0, highs, i)
        poke(stops, 1, lows, i)
        highs += not _is_below(key, pivot, nans_last)
        lows += not _is_below(pivot, key, nans_last)
    poke(stops, 0, highs, high)
    k, end = 0, high
    while k < lows and peek(stops, 0, k) < peek(stops, 1, lows - 1 - k):
        end = peek(stops, 1, lows - 1 - k)
        _swap(keys, places, peek(stops, 0, k), end)
        k += 1
    end = min(end, peek(stops, 0, k))
    _swap(keys, places, end, high)
    return end


def _room_for_stops(keys: Any) -> Any:
    return np.empty((2, len(keys)), np.intp)


@operation(inlined_up_to=NEVER)
def _quicksort(keys: Any, places: Any) -> None:
    stops, pending = _room_for_stops(keys), np.empty((_MAX_PENDING, 2), np.intp)
    low, high, count = 0, len(keys) - 1, 0
    while True:
        while high - low >= _MAX_INSERTED:
            end = int(_split(keys, places, low, high, stops, True))
            is_left_longer = end - low > high - end
            poke(pending, count, 0, low if is_left_longer else end + 1)
            poke(pending, count, 1, end - 1 if is_left_longer else high)
            low, high = (end + 1, high) if is_left_longer else (low, end - 1)
            count += 1
        for i in range(low + 1, high + 1):
            key, place, j = peek(keys, i), peek(places, i), i
            while j > low and _is_below(key, peek(keys, j - 1), True):
                poke(keys, j, peek(keys, j - 1))
                poke(places, j, peek(places, j - 1))
                j -= 1
            poke(keys, j, key)
            poke(places, j, place)
        if not count:
            return
        count -= 1
        low, high = int(peek(pending, count, 0)), int(peek(pending, count, 1))


@kernel(np.argsort, first=is_real_array)
def _argsort(a: Any, *, kind: Any = "quicksort") -> Any:
    if a.ndim != 1 or kind != "quicksort":
        return NotImplemented
    places = np.arange(len(a))
    _quicksort(a.copy(), places)
    return places


@operation(inlined_up_to=NEVER)
def select(keys: Any, places: Any, start: Any, first: Any, last: Any, nans_last: Any) -> None:
    """Put the keys of two ranks, equal or adjacent, in place. None before `start` moves."""
    stops, low, high = _room_for_stops(keys), start, len(keys) - 1
    while first <= last:
        end = int(_split(keys, places, low, high, stops, nans_last))
        if end <= first:
            low, first = end + 1, first + (end == first)
        else:
            high, last = end - 1, last - (end == last)


def _partitioned(a: Any, kth: Any, places: Any) -> Any:
    keys, start = a.copy(), 0
    length = keys.shape[-1]
    if keys.size:
        ranks = np.asarray(kth).astype(np.int64).ravel()
        if np.any(np.abs(ranks) >= length):
            raise ValueError("kth out of bounds")
        ranks %= length
        rows = keys.reshape(-1, length)
        for i in range(len(rows)):
            own, start, rank = None if places is None else places.reshape(-1, length)[i], 0, -1
            while True:  # The ranks are few, so each search finds the next.
                later = length
                for other in ranks:
                    later = int(other) if rank < other < later else later
                if later == length:
                    break
                select(rows[i], own, start, later, later, True)
                start = rank = later
    return keys


@kernel(np.partition, first=is_real_array)
def _partition(a: Any, kth: Any) -> Any:
    return _partitioned(a, kth, None) if a.ndim else NotImplemented


@kernel(np.argpartition, first=is_real_array)
def _argpartition(a: Any, kth: Any) -> Any:
    if not a.ndim:
        return NotImplemented
    places = np.empty(a.shape, np.intp)
    places[...] = np.arange(a.shape[-1])
    _partitioned(a, kth, places)
    return places
