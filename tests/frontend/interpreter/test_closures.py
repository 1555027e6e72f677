"""Closures that outlive their maker, and functions that make functions."""

import functools
import operator

import pytest

from tests.support.oracle import assert_same, compiled


def account(step):
    balance = 0

    def deposit(times=1):
        nonlocal balance
        balance += step * times

    return deposit, lambda: balance


def made_in_loops(n):
    late = [lambda: k for k in range(n)]  # noqa: B023
    early = [lambda x, k=k: x + k for k in range(n)]
    accounts = [account(k) for k in range(n)]
    for deposit, _ in accounts:
        deposit()
        deposit(times=2)
    return [f() for f in late], [f(1) for f in early], [read() for _, read in accounts]


def composed(n):
    def compose(f, g):
        return lambda x: f(g(x))

    function = abs
    for k in range(n):
        function = compose(function, functools.partial(operator.sub, k * k))
    return function(1)


def queens(n):
    solutions, columns = 0, []

    def place(row):
        nonlocal solutions
        solutions += row == n
        for column in range(n if row < n else 0):
            if all(abs(column - x) not in (0, row - k) for k, x in enumerate(columns)):
                columns.append(column)
                place(row + 1)
                columns.pop()

    place(0)
    return solutions


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def shifted(x, by=1):
    return x + by


def decorated(n):
    @doubled
    def paths(k):
        return 1 if k < 2 else paths(k - 1) + paths(k - 2)

    return paths(n), shifted(n, by=3)


@pytest.mark.parametrize("function", [made_in_loops, composed, queens, decorated])
def test_against_python(function):
    for n in (0, 1, 6):
        assert_same(function, n)


def test_a_global_partial_is_read_at_each_call():
    offset = functools.partial(shifted, by=0.5)

    def f(x):
        return offset(x)

    assert compiled(f)(1) == 3.0
    offset.keywords["by"] = 1.5
    assert compiled(f)(1) == 5.0
