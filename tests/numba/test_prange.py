"""Under `parallel=True` a `prange` runs on threads on trust, unless it is certain to conflict."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.oracle import options_of, thread_count
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.api.kernel import Kernel
from tilery.ir.statements import For, LoopKind
from tilery.ir.visit import statements
from tilery.numba import get_num_threads, get_thread_id, njit, prange, set_num_threads
from tilery.numba.dialect import NUMBA
from tilery.runtime.threads import limits

OPTIONS = replace(options_of(thread_threshold=1), dialect=NUMBA, trusts_prange=True)


def is_threaded(function, *args):
    """Whether tasks share the function's first `prange`."""
    program, _ = pipeline.lower(function, tuple(map(sig_of, args)), OPTIONS)
    loops = (x for x in statements(program.functions[0].body) if isinstance(x, For))
    line = function.__code__.co_firstlineno + 2
    return any(x.kind is LoopKind.PARALLEL and x.loc.line == line for x in loops)


def run(function, *args, threads=3):
    with thread_count(threads):
        return Kernel(function, OPTIONS)(*args)


def sums(a, order):
    total, product, count, left = 0.0, 1.0, 0, 9.0
    for i in prange(len(a)):
        total += a[order[i]]
        product *= 1 + a[i] / 1000
        left -= a[i]
        if a[i] > 0.5:
            count += 1
    return total, product, count, left


def plain_sum(a, order):
    total = 0.0
    for i in prange(len(a)):
        total += a[i] * a[i]
    return total


@njit
def spread(out, row, a, order):
    for k in range(order[row] % 7):
        out[order[row]] += np.sort(a[: k + 1])[0]


def calls_and_scatters(a, order):
    out = np.zeros(len(a))
    for i in prange(len(a)):
        spread(out, i, a, order)
    return out


def own_lists(a, order):
    out = np.zeros(len(a))
    for i in prange(len(a)):
        found = [x for x in a[: order[i] % 50] if x > 0.5]
        out[i] = len(found)
    return out


def rows_of_lists(a, order):
    rows = [[0.0] for _ in a]
    for i in prange(len(a)):
        for k in range(order[i] % 30):
            rows[i].append(a[k])
    return np.array([sum(row) for row in rows])


def array_reduction(a, order):
    total = np.zeros(4)
    for i in prange(len(a)):
        total += a[order[i] % 9 :][:4]
    return total


def shared_list(a, order):
    found = [0.0]
    for i in prange(len(a)):
        found.append(a[order[i]])
    return np.array(found)


def shared_dict(a, order):
    found = {-1: 0.0}
    for i in prange(len(a)):
        found[order[i]] = a[i]
    return len(found)


@pytest.mark.parametrize(
    ("function", "is_shared"),
    [
        *((x, True) for x in (sums, plain_sum, calls_and_scatters, own_lists, rows_of_lists)),
        *((x, False) for x in (array_reduction, shared_list, shared_dict)),
    ],
)
def test_which_loops_are_threaded(function, is_shared):
    rng = np.random.default_rng(0)
    args = rng.random(3000), rng.permutation(3000)
    assert is_threaded(function, *args) == is_shared
    np.testing.assert_allclose(run(function, *args), function(*args), rtol=1e-12)


def estimate_pi(n):
    inside = 0
    for _ in prange(n):
        inside += np.random.random() ** 2 + np.random.random() ** 2 < 1
    return 4 * inside / n


def test_each_thread_draws_from_its_own_generator():
    assert is_threaded(estimate_pi, 1)
    assert run(estimate_pi, 400_000) == pytest.approx(np.pi, abs=0.03)


def count_by_thread(n):
    counts = np.zeros((get_num_threads(), 5), np.int64)
    for i in prange(n):
        counts[get_thread_id(), i % 5] += 1
    return counts


def test_a_thread_has_its_own_number():
    assert is_threaded(count_by_thread, 1)
    assert run(count_by_thread, 500_000).sum(0).tolist() == [100_000] * 5


def inverses(a):
    out = np.empty_like(a)
    for i in prange(len(a)):
        out[i] = 1 / a[i]
    return out


def test_a_division_by_zero_raises_only_without_parallel():
    assert njit(parallel=True)(inverses)(np.zeros(2)).tolist() == [np.inf, np.inf]
    with pytest.raises(ZeroDivisionError):
        njit(inverses)(np.zeros(2))


def with_one_thread(n):
    before, used = get_num_threads(), np.zeros(n, np.int64)
    set_num_threads(1)
    during = get_num_threads()
    for i in prange(n):
        used[i] = get_thread_id()
    set_num_threads(before)
    return during, used.max(), get_num_threads()


def test_a_kernel_may_limit_its_own_threads(monkeypatch):
    monkeypatch.setattr(limits(), "most", 3)
    monkeypatch.setattr(limits(), "this_thread", 0)
    assert run(with_one_thread, 2_000_000) == (1, 0, 3)
