"""Scans, extremes, selections, sorts and scatters are right, and stay on the device."""

import numpy as np
import pytest

import tilery
from benchmarks.case import ints, rand
from tests.gpu.devices import assert_on_device, counted, done, gpu, to_device
from tests.support.oracle import assert_same
from tilery.remarks import Topic

pytestmark = pytest.mark.filterwarnings("error::tilery.FallbackWarning")

SMALL = {"small_tiles": True}


def awkward(*shape, nans=True):
    """Few distinct floats, with both zeros."""
    values = np.array([-1.0, -0.0, 0.0, -2.5, -np.inf, *[np.nan] * nans])
    return values[ints(len(values), *shape)]


def test_scans_keep_pythons_bits(target):
    def f(x, k, y):
        top = -np.inf
        for i in range(len(y)):
            top = max(top, y[i])
            y[i] = top
        for i in range(1, len(k)):
            k[i] += k[i - 1]
        return np.cumsum(x), np.cumprod(k | 1)

    for n in 0, 1, 1100:
        assert_same(f, rand(n), ints(9, n), awkward(n), target=target, **SMALL)


@pytest.mark.parametrize("fastmath", [False, True])
def test_only_fastmath_reorders_a_float_scan(fastmath):
    def f(x):
        return np.cumsum(x)

    assert_on_device(f, rand(4000), fastmath=fastmath, rtol=1e-14 * fastmath)
    assert done(f, rand(9), fastmath=fastmath)[Topic.SCAN].endswith("parallel") == fastmath


def test_rows_are_scanned_and_searched_along_memory():
    def f(x, y):
        return x.cumsum(1), np.maximum.accumulate(x, 1), y.argmax(1)

    for shape in (1, 1), (70, 3), (3, 2000), (40, 90):
        assert_on_device(f, rand(*shape), awkward(*shape, nans=shape[0] > 3))
    assert Topic.SCAN in done(f, rand(2, 2), rand(2, 2))


def test_a_loop_decides_which_of_equal_extremes_wins():
    def f(x, allowed):
        first, low, last, high = 0, np.inf, -1, x[0]
        for i in range(len(x)):
            if abs(x[i]) < abs(x[first]):
                first = i
        for i in range(len(x)):
            if allowed[i] and x[i] >= high:
                last, high = i, x[i]
            low = min(low, x[i])
        return first, low, last, high, np.argmax(x)

    for n in 1, 2, 1500:
        for x in (
            awkward(n),
            awkward(n, nans=False),
            np.full(n, np.nan),
            np.copysign(0, rand(n) - 1),
        ):
            assert_on_device(f, x, ints(2, n) > 0, **SMALL)


def test_selections_number_their_elements(target):
    def f(a, values, pairs):
        picked, places, count = a[a > 1], np.nonzero(a > 1.2), 0
        a[a > 1] = values[: len(picked)]
        for i in range(len(a)):
            for j in range(i):
                if a[i, j] < a[j, i]:
                    pairs[count, 0], pairs[count, 1] = i, j
                    count += 1
        return picked, places, count

    for n in 0, 1, 40:
        args = rand(n, n), rand(n * n), np.zeros((n * n, 2), int)
        assert_same(f, *args, target=target, **SMALL)
    short = assert_same(f, *args[:2], args[2][:99].copy(), target=target, **SMALL)
    assert isinstance(short, IndexError)


def test_sorts_are_stable_along_any_axis():
    def f(x, k):
        k.sort(0)
        return np.argsort(x, kind="stable")

    for shape in (1, 1), (70, 5), (2, 1300), (600, 2):
        assert_on_device(f, awkward(*shape), ints(50, *shape, dtype=np.int16), **SMALL)


def test_a_sort_in_a_loop_has_grids_unless_the_loop_has_one():
    def f(x, rows, steps):
        for _ in range(steps):
            x[:] = np.sort(np.abs(x - 1))
        for i in range(len(rows)):
            rows[i] = np.sort(rows[i])

    counts = [assert_on_device(f, rand(99), rand(30, 5), n)["dispatches"] for n in (0, 2)]
    assert counts[0] == 1 and counts[1] > 2


def test_scatters_keep_their_order(target):
    def f(last, sums, tops, counts, i, j, x):
        last[i] = x
        for n in range(len(x)):
            sums[i[n]] += x[n]
            sums[j[n]] -= x[n] * 0.1
            if j[n] > 2:
                tops[j[n]] = max(tops[j[n]], x[n])
                counts[j[n]] += 1

    for n, bins in (0, 5), (1, 5), (900, 5), (900, 2000):
        tables = np.zeros(bins), np.zeros(bins, np.float32), np.ones(bins), np.zeros(bins, int)
        args = *tables, ints(2 * bins, n) - bins, ints(bins, n), rand(n)
        assert_same(f, *args, target=target, **SMALL)
    assert Topic.SCATTER in done(f, *args, **SMALL)
    args[5][7] = bins
    assert isinstance(assert_same(f, *args, target=target, **SMALL), IndexError)


def test_library_functions_copy_no_array_to_the_host():
    def f(x, k):
        return np.unique(k), np.histogram(x, 7, weights=x)[0], x - np.median(x)

    args = ints(99, 300) / 4, ints(30, 300)
    resident = [*map(to_device, args)]
    with counted() as counts:
        results = gpu(f)(*resident)
    assert counts["bytes in"] == 0 and counts["bytes out"] <= 8  # This is the count of values.
    assert all(map(np.array_equal, map(np.asarray, results), f(*args)))


def test_an_element_that_two_iterations_may_write_is_not_taken_for_numbered(target):
    def f(x, out):
        k = 0
        for i in range(len(x)):
            out[k] = x[i]
            k += int(x[i] > 1)

    with pytest.warns(tilery.FallbackWarning, match="depend on each other"):
        assert_same(f, rand(300), np.zeros(301), target=target)


def test_what_is_read_ahead_of_an_inner_loop_does_not_see_its_stores():
    def f(x, y, z, places, sums):
        total = 0.0
        for i in range(x.shape[0]):
            start = total
            for j in range(x.shape[1]):
                total += x[i, j]
                x[i, j] = total - start
        for i in range(y.shape[0]):
            scale = y[i, 0]
            for j in range(y.shape[1]):
                total += y[i, j] * scale
                y[i, j] = total
        for i in range(z.shape[0]):
            weight = z[i, 0]
            for j in range(z.shape[1]):
                z[i, j] = 0.0
                sums[places[i, j]] += weight

    assert_on_device(f, rand(3, 70), rand(3, 71), rand(3, 72), ints(9, 3, 72), rand(9))


def test_a_search_does_not_overwrite_what_its_row_starts_from():
    def f(x, distances, places):
        for i in range(x.shape[0]):
            centre, best, place = distances[i, 0], -1.0, 0
            for j in range(x.shape[1]):
                distances[i, j] = distance = abs(x[i, j] - centre)
                if distance > best:
                    best, place = distance, j
            places[i] = place

    assert_on_device(f, rand(3, 900), rand(3, 900, seed=1), ints(9, 3))
