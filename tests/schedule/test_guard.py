"""Arguments that break the optimiser's assumptions get the plain nest, and Python's result."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from benchmarks.case import rand
from tests.schedule import nests
from tests.schedule.probes import EAGER, PlainPathError, assert_optimised_same, fired
from tests.support.oracle import assert_same, compiled
from tilery import prange
from tilery.remarks import Topic


def product(A, B, C):
    for i in range(len(A)):
        for j in range(B.shape[1]):
            for k in range(len(B)):
                C[i, j] += A[i, k] * B[k, j]


def shifted(a, b, first, stop, shift):
    for i in range(first, stop):
        b[i] = a[i + shift] * 2.0 + b[i]


def test_overlapping_matrices():
    square, tall = rand(20, 20) / 20, rand(40, 20) / 20
    for args in [(square, square, square), (tall[:20], square, tall[9:29])]:
        assert_same(product, *args, threads=2, **EAGER)
        with pytest.raises(PlainPathError):
            assert_optimised_same(product, *args, **EAGER)
    assert_optimised_same(product, square, square, tall[:20], **EAGER)
    assert_optimised_same(product, tall[:20], square, tall[20:], **EAGER)


def test_an_array_that_overlaps_itself():
    C = as_strided(rand(400), (20, 20), (24, 8))
    assert_same(product, rand(20, 20), rand(20, 20, seed=1), C, threads=5, **EAGER)


def test_strided_and_reversed_matrices_are_optimised():
    A, B, C = (rand(40, 60, seed=seed) for seed in range(3))
    assert_optimised_same(product, A[::2, ::-3], B.T[:20, 1:20], C[::-2, 3::3], **EAGER)


@pytest.mark.parametrize("offset", [-33, -32, -1, 0, 1, 32, 33])
def test_vectors_that_overlap_by_any_amount(offset):
    memory = rand(120)
    assert_same(shifted, memory[40:73], memory[40 + offset : 73 + offset], 0, 33, 0, **EAGER)


@pytest.mark.parametrize(
    ("first", "stop", "shift"),
    [
        (0, 40, 3),
        (0, 41, 0),
        (-5, 30, 0),
        (0, 30, -7),
        (-41, 0, 0),
        (5, 9, 1 << 50),
        (9, 5, 1 << 62),
    ],
)
def test_subscripts_that_wrap_or_leave_the_array(first, stop, shift):
    """The writes before a failure have happened, and no others."""
    assert_same(shifted, rand(40), rand(40, seed=1), first, stop, shift, threads=2, **EAGER)


def test_a_shape_that_does_not_fit_fails_where_python_does():
    assert isinstance(
        assert_same(product, rand(20, 20), rand(20, 20), rand(20, 19), threads=2, **EAGER),
        IndexError,
    )


@pytest.mark.parametrize("step", [-3, 0, 2, 3, 1 << 62])
def test_a_subscript_that_is_not_affine_fails_where_python_does(step):
    def sample(a, out, step, width):
        for i in range(len(out)):
            for j in range(out.shape[1]):
                out[i, j] = a[(i * width + j) * step] + a[j % width]

    args = rand(500), np.zeros((12, 20)), step, 20
    assert Topic.THREADING in fired(sample, *args, **EAGER)
    if step in (0, 2):
        assert_optimised_same(sample, *args, **EAGER)
    elif step < 9:
        assert_same(sample, *args, threads=5, **EAGER)
    else:
        with pytest.raises(IndexError):
            compiled(sample, **EAGER)(*args)


def reciprocals(a, b, h):
    for j in range(30):
        for i in range(30):
            a[i, j] = 1.0 / ((i - 5) * h - j + 0.5)


def roots_of_counters(a, b, h):
    for i in range(30):
        for j in range(30):
            a[i, j] = math.sqrt(h * 1000 - i * j)


def mixed_bits(a, b, h):
    for j in range(30):
        for i in range(30):
            a[i, j] = b[(i ^ j) + int(h == 0.5)]


@pytest.mark.parametrize("kernel", [reciprocals, roots_of_counters, mixed_bits])
def test_a_failure_that_reads_no_data_comes_where_pythons_does(kernel):
    a, b = np.zeros((30, 30)), rand(32)
    assert Topic.THREADING in fired(kernel, a, b, 1.0, **EAGER)
    assert_optimised_same(kernel, a, b, 1.0, **EAGER)
    assert isinstance(assert_same(kernel, a, b, 0.5, threads=5, **EAGER), Exception)


def test_a_long_chain_of_index_arithmetic():
    steps = ["    h = (h * h + 1) % m"] * 30
    kernel = nests.define(["for i in range(n):", "    h = i", *steps, "    x[i] = h"])
    assert_same(kernel, *nests.arguments(9, 11))


def test_a_loop_declared_independent_writes_back_no_element_that_it_did_not_set():
    def find(a, out):
        for i in prange(len(a), independent=True):
            if a[i] == 7.0:
                out[0] = a[i]

    a = np.zeros(300_000)
    a[40_000] = 7.0
    assert Topic.SCALAR_REPLACEMENT not in fired(find, a, np.zeros(1))
    assert_same(find, a, np.zeros(1), threads=3)


def test_the_bulk_of_a_recurrence_touches_only_what_the_loops_do():
    def chain(n, m, c):
        for i in range(n):
            for j in range(m, -1, -1):
                for k in range(j + 1, i):
                    c[i, j] = min(c[i, j], c[i, k] + c[k, j])

    assert_same(chain, 20, 30_000, rand(20, 20), threads=2)


def test_a_large_scratch_array_is_not_repeated_for_each_iteration():
    def columns(a, m):
        for j in range(a.shape[1]):
            t = np.empty((m, m))
            for i in range(len(a)):
                t[i, i] = a[i, j] * 2
            for i in range(len(a)):
                a[i, j] = t[len(a) - 1 - i, len(a) - 1 - i]

    assert Topic.SCALAR_EXPANSION not in fired(columns, rand(20, 50), 20)
    assert_same(columns, rand(20, 50), 20)


def test_the_counter_of_a_loop_around_a_nest_may_be_huge():
    def scale(a):
        for s in range(10**16, 10**16 + 3):
            for j in range(len(a)):
                product = (s + j) * 1000
                a[j] = product
            if a[0] == 0:
                break

    with pytest.raises(OverflowError):
        compiled(scale)(np.zeros(9))


def test_a_product_that_no_iteration_changes_may_overflow():
    def reduced(u, v, m):
        for _ in range(m - 6):
            u = (u * v + v * v) // m % 1000
        return u

    def stored(a, v):
        for i in range(len(a)):
            if i > 3:
                square = v * v
                a[i] = square

    for v in (12345, -1321224600984933021):
        assert_same(reduced, 0, v, 8)
    assert_same(stored, np.zeros(9), 2**31)
    with pytest.raises(OverflowError):
        compiled(stored)(np.zeros(9), 2**32 + 1)


def test_an_empty_stage_far_away_costs_nothing():
    def steps(a, b, far, count):
        for _ in range(9):
            for i in range(1, len(a) - 1):
                b[i] = a[i - 1] + a[i + 1]
            for i in range(far, far + count):
                a[i] = b[i]

    assert Topic.TIME_TILING in fired(steps, rand(50), rand(50), 1, 9)
    assert_optimised_same(steps, rand(50), rand(50, seed=1), 10**12, 0)


def test_a_loop_declared_independent_still_sums_in_order():
    def rows(a, x):
        for i in range(1, len(a)):
            s = 0.0
            for j in prange(a.shape[1], independent=True):
                s += a[i, j]
                a[i, j] *= 2
            x[i] = x[i - 1] * 0.5 + s

    assert_same(rows, rand(3, 200), rand(3), threads=3, **EAGER)


def test_a_scalar_is_not_expanded_over_the_box_of_a_band():
    def banded(a, w):
        for i in range(len(a)):
            for j in range(max(0, i - w), i + 1):
                s = a[i, j - i + w]
                for k in range(max(0, i - w), j):
                    s -= a[i, k - i + w] * a[j, k - j + w]
                a[i, j - i + w] = s / 8

    assert_same(banded, rand(70_000, 2), 1)


def test_index_arithmetic_that_overflows():
    def far(a, first):
        for i in range(first, first + 3):
            a[i * 4096 - first * 4096] = 1.0

    assert_same(far, np.zeros(9000), 5, **EAGER)
    with pytest.raises(OverflowError):
        compiled(far, **EAGER)(np.zeros(9000), 1 << 60)


def test_a_subscript_that_only_data_keeps_in_range():
    def follow(flags, a, b):
        for i in range(len(a)):
            if flags[i]:
                b[i] = a[i + 1]

    flags = np.arange(40) % 3 == 1
    assert Topic.THREADING in fired(follow, flags, rand(40), rand(40), **EAGER)
    assert_same(follow, flags, rand(40), rand(40, seed=1), **EAGER)
    flags[-1] = True
    assert_same(follow, flags, rand(40), rand(40, seed=1), **EAGER)


def test_a_failure_on_data_inside_threads_and_lanes():
    def roots(a):
        for i in range(len(a)):
            a[i] = math.sqrt(a[i])

    a = rand(300)
    assert fired(roots, a, **EAGER) >= {Topic.THREADING, Topic.VECTORISATION}
    a[211] = -1.0
    assert isinstance(assert_same(roots, a, threads=5, **EAGER), ValueError)


def test_a_serial_loop_that_fails_keeps_its_writes():
    def tally(values, total):
        for i in range(len(values)):
            total[0] = total[0] * 0.5 + math.sqrt(values[i])

    assert_same(tally, np.array([1.0, 4.0, -1.0, 9.0]), np.zeros(1))


def test_a_loop_that_never_runs_touches_nothing():
    def accumulate(a, out, at):
        for i in range(len(a)):
            out[at] += a[i]

    assert_same(accumulate, np.zeros(0), np.zeros(0), 1 << 35)


def test_an_all_but_endless_loop_ends_at_its_first_failure():
    def squares(a):
        for i in range(10**12):
            a[i * i] = i

    def products(a, n, m):
        for i in range(1, n):
            a[i * i % 7] += 1
            for j in range(m):
                a[i * j * j % 1_000_003] = j

    assert isinstance(assert_same(squares, np.zeros(100)), IndexError)
    for size, n, m in [(100, 3, 10**12), (100, 10**12, 2), (3, 10**12, 0)]:
        assert isinstance(assert_same(products, np.zeros(size), n, m), IndexError)
    assert_same(products, np.zeros(1_000_003), 2, 70_000)
