import math
import types
from enum import Enum, IntEnum

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same

A = np.array([3.0, -1.5, 4.0, 1.0, -5.0])
SCALE = 2.0
TABLE = np.arange(5)
MASK = 0xFFFF_FFFF_FFFF_FFFF
settings = types.SimpleNamespace(step=0.5, inner=types.SimpleNamespace(count=3))


class Mode(Enum):
    UP = 1
    DOWN = 2


class Level(IntEnum):
    HIGH = 3


def clamp(x, low=0, *, high=3.5):
    if x < low:
        return low
    return min(x, high)


@tilery.njit
def decorated(x):
    return x * SCALE


def test_helpers_with_keywords_defaults_and_early_returns():
    def total(*terms):
        return sum(terms)

    def f(a):
        for k in range(len(a)):
            a[k] = total(clamp(a[k]), clamp(high=k, x=a[k]), *(decorated(k), 1))

    assert_same(f, A)


def test_a_call_that_python_would_reject():
    assert isinstance(assert_same(lambda x: clamp(x, 1, 2), 1.0), TypeError)
    assert isinstance(assert_same(lambda x: x(), 1.0), TypeError)


@pytest.mark.parametrize("function", [decorated, clamp, math.fabs, np.sign, lambda x: x + 1])
def test_functions_as_arguments(function):
    def f(a, function):
        for k in range(len(a)):
            a[k] = function(a[k])

    assert_same(f, A, function)


def test_a_function_that_is_chosen_at_run_time():
    def f(x):
        return (clamp if x > 0 else abs)(x)

    assert [assert_same(f, x) for x in (9.0, -9.0)] == [3.5, 9.0]


def test_globals_are_read_at_each_call(monkeypatch):
    def f(x):
        return x * SCALE + TABLE[1] + settings.step * settings.inner.count + clamp(x)

    before = assert_same(f, 1.0)
    monkeypatch.setitem(globals(), "SCALE", 5)
    monkeypatch.setitem(globals(), "TABLE", np.ones(2))
    monkeypatch.setattr(settings.inner, "count", 4)
    monkeypatch.setattr(clamp, "__defaults__", (2,))
    assert assert_same(f, 1.0) != before
    monkeypatch.setitem(globals(), "clamp", abs)
    assert_same(f, -1.0)


def test_a_global_that_the_compiler_needs_is_compiled_in():
    count = 1

    def f(t):
        return t[:count]

    assert assert_same(f, (1, 2, 3)) == (1,)
    count = 2
    assert assert_same(f, (1, 2, 3)) == (1, 2)


def test_a_global_int_beyond_64_bits():
    assert_same(lambda h: (h * np.uint64(0x100000001B3)) & MASK, np.uint64(2**63 + 5))


def test_enums():
    def f(x, mode):
        return x + Level.HIGH if mode is Mode.UP else x - mode.value

    assert [assert_same(f, 1, mode) for mode in Mode] == [4, -1]


def test_inner_functions_see_later_assignments():
    def f(n):
        def scaled(x, by=n):
            return x * scale + by

        def count():
            nonlocal calls
            calls += 1

        calls, total = 0, 0
        for scale in range(n):  # noqa: B007
            n += 1
            total += scaled(2)
            if total > 10:
                count()
        return total, calls

    assert_same(f, 5)


def test_closures_that_outlive_their_call():
    def adder(n):
        return lambda x: x + n

    def twice(function, x):
        return function(function(x))

    def f(x):
        one, ten = adder(x), adder(10 * x)
        return one(ten(0)), twice(lambda y: twice(one, y), 0.5)

    assert_same(f, 3)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def quicksort(a, low, high):
    if low < high:
        middle = low
        for k in range(low, high):
            if a[k] * SCALE < a[high] * SCALE:
                a[k], a[middle] = a[middle], a[k]
                middle += 1
        a[high], a[middle] = a[middle], a[high]
        quicksort(a, low, middle - 1)
        quicksort(a, middle + 1, high)


def halving_sum(a, low, high):
    if high - low < 2:
        return a[low] if high > low else 0
    middle = (low + high) // 2
    return halving_sum(a, low, middle) + halving_sum(a, middle, high)


def test_recursion():
    assert assert_same(fibonacci, 15) == 610
    assert assert_same(is_even, 7) is False
    assert_same(quicksort, A, 0, 4)
    assert_same(halving_sum, A.astype(np.float32) / 7, 0, 5)


def test_an_inner_function_that_recurs():
    def f(n):
        seen, order = np.zeros(n, np.bool_), []

        def visit(k):
            if k < n and not seen[k]:
                seen[k] = True
                visit(2 * k + 1)
                visit(k + 3)
                order.append(k)

        visit(0)
        return seen, order

    assert_same(f, 20)


def test_endless_recursion():
    def f(n):
        return f(n + 1) + 1

    assert isinstance(assert_same(f, 0), RecursionError)
    assert isinstance(assert_same(is_even, -1), RecursionError)


def test_a_closure_as_the_argument_of_a_recursive_function():
    def integral(function, low, high):
        middle = (low + high) / 2
        if high - low < 0.1:
            return function(middle) * (high - low)
        return integral(function, low, middle) + integral(function, middle, high)

    def f(scale):
        def scaled(x):
            return x * scale

        return integral(lambda x: scaled(x) * x, 0.0, 1.0)

    assert_same(f, 3)


def test_a_closure_is_never_confused_with_a_later_one():
    def constant(k):
        return lambda: k

    def carried(n):
        previous, total = constant(-1), 0
        for k in range(n):
            current = constant(k)
            total = total * 10 + previous()
            previous = current
        return total

    def chained(n, last=None):
        return last() if n == 0 else chained(n - 1, lambda: n)

    def returned(n):
        return (lambda: n) if n == 0 else returned(n - 1)

    for function in (carried, chained, lambda n: returned(n)()):
        assert_same(function, 3)
