"""A value that the next iteration loads stays in a register, unless something may overwrite it."""

import numpy as np
import pytest

from tests.support.oracle import assert_same, lowered
from tilery.ir.statements import Let
from tilery.ir.visit import statements


def filtered(a, b):
    for i in range(1, len(b)):
        a[i] = a[i - 1] * 0.5 + b[i]


def strided(a, b):
    for i in range(3, len(a), 3):
        a[i] = a[i - 3] * 0.5 + a[i - 1]


def accumulated(a, b):
    for i in range(len(b)):
        a[2] = a[2] * 0.5 + b[i]


def leaves_early(a, b):
    for i in range(1, len(b)):
        if b[i] > 6:
            break
        a[i] = a[i - 1] + b[i]


def stored_between(a, b):
    for i in range(1, len(b)):
        before = a[i - 1]
        b[i - 1] = 7.0
        a[i] = before + b[i - 1]


def overwritten(a, b):
    for i in range(1, len(b)):
        a[i] = a[i - 1] * 0.5 + 1
        b[i] = 3.0


def two_back(a, b):
    for i in range(2, len(a)):
        a[i] = a[i - 2] * 0.5 + 1


def sometimes_stored(a, b):
    for i in range(1, len(b)):
        if b[i] > 3:
            a[i] = a[i - 1] + 1


FORWARDED = [filtered, strided, accumulated, leaves_early, stored_between]
LEFT = [overwritten, two_back, sometimes_stored]


@pytest.mark.parametrize("function", FORWARDED + LEFT)
def test_results_with_separate_shared_and_short_arrays(function):
    a = np.arange(11.0)
    for args in [(a, a + 0.25), (a, a), (a[1:], a[:-1]), (a[:2], a + 1), (a[:0], a), (a, a[:0])]:
        assert_same(function, *args)


def mixes_columns(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for k in range(a.shape[1]):
                a[i, j] += a[i, k] * b[k, j]


def test_a_vector_is_forwarded():
    a = np.random.default_rng(0).random((37, 37)) / 37
    assert_same(mixes_columns, a, a + 0.01)
    body = lowered(mixes_columns, a, a + 0.01)[0].functions[0].body
    lets = [stmt.var for stmt in statements(body) if isinstance(stmt, Let)]
    assert any(var.name.startswith("stored") and var.type.lanes > 1 for var in lets)


@pytest.mark.parametrize("function", FORWARDED + LEFT)
def test_which_stores_are_forwarded(function):
    body = lowered(function, np.ones(9), np.ones(9))[0].functions[0].body
    lets = [stmt.var.name for stmt in statements(body) if isinstance(stmt, Let)]
    assert ("stored" in lets) == (function in FORWARDED)
