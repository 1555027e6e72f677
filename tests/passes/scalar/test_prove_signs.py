"""Checks that the sign of a float proves are dropped, and no others."""

import math

import numpy as np
import pytest

from tests.support.oracle import assert_same, lowered
from tilery.ir.statements import Check
from tilery.ir.visit import statements

EDGES = [0.0, -0.0, 1e-200, -1e-200, 3.0, -3.0, 1e200, -1e200, math.inf, -math.inf, math.nan]


def safe(x, y):
    total = 0.0
    for _ in range(40):
        total += x * x
    return (
        math.sqrt(total + abs(y)),
        math.log(1.0 + y * y),
        math.exp(-0.5 * x * x),
        math.exp(-x * x / (2.0 * y * y + 1.0)),
        math.sqrt(max(x, 0.0)),
    )


def cube(x, y):
    return math.sqrt(x * x * x + y * y)


def underflow(x, y):
    return math.log((x * x + 1e-300) * 1e-300)


def floor_that_is_nan(x, y):
    return math.sqrt(max(x, y * y))


def sum_that_turns(x, y):
    total = 0.0
    for _ in range(40):
        root = math.sqrt(total)
        total += x * y
    return root


def inverse_of_a_root(x, y):
    return math.sqrt(np.float64(1.0) / math.sqrt(x))


def growing(x, y):
    return math.exp(-x * x * y)


def test_squares_and_their_sums_need_no_check():
    program, _ = lowered(safe, 1.0, 1.0)
    assert not any(isinstance(stmt, Check) for stmt in statements(program.functions[0].body))
    for x in EDGES:
        for y in EDGES:
            assert_same(safe, x, y, ulps=4)


@pytest.mark.parametrize(
    "function", [cube, underflow, floor_that_is_nan, sum_that_turns, inverse_of_a_root, growing]
)
def test_a_check_that_can_fail_stays(function):
    outcomes = [assert_same(function, x, y, ulps=4) for x in EDGES for y in EDGES]
    assert any(isinstance(outcome, Exception) for outcome in outcomes)
