"""Sorts, selections and sets of lanes that are long enough for each of their methods."""

import numpy as np
import pytest

from tests.support.oracle import assert_equal, assert_same, compiled, lowered, thread_count
from tilery.frontend.library.arrays import sort_calls
from tilery.ir.intrinsics import Intrinsic, is_intrinsic
from tilery.ir.statements import For, LoopKind
from tilery.ir.visit import statements

LENGTHS = (0, 1, 5, 40, 700, 70_001)


def lanes(length, dtype):
    """Yield vectors that are random, in order, full of ties, or told apart by their last bits."""
    rng = np.random.default_rng(length)
    noise = (rng.normal(size=length) * 1e9).astype(dtype)
    yield from (noise, np.sort(noise), np.sort(noise)[::-1].copy(), np.full(length, 7, dtype))
    yield rng.integers(-100, 100, length).astype(dtype)
    close = (2**52 + rng.integers(500, size=length)).astype(dtype)
    close[::9] = -(2**62)
    yield close
    if noise.dtype.kind == "f":
        yield np.round(noise / 1e7)  # It has both zeros.
        for share in (0.001, 0.7):
            specials = rng.choice([np.nan, np.inf, -np.inf], length)
            yield np.where(rng.random(length) < share, specials, noise)


def code_of(function, *args, **options):
    return list(statements(*(f.body for f in lowered(function, *args, **options)[0].functions)))


def test_a_vector_is_sorted_alike_by_any_number_of_threads():
    def sorts(a):
        return np.sort(a, kind="stable"), np.argsort(a, stable=True)

    for length in LENGTHS:
        for a in lanes(length, float):
            for threads in (1, 3):
                assert_same(sorts, a, threads=threads)


def test_halves_are_sorted_where_numpys_quicksort_fails():
    def sorts(a):
        return np.sort(a), np.sort(a, kind="stable")

    rng = np.random.default_rng(0)
    specials = np.array([np.nan, -np.nan, np.inf, -np.inf, 6e-8, -6e-8], np.float16)
    for a in (np.resize(np.arange(-50, 50, 100 / 64), 1 << 15), rng.integers(-50, 50, 100_000)):
        a = np.append(a.astype(np.float16), specials)
        for lane in (a, a[:-6], a[-50:]):
            with thread_count(3):
                assert_equal(compiled(sorts)(lane), (np.sort(lane, kind="stable"),) * 2)


def test_zeros_of_a_long_vector_in_order_go_where_numpy_puts_them():
    def sort(a):
        return np.sort(a)

    a = np.round(np.linspace(-99, 99, 70_000))
    a[a == 0] = np.resize([0.0, -0.0, -0.0], np.count_nonzero(a == 0))
    assert_same(sort, a)


def test_sorts_call_numpy_and_use_threads_only_where_allowed():
    def sort(a):
        return np.sort(a)

    for parallel in (True, False):
        code = code_of(sort, np.ones(3), parallel=parallel, optimise=False)
        assert any(is_intrinsic(x, Intrinsic.SORT) for x in code)
        assert any(isinstance(x, For) and x.kind is LoopKind.PARALLEL for x in code) == parallel


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_partition_is_valid_and_its_median_is_numpys():
    def arrange(a, kth):
        return np.partition(a, kth), a.argpartition(kth), np.median(a) + 0

    kernel = compiled(arrange)
    for length in LENGTHS[1:]:
        for n, a in enumerate(lanes(length, float)):
            kth = np.array([[0], [-1], [length // 2], [length // 3, -length // 5]][n % 4])
            with thread_count(3):
                values, places, median = kernel(a, kth)
            assert_equal(median, np.median(a) + 0)
            assert_equal(np.sort(places), np.arange(length))
            cuts = np.union1d(kth % length, kth % length + 1)
            for arranged in (values, a[places]):
                groups = [np.sort(group) for group in np.split(arranged, cuts)]
                assert_equal(np.concatenate(groups) + 0, np.sort(a) + 0)
    for kth in (3, -4):
        with pytest.raises(ValueError, match="out of bounds"):
            kernel(np.ones(3), np.array([kth]))


def test_a_sample_that_misses_the_ranks_only_costs_time():
    def median(a):
        return np.median(a)

    a = np.random.default_rng(0).integers(1000, size=10_000)
    count = 3 * 100
    step = len(a) // count
    sampled = np.arange(count) * step + ((np.arange(count) * 40503 & 0xFFFF) * step >> 16)
    for far in (-5000, 5000):
        a[sampled] = far + np.arange(count)
        assert_same(median, a)


def test_columns_share_threads():
    def columns(a):
        a.sort(1)
        return np.percentile(a, 55, 0)

    for shape in ((600, 9, 5), (3, 70, 90), (2, 0, 3)):
        assert_same(columns, np.random.default_rng(0).random(shape, np.float32), threads=3)


def test_sets_of_integers_of_any_range():
    def sets(a, b):
        return np.unique(a, True, True, True), np.isin(a, b)

    for length in LENGTHS[:-1]:
        for a in lanes(length, np.int64):
            assert_same(sets, a, a[::3] + (a[::3] & 1))
    ends = np.iinfo(np.int64)
    edges = np.concatenate((ends.min + np.arange(300), ends.max - np.arange(300)))
    for b in (edges[:50], edges[-50:], edges[::20].copy()):
        assert_same(sets, edges, b)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_interpolation_of_queries_in_any_order():
    def interpolate(x, xp, fp):
        return np.interp(x, xp, fp, -1.0, 2.0)

    rng = np.random.default_rng(0)
    xp, fp = np.sort(rng.integers(200, size=150)) / 4, rng.normal(size=150)
    fp[::10], fp[::25], fp[7::25] = -0.0, np.inf, np.nan
    rising = np.arange(-40, 1000) / 16
    holes = np.where(rng.random(len(rising)) < 0.002, np.nan, rising)
    for x in (rising, rising[::-1].copy(), rng.permutation(rising), holes, rising[::300].copy()):
        assert_same(interpolate, x, xp, fp)


def test_a_numpy_without_the_functions_still_sorts(monkeypatch):
    def sort(a):
        return np.sort(a, stable=True)

    monkeypatch.setattr(sort_calls, "sort_addresses", dict)
    assert not any(
        is_intrinsic(x, Intrinsic.SORT) for x in code_of(sort, np.ones(3), optimise=False)
    )
    assert_same(sort, np.round(np.random.default_rng(0).normal(size=300)), optimise=False)
