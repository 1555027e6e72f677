"""NumPy's complex functions at zeros, infinities, NaN and the ends of the range."""

from itertools import product

import numpy as np
import pytest

from tests.support.oracle import assert_same, compiled

PARTS = [0.0, -0.0, 1.0, -1.0, 2.5, -0.5, np.inf, -np.inf, np.nan]
SPECIAL = np.array([complex(x, y) for x, y in product(PARTS, repeat=2)])
EXTREME = np.array([complex(x, y) for x, y in product([*PARTS, 1e308, 5e-324], repeat=2)])
FUNCTIONS = """reciprocal sign sqrt exp exp2 expm1 log log1p sin cos tan sinh cosh tanh
    arcsin arccos arctan arcsinh arccosh arctanh"""


def assert_alike(function, *args):
    """Each part is of NumPy's kind, and a finite one is near it by the measure of the larger."""
    with np.errstate(all="ignore"):
        own, theirs = (f(*args).view(float).reshape(-1, 2) for f in (compiled(function), function))
        size = np.nan_to_num(abs(theirs), posinf=0).max(axis=1, keepdims=True)
        near = np.isclose(own, theirs, rtol=0, atol=size * 1e-14 + 1e-322, equal_nan=True)
    assert not np.stack(args, axis=1)[~near.all(axis=1)].tolist()


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_special_values(name):
    ufunc = getattr(np, name)

    def apply(z):
        return ufunc(z)

    assert_alike(apply, EXTREME)


def test_special_powers():
    def power(base, exponent):
        return np.power(base, exponent)

    exponents = np.append(SPECIAL, [2, 3, 4, -2])
    assert_alike(power, np.repeat(SPECIAL, len(exponents)), np.tile(exponents, len(SPECIAL)))


def test_quotients_at_the_ends_of_the_range():
    def divide(x, y):
        return x / y

    assert_alike(divide, np.repeat(EXTREME, len(EXTREME)), np.tile(EXTREME, len(EXTREME)))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_large_exponents_magnify_no_difference(dtype):
    def power(base, exponent):
        return base**exponent

    operands = np.random.default_rng(0).normal(0, 10, (2, 400)).view(complex).astype(dtype)
    assert_same(power, *operands, ulps=4)


def test_pythons_own_quotients_and_powers():
    def operate(x, y, divides):
        return x / y if divides else x**y

    ordinary = np.random.default_rng(0).normal(0, 10, (50, 4)).view(complex).tolist()
    for x, y in [*ordinary, *product(EXTREME[::3].tolist(), repeat=2)]:
        for divides in (False, True):
            assert_same(operate, x, y, divides, ulps=4)
