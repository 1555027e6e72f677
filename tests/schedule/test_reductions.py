"""Reductions get lanes and threads just where their order does not show."""

import numpy as np
import pytest

from benchmarks.case import ints, rand
from tests.schedule.probes import EAGER, assert_optimised_same, fired
from tests.support.oracle import assert_same, compiled, lowered, thread_count
from tilery.ir.statements import Allocate
from tilery.ir.visit import statements
from tilery.remarks import Topic

SPREAD = {Topic.THREADING, Topic.VECTORISATION}


def total(a):
    s = a[0]
    for i in range(1, len(a)):
        s += a[i]
    return s


def largest(a):
    best = a[0]
    for i in range(len(a)):
        best = max(best, a[i])
    return best


def largest_change(a, first):
    error = first
    for i in range(1, len(a)):
        error = max(error, abs(a[i] - a[i - 1]))
    return error


def test_integers_are_summed_in_any_order():
    a = ints(1 << 62, 301)
    assert fired(total, a, **EAGER) >= SPREAD
    assert_optimised_same(total, a, **EAGER)


@pytest.mark.parametrize("kernel", [total, largest])
def test_floats_keep_their_order(kernel):
    a = np.array([-1.0, -0.0, 0.0, np.nan] * 30 + [0.0])
    assert bool(fired(kernel, a, **EAGER) & SPREAD) == (kernel is largest)  # That is a search.
    assert_optimised_same(kernel, a, **EAGER)


@pytest.mark.parametrize("first", [0.0, -0.0, np.nan, 9.0])
def test_a_maximum_of_magnitudes_has_no_order(first):
    a = rand(301)
    a[::7] = np.nan
    assert fired(largest_change, a, np.float64(first), **EAGER) >= SPREAD
    for values in (a, np.zeros(301)):
        assert_optimised_same(largest_change, values, np.float64(first), **EAGER)


def test_with_fastmath_a_float_sum_is_the_same_at_any_thread_count():
    a, results = rand(100_001), set()
    assert fired(total, a, fastmath=True) >= SPREAD
    for threads in (1, 2, 5, 64):
        with thread_count(threads):
            results.add(compiled(total, fastmath=True)(a))
    assert len(results) == 1
    assert results.pop() == pytest.approx(a.sum(), rel=1e-13)


def test_a_matrix_product_is_the_same_at_any_thread_count():
    def product(a, b):
        return a @ b

    a, b, results = rand(2, 70, 600), rand(2, 600, 90), set()  # BLAS would take a lone matrix.
    assert Topic.REGISTER_TILING in fired(product, a, b)
    for threads in (1, 2, 5, 64):
        with thread_count(threads):
            results.add((result := compiled(product)(a, b)).tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(result, a @ b, rtol=1e-14)


def test_parallel_false_starts_no_threads():
    assert fired(total, ints(9, 30), parallel=False, **EAGER) & SPREAD == {Topic.VECTORISATION}


@pytest.mark.parametrize("cpu", [None, "haswell"])
def test_a_few_columns_keep_their_results_in_one_vector(cpu):
    def columns(a):
        return a.argmax(0), a.sum(0)

    a = rand(40, 17)
    a[7, 1] = np.nan
    code = statements(*(f.body for f in lowered(columns, a, cpu=cpu)[0].functions))
    cells = (x.buffer for x in code if isinstance(x, Allocate) and x.buffer.name == "place")
    assert any(not cell.rank and cell.type.lanes > 1 for cell in cells)
    for width in (0, 2, 3, 4, 5, 8, 9, 17):
        assert_same(columns, a[:, :width].copy(), cpu=cpu)
