"""Long float sums whose order is free are as accurate as NumPy's, whatever runs them."""

import math

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import function_of
from tests.support.oracle import assert_same, compiled, lowered, thread_count
from tilery.ir.printer import show


def tenths(dtype, *shape):
    """Adding one value again and again is the worst case: every rounding goes the same way."""
    return np.full(shape, 0.1, dtype)


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_error_does_not_grow_with_length(dtype, optimise):
    total = compiled(function_of("a.sum()"), optimise=optimise, fastmath=True)
    for a in (tenths(dtype, 3_000_001), tenths(dtype, 1_000_000, 3), tenths(dtype, 2, 1_500_000)):
        exact = float(a.real.flat[0]) * a.size
        assert abs(total(a) - exact) <= 16 * np.finfo(dtype).eps * exact


@pytest.mark.parametrize("optimise", [True, False])
def test_a_hundred_million_ones(optimise):
    ones = np.broadcast_to(np.float32(1), 10**8)
    assert compiled(function_of("a.sum()"), optimise=optimise, fastmath=True)(ones) == 1e8


@pytest.mark.parametrize("snippet", ["a.mean(axis=1)", "(a * 3).sum(axis=1)", "a[:, ::2].sum(1)"])
def test_each_row_is_accurate(snippet):
    assert_same(function_of(snippet), tenths(np.float32, 9, 300_000), ulps=32, fastmath=True)


@pytest.mark.parametrize("special", [[math.inf], [math.inf, -math.inf], [math.nan], [3e38, 3e38]])
def test_infinities_and_nan_get_through_the_blocks(special):
    a = np.ones(50_000, np.float32)
    a[np.arange(len(special)) * 20_000] = special
    assert_same(function_of("a.sum()"), a, fastmath=True)


def test_thread_count_changes_no_bit():
    a, totals = np.random.default_rng(0).normal(size=1_000_003).astype(np.float32), set()
    for threads in (1, 2, 3):
        with thread_count(threads):
            totals.add(compiled(function_of("a.sum()"), fastmath=True)(a))
    assert len(totals) == 1


def in_order(a):
    total = 0.0
    for x in a:
        total += x
    return total


def until_large(a):
    total = 0.0
    for x in a:
        if total > 1e4:
            break
        total += x
    return total


def test_only_sums_that_may_be_reordered_and_are_not_watched():
    a = np.ones(50_000)
    assert "carried" in show(lowered(in_order, a, fastmath=True)[0])
    assert "carried" not in show(lowered(in_order, a)[0])
    assert "carried" not in show(lowered(until_large, a, fastmath=True)[0])
