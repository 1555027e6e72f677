"""A nest that runs out of order leaves Python's state, and Python's exception, after a failure."""

import math

import numpy as np
import pytest

import tilery
from benchmarks.case import dominant, ints, rand
from tests.schedule.probes import EAGER, assert_optimised_same, fired, lowered
from tests.support.oracle import (
    as_if_alone,
    assert_equal,
    assert_same,
    compiled,
    copy_arguments,
    thread_count,
)
from tilery import prange
from tilery.ir.statements import Save
from tilery.ir.visit import statements
from tilery.remarks import Topic


@pytest.fixture(autouse=True)
def alone():
    """Some nests run out of order only then."""
    with as_if_alone():
        yield


def roots(a):
    for i in range(len(a)):
        a[i] = math.sqrt(a[i])


def roots_by_column(a):
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            a[i, j] = math.sqrt(a[i, j])


def row_sums(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += math.sqrt(a[i, j])


def ordered_sum(a, out):
    total = 0.0
    for i in range(len(a)):
        total = total * 0.5 + math.sqrt(a[i]) / (3.0 + a[i]) / (1.5 + a[i])
        out[i] = total


def relax(a, b, steps):
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            b[i] = math.sqrt(a[i - 1] + a[i + 1]) - 0.25
        for i in range(1, len(a) - 1):
            a[i] = b[i]


def recurrence(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = math.sqrt(a[i, j] + a[i - 1, j] + a[i, j - 1])


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        for k in range(i):
            a[i, i] -= a[i, k] * a[i, k]
        a[i, i] = math.sqrt(a[i, i])


def histogram(keys, counts):
    for key in keys:
        counts[key] += 1


def scatter(places, a, out):
    for i in prange(len(a), independent=True):
        out[places[i]] = a[i]


def halve(a, i):
    if i < 0:
        return halve(a, -i)  # A recursion is never inlined.
    return math.sqrt(a[i]) / 2


def around_a_call(a, out):
    for i in range(len(a)):
        out[i] = halve(a, i)


def spoilt(args, place, value):
    """Return the arguments with one element of the first replaced."""
    first, *others = copy_arguments(args)
    first.flat[place] = value
    return first, *others


@pytest.mark.parametrize(
    ("function", "args", "bad", "topic"),
    [
        (roots, (rand(101),), -1.0, Topic.VECTORISATION),
        (roots_by_column, (rand(23, 19),), -1.0, Topic.INTERCHANGE),
        (row_sums, (rand(23, 19), rand(23)), -1.0, Topic.THREADING),
        (ordered_sum, (rand(101), rand(101, seed=1)), -1.0, Topic.DISTRIBUTION),
        (relax, (rand(101), rand(101, seed=1), 7), -9.0, Topic.TIME_TILING),
        (recurrence, (rand(23, 29),), -99.0, Topic.WAVEFRONT),
        (cholesky, (dominant(19),), -999.0, Topic.SPLITTING),
        (histogram, (ints(3, 401), ints(9, 3)), 3, Topic.THREADING),
        (
            scatter,
            (np.arange(101)[::-1].copy(), rand(101), rand(101, seed=1)),
            101,
            Topic.THREADING,
        ),
        (around_a_call, (rand(101), rand(101, seed=1)), -1.0, Topic.THREADING),
    ],
)
def test_a_failure_anywhere_leaves_the_state_that_python_does(function, args, bad, topic):
    assert fired(function, *args, **EAGER) >= {topic, Topic.REPLAY}
    assert not isinstance(assert_same(function, *args, threads=3, **EAGER), Exception)
    outcomes = [
        assert_same(function, *spoilt(args, place, bad), threads=threads, **EAGER)
        for place in range(0, args[0].size, 10)
        for threads in (1, 3)
    ]
    assert sum(isinstance(outcome, Exception) for outcome in outcomes) > len(outcomes) / 3


def test_the_plain_loops_run_only_after_a_failure():
    assert_optimised_same(row_sums, rand(23, 19), rand(23), **EAGER)


@pytest.mark.parametrize(
    "view", [np.transpose, lambda a: a[::-1, ::2], lambda a: a[1:, ::-1].astype(np.float32)[:, 2:]]
)
def test_any_layout_is_restored(view):
    a = view(rand(21, 26))
    a[7, 5] = -1
    assert isinstance(assert_same(roots_by_column, a, threads=3, **EAGER), ValueError)


def test_large_arrays_under_default_settings():
    a = rand(300_000)
    for place in 0, 65_535, 200_001:
        assert isinstance(assert_same(roots, *spoilt((a,), place, -1.0), threads=2), ValueError)


def test_a_scatter_into_a_large_table_keeps_its_order():
    keys = spoilt((ints(50_000, 300),), 150, 50_000)[0]
    assert isinstance(assert_same(histogram, keys, ints(9, 50_000), threads=2), IndexError)


def two_ways_to_fail(a, places):
    out = np.empty(len(a))
    for i in range(len(a)):
        out[i] = math.sqrt(a[i]) + a[places[i]]
    return out


def in_a_private_array(a, places):
    own = a.copy()
    for i in range(len(a)):
        own[i] = math.sqrt(own[i]) - 5.0 + a[places[i]]
    return own


@pytest.mark.parametrize("function", [two_ways_to_fail, in_a_private_array])
def test_the_first_exception_is_the_one_raised(function):
    for negative, outside in (50, 49), (50, 51), (99, 2), (2, 99):
        a, places = rand(101), ints(101, 101)
        a[negative], places[outside] = -1.0, 500
        error = assert_same(function, a, places, threads=3, **EAGER)
        assert isinstance(error, ValueError if negative < outside else IndexError)


def test_an_array_that_the_exception_takes_with_it_is_not_copied():
    program, _ = lowered(two_ways_to_fail, rand(9), ints(9, 9), **EAGER)
    assert not any(isinstance(stmt, Save) for stmt in statements(program.functions[0].body))


def test_the_message_names_the_first_bad_subscript():
    def gather(a, places):
        return a[places]

    places = np.concatenate([np.zeros(60, int), np.arange(100, 200)])
    with thread_count(3), pytest.raises(IndexError, match="index 100 "):
        compiled(gather, **EAGER)(rand(9), places)


def test_scalars_are_restored_before_the_replay():
    def count(a, places):
        total = 0
        for i in range(len(a)):
            total += int(a[places[i]])
            places[i] = total
        return total

    a = rand(101) * 2.0**57
    assert isinstance(assert_same(count, a / 2.0**40, ints(101, 101), threads=3, **EAGER), int)
    a[33] = math.nan
    assert isinstance(assert_same(count, a, np.arange(101), threads=3, **EAGER), ValueError)


def test_a_callee_that_replays_may_run_in_a_task():
    def row_view(a, again):
        if again:
            return row_view(a, False)
        for j in range(len(a)):
            a[j] = math.sqrt(a[j])

    def rows(a):
        for i in range(len(a)):
            row_view(a[i], True)

    args = spoilt((rand(17, 21),), 200, -1.0)
    assert Topic.REPLAY in fired(rows, *args, **EAGER)
    assert isinstance(assert_same(rows, *args, threads=3, **EAGER), ValueError)


@pytest.mark.parametrize("schedule", ["tile(j, i, 8)", "parallel(j).vectorize(i)"])
def test_a_schedule_of_the_users(schedule):
    actual, expected = (spoilt((rand(90, 90),), 4321, -1.0)[0] for _ in range(2))
    kernel = tilery.njit(roots_by_column, schedule=schedule)
    for function, a in (kernel, actual), (roots_by_column, expected):
        with thread_count(3), pytest.raises(ValueError, match=r"math domain|nonnegative"):
            function(a)
    assert_equal(actual, expected)


def test_numpy_stores_the_items_of_a_sequence_one_by_one():
    def store(a, x):
        a[0] = (1, x, 3)
        a[1:] = [[x * k * 10 + j for j in range(3)] for k in range(2)]

    for shape in (3, 3), (3, 4), (2, 3):
        for x in 1, 20, 300:
            assert_same(store, np.zeros(shape, np.int8), x)


def test_numpy_looks_at_the_values_of_an_assignment_before_its_indices():
    def store(a, places, values):
        a[places] = values

    for count, error in (2, IndexError), (3, ValueError):
        assert isinstance(assert_same(store, rand(5), np.array([0, 7]), rand(count)), error)


def test_an_impossible_array_fails_in_its_place_though_it_is_never_built():
    def copy(a, rows, columns):
        a[0] = 5
        ones = np.ones((rows, columns))
        a[1] = ones[0, 0]

    for shape, error in ((10**8, 10**8), MemoryError), ((2**31, 2**31), ValueError):
        assert isinstance(assert_same(copy, rand(3), *shape), error)


def test_a_few_steps_keep_their_order_and_need_no_whole_copy():
    args = spoilt((rand(3001), rand(3001, seed=1)), 1500, -9.0)
    assert isinstance(assert_same(relax, *args, 1, threads=2), ValueError)


def test_a_handler_under_jit_sees_the_state_that_python_does():
    def guarded(a):
        try:
            for j in range(a.shape[1]):
                for i in range(a.shape[0]):
                    a[i, j] = math.sqrt(a[i, j])
        except ValueError:
            return a.copy()

    actual, expected = (spoilt((rand(90, 90),), 4321, -1.0)[0] for _ in range(2))
    assert_equal(tilery.jit(guarded)(actual), guarded(expected))
