"""What differs between the versions of Python and NumPy. The running one is the oracle."""

import itertools
import math

import numpy as np
import pytest

from tests.frontend.sources import define, switch
from tests.support.oracle import assert_same, compiled

PARTS = (0.0, -0.0, -2.0, 1e300, math.inf, math.nan)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "call",
    [
        "sum([0.1] * n)",
        "sum(x for x in (1e100, 1.0, -1e100, n, 0.1, True))",
        "sum((0.1 * k for k in range(n)), 1e15)",
        "sum((1e16, n + 1, 0.1, 0.7, np.float64(0.1), 0.1, 0.7))",
        "sum([0.1] * n + [math.inf]), sum([-0.0] * n, -0.0)",
        "sum((0.1, 0.7, 1e16j, 0.1 + n * 0.1j, 0.3, n, -1e16j))",
        "sum([0.1 + 0.7j] * n), sum(range(n)), sum(np.full(n, 0.1))",
    ],
)
def test_sum_compensates_as_python_does(call):
    assert_same(define(f"def f(n): return {call}"), 10)


def test_complex_arithmetic_with_signed_zeros_and_infinities():
    f = switch("x, y", [f"x {op} y" for op in "+-*/"])
    numbers = [*PARTS, *itertools.starmap(complex, itertools.product(PARTS, PARTS))]
    for which, x, y in itertools.product(range(4), numbers, numbers):
        if complex in (type(x), type(y)):
            expected, actual = (_outcome(g, which, x, y) for g in (f, compiled(f)))
            assert actual == expected, f"{x} {'+-*/'[which]} {y}"


def _outcome(function, *args):
    try:
        return repr(function(*args))
    except ZeroDivisionError:
        return None


def test_where_with_an_int_that_does_not_fit():
    def f(a, n):
        return np.where(a > 0, a, n)

    for n in (100, 1000):
        assert_same(f, np.array([1, -1], np.int8), n)
