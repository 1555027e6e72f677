"""Each element may be as far from Python's as the operations that made it allow, and no further."""

import cmath
import math
from functools import partial
from unittest import mock

import numpy as np
import pytest

import tilery
from tilery.reduce.kernel.case import warm_up
from tilery.tools.checking import trial
from tilery.tools.checking.findings import Kind

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.random((2, 200)) + 0.5
MATRIX = RANDOM.random((12, 12))


def impostor(function, compiled, **options):
    """Return a kernel of `function` whose compiled code is `compiled`."""
    kernel = tilery.njit(function, cache=False, **options)
    kernel.__call__ = compiled
    return kernel


def off_by(ulps, function, at=0, **options):
    """Return a kernel in which one element of the result is wrong."""

    def compiled(*args):
        result = np.array(function(*args))
        result.flat[at] += ulps * np.spacing(abs(result.flat[at]))
        return result

    return impostor(lambda *args: np.array(function(*args)), compiled, **options)


@mock.patch.object(trial, "_PATIENCE", 4)  # Each rerun is a fork, and a fault needs them all.
def is_reported(kernel, *args):
    try:
        assert tilery.check(kernel, *args)
    except tilery.MismatchError:
        return True
    return False


class Model:
    __rate = 1.5

    def grown(self, a):
        out = a.copy()
        for i in range(3):
            out[i] **= self.__rate
        return out


def in_place(a):
    out = a.copy()
    np.exp(out, out=out, where=np.arange(len(a)) > 0)
    return out


def recursive(a, depth=1):
    return recursive(a, depth - 1) if depth else np.tanh(a)


@pytest.mark.parametrize(
    ("function", "allowed", "wrong"),
    [
        (lambda a: np.exp(a), 4, 8),
        (lambda a: np.exp(a.astype(np.float32)), 4, 8),
        (lambda a: np.hypot(np.float32([5000]), 1), 4, 8),
        (lambda a: [math.log(v) for v in a], 4, 8),
        (lambda a: list(map(math.sin, a)), 4, 8),
        (lambda a: Model().grown(a), 4, 8),
        (lambda a: in_place(a)[1:], 4, 8),
        (recursive, 4, 8),
        (lambda a: a * (1 + 2j), 4, 16),
        (lambda a: [cmath.exp(a[0] + 1j)], 4, 16),
        (lambda a: (np.exp(a) + 1e-6) - np.exp(a[::-1])[::-1], 10**6, 10**8),
        (lambda a: a[:12] @ MATRIX, 4, 40),
        (lambda a: a[::2].sum(), 8, 200),
        (lambda a: a[::2].std(), 8, 2000),
        (lambda a: a.prod(), 8, 400),
        (lambda a: np.histogram(a, [0, 1, 2], weights=a)[0], 8, 2000),
        (lambda a: np.linalg.solve(MATRIX + 9 * np.eye(12), a[:12]), 8, 2000),
    ],
)
def test_an_inexact_element_has_the_bound_of_its_operations(function, allowed, wrong):
    assert tilery.check(off_by(-allowed, function), X)
    assert is_reported(off_by(wrong, function), X)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: [a[0] * 3, a[1] ** 2],
        lambda a: np.where(np.exp(a) > 0, a / 3, np.sin(a)),
        in_place,
        lambda a: [math.log(25, 5), math.exp(a[0])],
        lambda a: [a.sum(), np.exp(a).sum()],
        lambda a: a.reshape(10, 20).T.var(axis=1),
        lambda a: [np.floor(a * 9) @ np.floor(a * 5), a @ a],
    ],
)
def test_an_exact_element_has_the_same_bits_beside_inexact_ones(function):
    assert is_reported(off_by(1, function), X)


def test_a_small_element_is_not_measured_against_a_large_one():
    kernel = impostor(lambda a: a**1.5, lambda a: a**1.5 * [1, 0])
    with pytest.raises(tilery.MismatchError, match=r"\[1\] is 0.0, not 5.19.* rounding explains"):
        tilery.check(kernel, np.array([1e6 + 0.5, 3.0]))


