"""The functions that treat arrays as sets, written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel
from tilery.frontend.library.arrays.device_sorting import sorts_on_device
from tilery.frontend.library.arrays.intrinsics import flattened, looked_up, peek, poke
from tilery.frontend.library.arrays.searching import bisect

_MIN_COUNTED = 256  # Fewer integers are sorted.
_MAX_COMPARED = 16  # With more test elements, a search is quicker than comparing each.
_BITS_PER_ELEMENT = 64  # So a table of bits is no larger than the operands.


def _offset(x: Any, least: Any) -> Any:
    """Return the distance between integers of one dtype. It is vast if `x` is the smaller."""
    with np.errstate(over="ignore"):
        return x.astype(np.uint64) - least.astype(np.uint64)


def _is_integer(dtype: Any) -> Any:
    return not np.issubdtype(dtype, np.inexact)


@kernel(np.unique)
def _unique(
    ar: NDArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    flat, wanted = flattened(ar), (return_index, return_inverse, return_counts)
    is_counted, least, span = False, flat.dtype.type(0), np.uint64(0)
    if _is_integer(flat.dtype) and not sorts_on_device(flat) and len(flat) >= _MIN_COUNTED:
        least = flat.min()
        span = _offset(flat.max(), least)
        is_counted = bool(span < len(flat))
    if is_counted:
        values, firsts, inverse, counts = _unique_by_table(flat, least, np.intp(span) + 1, *wanted)
    else:
        values, firsts, inverse, counts = _unique_by_sorting(flat, *wanted)
    found: Any = (values,)
    if return_index:
        found += (firsts,)
    if return_inverse:
        found += (inverse.reshape(ar.shape),)
    if return_counts:
        found += (counts,)
    return found if len(found) > 1 else found[0]


def _unique_by_sorting(flat: Any, has_index: bool, has_inverse: bool, has_counts: bool) -> Any:
    if has_index or has_inverse:
        places = np.argsort(flat)
        ordered = flat[places]
    else:
        ordered = np.sort(flat)
    is_first = np.ones(len(flat), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    inverse = None
    if has_inverse and sorts_on_device(flat):
        inverse = np.empty(len(flat), np.intp)
        inverse[places] = np.cumsum(is_first) - 1
    elif has_inverse:
        inverse, count = np.empty(len(flat), np.intp), np.intp(-1)
        for i in range(len(flat)):
            count += peek(is_first, i)
            poke(inverse, peek(places, i), count)
    counts = np.diff(np.flatnonzero(is_first), append=len(flat)) if has_counts else None
    return ordered[is_first], places[is_first] if has_index else None, inverse, counts


def _unique_by_table(
    flat: Any, least: Any, size: Any, has_index: bool, has_inverse: bool, has_counts: bool
) -> Any:
    def slot(x: Any) -> Any:
        return np.intp(min(_offset(x, least), np.uint64(size - 1)))

    table = np.zeros(size, np.intp if has_counts else bool)
    for i in range(len(flat)):
        at = slot(peek(flat, i))
        poke(table, at, peek(table, at) + 1 if has_counts else True)
    present = np.flatnonzero(table)
    firsts, inverse = None, None
    if has_index:
        firsts = np.empty(size, np.intp)
        for i in range(len(flat) - 1, -1, -1):
            poke(firsts, slot(peek(flat, i)), i)
        firsts = firsts[present]
    if has_inverse:
        ranks = np.empty(size, np.intp)
        ranks[present] = np.arange(len(present))
        inverse = looked_up(lambda x: peek(ranks, slot(x)), flat, np.intp)
    values = (present + least.astype(np.intp)).astype(flat.dtype)
    return values, firsts, inverse, table[present] if has_counts else None


@kernel(np.isin)
def _isin(
    element: NDArray, test_elements: NDArray, assume_unique: Any = False, invert: Any = False
) -> Any:
    tests, common = flattened(test_elements), np.result_type(element, test_elements)

    def each(is_found: Any) -> Any:
        return np.asarray(looked_up(lambda x: is_found(x) != bool(invert), element, bool))

    def by_comparing(x: Any) -> Any:
        found = np.False_
        for k in range(len(tests)):
            found |= peek(tests, k) == x
        return found

    if len(tests) <= _MAX_COMPARED:
        return each(by_comparing)
    if _is_integer(common) and not sorts_on_device(tests):
        least = tests.min().astype(common)
        span = _offset(tests.max().astype(common), least)
        if span // np.uint64(_BITS_PER_ELEMENT) < element.size + len(tests):
            return each(_table_of(tests, least, span))
    ordered = np.sort(tests)
    return each(lambda x: _contains(ordered, x))


def _contains(ordered: Any, x: Any) -> Any:
    common, last = np.result_type(x, ordered), np.int64(len(ordered) - 1)
    place = bisect(ordered, x.astype(common), False)
    if _is_integer(x.dtype) and _is_integer(ordered.dtype) and not _is_integer(common):
        while place < last and peek(ordered, place) < x:  # The search has rounded them.
            place += 1
    return peek(ordered, min(place, last)) == x


def _table_of(integers: Any, least: Any, span: Any) -> Any:
    """Return a function that tells whether an integer is among these."""
    words = np.zeros(np.intp(span >> 5) + 2, np.uint32)

    def place(x: Any) -> Any:
        offset = np.intp(min(_offset(x.astype(least.dtype), least), span + 1))
        return offset >> 5, np.uint32(1) << np.uint32(offset & 31)

    def is_found(x: Any) -> Any:
        word, bit = place(x)
        return peek(words, word) & bit != 0

    for x in integers:
        word, bit = place(x)
        poke(words, word, peek(words, word) | bit)
    return is_found


@kernel(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@kernel(np.intersect1d)
def _intersect1d(ar1: NDArray, ar2: NDArray) -> Any:
    both = np.sort(np.concatenate((np.unique(ar1), np.unique(ar2))))
    return both[:-1][both[1:] == both[:-1]]


@kernel(np.setdiff1d)
def _setdiff1d(ar1: NDArray, ar2: NDArray) -> Any:
    distinct = np.unique(ar1)
    return distinct[np.isin(distinct, ar2, invert=True)]
