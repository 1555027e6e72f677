"""Each way of giving a nest to the device: that it is chosen, and that it is right."""

import math

import numpy as np
import pytest

import tilery
from benchmarks.case import ints, rand
from tests.gpu.devices import assert_on_device, counted, done
from tests.support.oracle import assert_same
from tilery.remarks import Topic


@pytest.fixture(params=[False, True], ids=["real tiles", "small tiles"])
def small(request):
    return {"small_tiles": request.param}


def test_neighbouring_invocations_take_neighbouring_elements():
    def f(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                for k in range(i, a.shape[2]):
                    a[i, j, k] += i * j - k

    for order, fastest in ("C", "k"), ("F", "i"):
        for shape in (2, 2, 129), (130, 2, 131), (3, 70, 5):
            a = np.asarray(rand(*shape), order=order)
            assert assert_on_device(f, a)["dispatches"] == 1
        assert f"{fastest} fastest" in done(f, a)[Topic.DEVICE]


def min_plus(a, b, c):
    for k in range(a.shape[1]):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                c[i, j] = min(c[i, j], a[i, k] + b[k, j])


def batched(a, b, c):
    for n in range(len(c)):
        for i in range(c.shape[1]):
            for j in range(c.shape[2]):
                total = c[n, i, j] * 0.5
                for k in range(a.shape[2]):
                    total += a[n, i, k] * b[j, k]
                c[n, i, j] = total


def test_products_use_shared_memory_and_registers_and_keep_pythons_bits(small, target):
    for n, k, m in (1, 1, 1), (65, 9, 17), (16, 17, 65), (3, 0, 3):
        narrow = ints(99, n, k, dtype=np.int16), ints(99, k, m, dtype=np.int16)
        cases = {
            min_plus: (*narrow, np.full((n, m), 50, np.int16)),
            batched: (rand(2, n, k), rand(m, k), rand(2, n, m)),
        }
        for f, args in cases.items():
            assert_same(f, *args, target=target, **small)
    for f, args in cases.items():
        assert {Topic.SHARED_MEMORY, Topic.REGISTER_TILING} <= done(f, *args, **small).keys()


def test_a_whole_array_is_reduced_in_a_tree(small):
    def f(a):
        total, top = 0, a[0, 0]
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total += a[i, j] * j
                top = max(top, a[i, j])
        return total, top

    for shape in (1, 1), (1, 127), (129, 1), (40, 130):
        assert_on_device(f, ints(1000, *shape) - 2000, **small)
    assert Topic.TREE_REDUCTION in done(f, ints(9, 9, 9))


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_and_columns_are_reduced_in_trees(axis, small):
    def f(a):
        return a.sum(axis=axis), a.min(axis=axis)

    for shape in (1, 300), (300, 1), (3, 129), (130, 5):
        assert_on_device(f, ints(1000, *shape), **small)
    assert Topic.TREE_REDUCTION in done(f, ints(9, 9, 9))


def test_a_long_float32_sum_is_as_accurate_as_numpys():
    def f(a):
        return a.sum(), (a * a).mean()

    assert_on_device(f, rand(1 << 21, dtype=np.float32), ulps=4)


def test_a_float_sum_in_a_loop_becomes_a_tree_only_with_fastmath(target):
    def f(a):
        total = 0.0
        for x in a:
            total += x
        return total

    assert_on_device(f, rand(1000), fastmath=True, rtol=1e-14)
    with pytest.warns(tilery.FallbackWarning, match="runs on the CPU.*through 'total'"):
        assert_same(f, rand(1000), target=target)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_histogram_adds_atomically_with_carries(dtype):
    def f(counts, bins, weights):
        for i in range(len(bins)):
            counts[bins[i]] += weights[i]

    args = np.zeros(7, dtype), ints(7, 3000), ints(1 << 40, 3000).astype(dtype) - 999_999_999
    assert_on_device(f, *args)
    assert "atomically" in done(f, *args)[Topic.DEVICE]


def test_a_recurrence_in_two_dimensions_runs_in_waves():
    def f(table, a, b):
        for i in range(1, len(a)):
            for j in range(1, len(b)):
                best = min(table[i - 1, j], table[i, j - 1]) + 1
                table[i, j] = min(best, table[i - 1, j - 1] + (a[i] != b[j]))

    args = ints(9, 40, 30), ints(3, 40), ints(3, 30)
    assert assert_on_device(f, *args)["dispatches"] == 39 + 29 - 1
    assert Topic.WAVEFRONT in done(f, *args)


def test_flat_indices_are_read_as_rows():
    def f(a, n, m):
        b = np.zeros(n * m)
        for i in range(n):
            for j in range(m):
                b[i * m + j] = a[i * m + j] * j
        for i in range(1, n):
            for j in range(m - 1):
                a[i * m + j] = b[(i - 1) * m + j + 1]
        return b

    assert_on_device(f, rand(600), 20, 30)


def test_each_invocation_has_its_own_scratch_array(small):
    def f(a, out):
        for i in range(len(a)):
            seen = np.zeros(a.shape[1] + i % 2)
            for j in range(a.shape[1]):
                seen[a[i, j]] += j
            out[i] = seen[a[i, 0]] - seen[-1]

    assert_on_device(f, ints(9, 700, 9), np.zeros(700), **small)


def test_loops_that_end_early_run_inside_an_invocation():
    def f(start, out):
        for i in range(len(start)):
            n = start[i]
            for steps in range(60):
                while n % 2 == 0:
                    n //= 2
                if n == 1:
                    out[i] = steps
                    break
                if n % 7 == 0:
                    n += 2
                    continue
                n = 3 * n + 1
            else:
                out[i] = -1

    assert_on_device(f, np.arange(1, 600), np.zeros(599, int))


def test_a_loop_of_more_than_65535_iterations_runs_to_its_end():
    def f(out, n):
        for i in range(len(out)):
            for k in range(n):
                out[i] = out[i] * 0.999 + k % 3

    assert_on_device(f, rand(2), 70_000)


def test_a_loop_until_convergence_brings_back_only_its_test():
    def f(u):
        rounds = 0
        while True:
            new = (u[:-2] + u[2:]) / 2
            change = np.abs(new - u[1:-1]).max()
            u[1:-1] = new
            rounds += 1
            if change < 0.3:
                return rounds

    u = rand(400)
    counts = assert_on_device(f, u)
    assert counts["bytes in"] < 1.5 * u.nbytes and counts["bytes out"] < 1.5 * u.nbytes


def test_arrays_may_be_swapped_and_kept_in_lists():
    def f(u, v, steps):
        kept = []
        for _ in range(steps):
            v[1:] = u[:-1] + u[1:]
            u, v = v, u
            kept.append(u * 2)
        return kept

    assert_on_device(f, rand(300), rand(300), 3)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_a_statement_that_is_distributed_twice_keeps_its_own_cells(target):
    def f(n, a, y, p):
        s = h = 0
        for _ in range(n):
            a[0] = 0
            if p:
                h = 1
            s, t = s + (y[0] if h else 0), s
        return t

    assert assert_same(f, 3, rand(2, 9), np.array([1.5]), np.ones(1), target=target) == 3.0


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_two_versions_of_a_loop_each_pass_on_their_own_lets(target):
    def f(n, a, b, x, t):
        s = 0.0
        for i in range(n):
            for j in range(n):
                x[j] = s * b[i - 1, j]
                if t:
                    s += a[i, j]
                s += min(i * t, j)

    a = rand(12, 12, dtype=np.float32)
    assert_same(f, 12, a, a + 1, a[0] * 0, np.float32(1.7), target=target)


def test_routines_that_the_cpu_calls_start_no_shaders(target):
    def f(a, n):
        doubled = a * 2
        return [k * x for k in range(n) for x in doubled if x > 2], math.fsum(doubled)

    with pytest.warns(tilery.FallbackWarning, match="builds a list") as said:
        assert_same(f, rand(300), 3, target=target)
    assert len(said) == 1


def test_a_part_that_the_device_cannot_run_goes_to_the_cpu_and_back(target):
    def f(a):
        b = a * 2
        for i in range(len(b)):
            b[i] += np.random.random()
        return b * a

    np.random.seed(1)
    with counted() as counts, pytest.warns(tilery.FallbackWarning, match="random numbers") as said:
        result = tilery.njit(f, target=target)(rand(500))
    np.random.seed(1)
    assert np.array_equal(result, f(rand(500))) and counts["dispatches"] == 2
    assert [warning.lineno for warning in said] == [f.__code__.co_firstlineno + 2]


def test_a_large_helper_that_is_used_often_still_runs_on_the_device():
    def smooth(a, out):
        for i in range(1, len(a) - 1):
            x = a[i - 1] - 2 * a[i] + a[i + 1]
            for _ in range(20):
                x = x * 0.5 + (x * x - a[i]) * (x + a[i - 1]) * 0.001 - min(x, a[i + 1]) * 0.01
                x = max(x, -1.0) if x < a[i] else min(x * a[i], 1.0) - abs(x - a[i + 1]) * 0.125
            out[i] = x

    def f(a, b):
        smooth(a, b)
        smooth(b, a)
        smooth(a, b)
        smooth(b, a)

    assert assert_on_device(f, rand(500), rand(500))["dispatches"] == 4
