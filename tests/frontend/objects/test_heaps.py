import bisect
import heapq

import numpy as np
import pytest

from tests.support.oracle import assert_same

TIES = np.random.default_rng(0).integers(0, 9, 60) * 1.0
WITH_NAN = np.where(TIES == 3, np.nan, TIES)


def uses_a_heap(a):
    heap, out = [(x, (k % 2, k)) for k, x in enumerate(a[:20])], []
    heapq.heapify(heap)
    for k, x in enumerate(a[20:]):
        heapq.heappush(heap, (x, (0, -k)))
        if k % 3 == 0:
            out.append(heapq.heappop(heap))
        elif k % 3 == 1:
            out.append(heapq.heappushpop(heap, (x / 2, (1, k))))
        else:
            out.append(heapq.heapreplace(heap, (x + 1, (1, k))))
    return heap, out


def picks_the_best(a):
    pairs = list(enumerate(a))
    smallest = [heapq.nsmallest(n, pairs, key=lambda pair: pair[1]) for n in range(-1, 70, 2)]
    return smallest, heapq.nlargest(7, (float(x) for x in a))


def bisects(a):
    kept, places = [], []
    for k, x in enumerate(a):
        bisect.insort(kept, (x, k), key=lambda pair: pair[0])
        places.append((bisect.bisect_left(kept, (x, 0)), bisect.bisect(a, x, 2, hi=k)))
    return kept, places


@pytest.mark.parametrize("function", [uses_a_heap, picks_the_best, bisects])
def test_ties_and_nans_fall_as_in_python(function):
    assert_same(function, TIES)
    assert_same(function, TIES[:0])
    if function is not picks_the_best:  # Python's tuples take a NaN for equal to itself.
        assert_same(function, np.where(np.arange(60) == 40, np.nan, TIES))


def entries_are_lists(a):
    heap = []
    for k, x in enumerate(a):
        heapq.heappush(heap, [x, k % 4, (k, 1)])
    first = heapq.heappop(heap)
    rows = [[int(x), k % 2][: k % 3] for k, x in enumerate(a)]
    return first, sorted(rows), max(rows), heap.index(heap[5], 2, -1), [a] == [a], a in [a]


def test_lists_are_ordered_and_searched():
    assert_same(entries_are_lists, TIES)


def pops_from_nothing(a):
    return heapq.heappop([x for x in a if x > 100])


def test_an_empty_heap_raises():
    assert isinstance(assert_same(pops_from_nothing, TIES), IndexError)


def sorts_windows(a, reverse):
    mixed = [0 if x == 0 else float(x) for x in a]
    return [sorted(mixed[k : k + k % 20], reverse=reverse) for k in range(len(a))]


@pytest.mark.parametrize("a", [TIES, WITH_NAN, -(TIES % 2)])
def test_short_lists_sort_as_long_ones_do(a):
    assert_same(sorts_windows, a, True)
    assert_same(sorts_windows, a, False)
