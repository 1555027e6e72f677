"""Arrays that no iteration changes are computed ahead of their loop."""

import numpy as np
import pytest
from scipy.special import gammaln

from tests.support.oracle import assert_same, remarks_of
from tilery.passes.arrays.hoist_arrays import TOPIC

X = np.linspace(0.5, 3, 7)


def hoisted(function, *args):
    return sum(remark.topic == TOPIC for remark in remarks_of(function, *args))


def likelihood(x, weights, steps):
    total = np.zeros(steps)
    for t in range(steps):
        total[t] = (weights[t] * np.exp(-x) - gammaln(x + 1) + gammaln(x + t)).sum()
    return total


def test_invariant_arrays_are_computed_once():
    assert hoisted(likelihood, X, X, 3) == 2
    for steps in (0, 3, 9):
        assert_same(likelihood, X, X, steps, rtol=1e-14)


def input_changes(x, y):
    for _ in range(3):
        y[:] = np.exp(-x) + 1


def test_an_input_may_be_the_argument_that_is_written():
    x = X.copy()
    assert hoisted(input_changes, x, x)
    assert_same(input_changes, x, x, rtol=1e-14)
    assert_same(input_changes, x, X, rtol=1e-14)


def result_changes(x, y):
    for t in range(3):
        g = np.exp(-x)
        g[t] += 1
        y[t] = g.sum()


def result_is_kept(x, y):
    kept = [np.exp(-x) for _ in range(3)]
    kept[0][0] = y[0]
    return kept


@pytest.mark.parametrize("function", [result_changes, result_is_kept])
def test_arrays_that_may_differ_stay(function):
    x = X.copy()
    assert not hoisted(function, x, x)
    assert_same(function, x, x, rtol=1e-14)
