"""Numbers follow Numba's rules in whole functions: literals, joins, stores and results."""

import math

import numba
import numpy as np
import pytest

import tilery.numba


def assert_alike(actual, expected):
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(function, *calls, signature=(), **options):
    ours, theirs = (x.njit(*signature, **options)(function) for x in (tilery.numba, numba))
    for args in calls:
        assert_alike(ours(*args), theirs(*args))


def test_narrow_numbers_are_widened():
    def f(x, y, z):
        squares, total, low = 0.0, 0, z[0]
        for i in range(len(x)):
            squares += (x[i] - y[i]) ** 2
            total += z[i]
            low = min(low, z[i] * 2)
        return squares, total, low, x[0] - y[0], -x[1], z[0] ** 3, math.sqrt(z[1]), sum(x), sum(z)

    x = np.array([3, 200, 255], np.uint8)
    check(f, (x, x[::-1].copy(), np.array([0.1, 1e8, 0.3], np.float32)))


def test_literals_are_what_cpython_has_folded():
    def f(n, u):
        h = 14695981039346656037
        for _ in range(3):
            h = (h ^ u) * np.uint64(1099511628211)
        return h, 2**-1, n**-1, (1 << 63) + u, 2**64 - 1, n * 2**62, -(2**63) // (n - 5), 7 / 2 * n

    check(f, (4, np.uint64(9)))


def test_types_are_unified_where_paths_meet():
    def f(x, u, n):
        if n == 0:
            return 0, True, None
        pair = (x, 1) if n > 1 else (1, u)
        if n == 3:
            return pair[0] / 3, 2, u
        return pair[0] * x, pair[1], n or 2.5

    check(f, *((np.float32(0.1), np.uint64(2**63 + 1), n) for n in range(4)))


def test_lists_have_one_type_and_hold_pythons_numbers():
    def f(a):
        grown, whole = [1], [1, 2]
        grown.append(a[0])
        whole[0] = 2.75
        return (
            grown,
            whole,
            [1, 2.5],
            [x * x for x in a],
            [[(a[0], np.uint64(1))]],
            [x + 1 for x in a],
        )

    check(f, (np.array([0.1, 3], np.float32),))


def test_stores_and_casts_narrow():
    def f(n, x):
        small, single = np.zeros(4, np.int8), np.zeros(1, np.float32)
        small[0], small[1], small[2:] = n, x, n + 1
        small[0] += n
        single[0] = 2**53 + 2**29 + n // n
        return small, single, np.uint8(n), np.int32(x), np.uint16(-n), int(x), round(x), round(x, 1)

    check(f, (1000, -7.75))


def test_a_number_that_may_be_unbound_is_zero():
    def f(n):
        if n:
            x = 1.5
        return x

    check(f, (0,), (1,))


@pytest.mark.parametrize("x", [1, np.float32(1), np.uint8(1)])
def test_division_by_zero(x):
    def f(x, y):
        return x / y, x // y, x % y, int(y) ** -1

    with pytest.raises(ZeroDivisionError):
        tilery.numba.njit(f)(x, type(x)(0))
    with np.errstate(all="raise"):
        check(f, (x, type(x)(0)), error_model="numpy")