def test_fastmath_loosens_only_the_kernel_that_has_it():
    def total(a):
        s = 0.0
        for v in a:
            s += v
        return s

    helper = tilery.njit(total, fastmath=True)
    assert tilery.check(off_by(8, total, fastmath=True), X)
    assert is_reported(off_by(10**4, total, fastmath=True), X)
    both = lambda a: [total(a), helper(a)]  # noqa: E731
    faulty = partial(impostor, both)
    assert tilery.check(faulty(lambda a: [total(a), total(a[::-1])]), X)
    assert is_reported(faulty(lambda a: [total(a[::-1]), total(a)]), X)


def test_a_branch_on_an_inexact_value_may_go_either_way_only_near_a_tie():
    def count(x, limit):
        return 1 if math.exp(x) > limit else 0

    assert tilery.check(impostor(count, lambda x, limit: 1), 0.5, math.exp(0.5))
    assert is_reported(impostor(count, lambda x, limit: 1), 0.5, math.exp(0.5) + 1e-13)


def test_a_shape_that_rounding_decides_cannot_be_compared():
    kernel = impostor(lambda a: a[np.exp(a) > np.exp(a[0])], lambda a: a[a >= a[0]])
    with pytest.warns(UserWarning, match="depends on the rounding"):
        assert tilery.check(kernel, X).kind is Kind.UNDECIDED


def test_what_an_inexact_kernel_prints_is_compared():
    def show(x):
        print("it is", math.exp(x))

    near = np.nextafter(math.exp(0.5), 0)
    assert tilery.check(impostor(show, lambda x: print("it is", near)), 0.5)
    assert is_reported(impostor(show, lambda x: print("it is", near + 1e-13)), 0.5)


def newton(a, b):
    x, steps = b.copy(), 0
    while np.abs(np.exp(x) - a).max() > 1e-12:
        x -= 1 - a * np.exp(-x)
        steps += 1
    noise = np.sin(a) ** 2 + np.cos(a) ** 2 - 1
    return x, steps, noise, np.sqrt(noise), noise > 0, np.tan(a) * (1 / np.tan(a))


def test_iterations_and_cancellation_raise_no_false_alarm():
    warm_up()
    assert tilery.check(tilery.njit(newton, cache=False), X, Y).detail == "within rounding"


def fill(out, a):
    for i in range(len(a)):
        if a[i] > 1:
            raise ValueError(f"too large: {i}")
        out[i] = a[i]


def fail(error, out, a):
    out[0] = a[0]
    raise error


@pytest.mark.parametrize(
    ("compiled", "told"),
    [
        (lambda out, a: (out.fill(7), fill(out, a)), r"after ValueError, out\[1\] is 7.0, not 0.0"),
        (partial(fail, ValueError("too large: 2")), "its message has 2 where Python's has 1"),
        (partial(fail, type("ValueError", (ValueError,), {})()), "it raises ValueError"),
    ],
)
def test_an_exception_is_compared_with_all_that_it_leaves(compiled, told):
    with pytest.raises(tilery.MismatchError, match=told):
        tilery.check(impostor(fill, compiled), np.zeros(2), np.array([1.0, 2.0]))


def test_both_runs_have_the_errstate_of_the_caller():
    kernel = impostor(lambda a: 1 / a, lambda a: np.full(2, np.inf))
    assert tilery.check(kernel, np.zeros(2))
    with np.errstate(divide="raise"), pytest.raises(tilery.MismatchError, match="FloatingPoint"):
        tilery.check(kernel, np.zeros(2))


@pytest.mark.parametrize(
    ("actual", "expected", "is_wrong"),
    [
        (np.float64(2), 2.0, False),
        (np.int64(0), 0, False),
        (np.uint8(0), 0, True),
        (0.0, 0, True),
        (np.float64(0.5), np.float32(0.5), True),
    ],
)
def test_a_number_has_the_type_of_python_or_64_bits(actual, expected, is_wrong):
    assert is_reported(impostor(lambda: [expected], lambda: [actual])) == is_wrong


def test_a_signature_converts_in_both_runs():
    assert tilery.check(tilery.njit("float32(int64)", cache=False)(lambda n: n / 3), 7.5)


def test_jit_has_no_limits():
    kernel = tilery.jit(lambda n: n * n, cache=False)
    kernel.__call__ = tilery.njit(kernel.py_func, cache=False)
    assert is_reported(kernel, 2**40)
