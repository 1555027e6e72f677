"""Lists, tuples and deques among functions of any number of arguments, keys, and NumPy's values."""

import heapq
import itertools
import math
from collections import deque
from functools import cmp_to_key

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled


def repeats_and_slices(point, n):
    return (0,) * n, n * (1, "a"), point[:n], point[::-1][n:], point[:: n or None]


@pytest.mark.parametrize("n", [-2, 0, 1, 5])
def test_a_tuple_s_repeats_and_bounds_may_vary(n):
    assert_same(repeats_and_slices, (1, 2.5, 3), n)


def spreads(point, numbers):
    text = "%d:%d" % tuple(numbers[:2])  # noqa: UP031
    return math.hypot(*point), math.gcd(*numbers), math.lcm(2, *numbers), text


@pytest.mark.parametrize("point", [[], [-3.0], [3.0, 4.0], [2.0, 3.0, 6.0], [math.inf, math.nan]])
def test_a_list_can_be_spread_over_math_s_functions(point):
    assert_same(spreads, np.array(point), [6, 9, 12])


def merges(rows, reverse):
    seen = []

    def key(x):
        seen.append(x)
        return x // 2

    return list(heapq.merge(*rows, key=key, reverse=reverse)), seen


def merges_without_end(n):
    return list(itertools.islice(heapq.merge(itertools.count(0, n), [1.5, 3.0]), 6))


def test_merge_is_stable_and_lazy():
    for reverse in (False, True):
        assert_same(merges, [[1, 3, 8, 9], [], [0, 2, 2], [3, 1]], reverse)
    assert_same(merges_without_end, 3)


def sorts_by(items, weights):
    items.sort(key=weights.__getitem__)
    return sorted(items, key=cmp_to_key(lambda x, y: y % 2 - x % 2))


def test_keys():
    assert_same(sorts_by, [0, 1, 2, 3], [5, 3, 5, 1])
    assert_same(sorts_by, [1, 0, 9], [5, 3])  # The key raises, and the list stays as it was.


def test_a_key_that_uses_its_own_list_is_a_limit():
    items = [2, 0, 1]
    with pytest.raises(tilery.UnsupportedValueError, match="the list itself"):
        compiled(sorts_by)(items, items)
    assert items == [2, 0, 1]


def meets_an_array(items, a):
    queue, first, second = deque(items), items, items
    found = queue == a, a - queue, queue * a, np.sqrt(queue), np.maximum(tuple(items), 2)
    first += a
    second *= a
    queue += a
    items *= np.int64(2)
    return found, first, second, queue


def test_numpy_answers_an_operator_with_an_array_even_in_place():
    assert_same(meets_an_array, [1.0, 4.0, 9.0], np.array([1.0, 2.0, 3.0]))


def cuts(items, part):
    del items[part]
    return items[part], slice(part.stop, part.start)


@pytest.mark.parametrize("part", [slice(1, 5, 2), slice(5, -9, -2), slice(None, 2)])
def test_a_slice_is_an_argument_and_a_result(part):
    assert_same(cuts, list(range(7)), part)
