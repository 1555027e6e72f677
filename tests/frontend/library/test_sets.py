"""These run on each version of Python, whose sets and hashes the compiled ones must follow."""

import numpy as np
import pytest

from tests.support.oracle import assert_equal, assert_same, compiled


def churn(x):
    s, log = set(), []
    for i, k in enumerate(x):
        if i % 3 == 0:
            s.discard((k, 0.5))
        elif i % 11 == 0 and s:
            log.append(s.pop())
        else:
            s.add((k, 0.5))
    return log, list(s), list(s.copy())


def operators(x, y):
    a, b = set(x), frozenset(y)
    results = [list(s) for s in (a | b, a & b, a - b, a ^ b)]
    a.difference_update(y[::2])
    a |= b
    return results, list(a), a >= b, a == b, a.isdisjoint(y), hash(b)


def displays(k):
    looped = [x for x in {64, 32, 0, 96, 8, 40}]  # noqa: C416
    return list({64, 32, 0, 96, 8, 40}), looped, list({k, 8, 16, *range(24, 99, 8)})


def hashes(ints, floats):
    of_ints = [(hash(k), hash(np.uint64(k)), hash(np.int8(k))) for k in ints]
    return of_ints, [(hash(x), hash(complex(x, x)), hash((x, (), 1))) for x in floats]


def test_the_order_after_each_change():
    assert_same(churn, np.random.default_rng(0).integers(-300, 300, 3000))


def test_the_order_of_results():
    kernel, rng = compiled(operators), np.random.default_rng(1)
    for _ in range(200):
        x, y = (8 * rng.integers(-60, 60, rng.choice([0, 1, 4, 7, 20, 90])) for _ in range(2))
        assert_equal(kernel(x, y), operators(x, y))


def test_the_order_of_displays():
    assert_same(displays, 0)


def test_hashes_are_pythons():
    ints = np.array([0, 1, -1, -2, 2**61 - 1, 2**61, -(2**61), 2**63 - 1, -(2**63)])
    floats = np.array([0.0, -0.0, -1.0, 0.1, -2.5, 5e-324, 1e308, 2.0**61, np.inf, -np.inf])
    assert_same(hashes, ints, floats)


def grows_in_its_own_loop(n):
    s = {n}
    for k in s:
        s.add(k + 1)


def removes_what_is_missing(n):
    {n}.remove(n + 1)


@pytest.mark.parametrize("function", [grows_in_its_own_loop, removes_what_is_missing])
def test_failures(function):
    assert isinstance(assert_same(function, 3), Exception)
