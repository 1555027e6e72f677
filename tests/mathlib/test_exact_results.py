"""Where Python's result is a whole number, or decides what `int()` gives, it is Tilery's too."""

import math

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled

POWERS, BASES, EXPONENTS = np.array(
    [(b**k, b, k) for b in range(2, 200) for k in range(1, 53) if b**k < 2**53], float
).T
RANDOM = np.random.default_rng(0).uniform(0, 170, 500)


def for_floats(*expressions):
    """Return a function that tabulates expressions of the Python floats x and y."""
    stores = "; ".join(f"out[{k}, i] = {text}" for k, text in enumerate(expressions))
    return define(f"""
        def f(xs, ys):
            out = np.empty(({len(expressions)}, len(xs)))
            for i in range(len(xs)):
                x, y = float(xs[i]), float(ys[i])
                {stores}
            return out
    """)


def test_whole_results_can_be_truncated():
    def f(x, base, n):
        return int(math.log(x, base)), int(math.gamma(n)), math.log10(10**400)

    assert assert_same(f, 25, 5, 13) == (2, 479001600, 400)


@pytest.mark.parametrize("cpu", [None, "sse2"])
def test_logarithms_of_powers(cpu):
    f = for_floats("math.log(x, y)", "math.log(1 / x) / math.log(y)")
    assert_same(f, POWERS.copy(), BASES.copy(), cpu=cpu)


@pytest.mark.parametrize("cpu", [None, "sse2"])
def test_angles_of_whole_degrees(cpu):
    angles = [math.radians(degrees) for degrees in range(-180, 181)]
    points = [(math.cos(angle), math.sin(angle)) for angle in angles]
    points += [(0.5, 0.75**0.5), (-(0.75**0.5), -0.5), (0.5**0.5, 1 / 2**0.5)]
    points += [(x, y) for x in (-1.0, 1.0) for y in (-1.0, -0.0, 0.0, 1.0)]
    calls = "acos(x)", "asin(y)", "atan(y / x)", "atan2(y, x)"
    f = for_floats(*(f"np.floor(math.degrees(math.{call}))" for call in calls))
    assert_same(f, *np.array(points).T.copy(), cpu=cpu)


def test_quotients_of_logarithms_to_other_bases():
    f = for_floats("math.log2(x) / math.log2(y)", "math.log10(x) / math.log10(y)")
    assert_same(f, POWERS.copy(), BASES.copy())


def test_roots_of_powers_and_powers_of_ten():
    assert_same(for_floats("x ** (1 / y)", "10.0 ** (-5 * y)"), POWERS.copy(), EXPONENTS.copy())
    cubes = np.arange(500.0) ** 3
    assert_same(for_floats("x ** (1 / 3)", "math.cbrt(x)"), cubes, cubes)


def test_gamma_has_pythons_bits():
    special = [math.inf, math.nan, 1e-30, -1e-30, 171.6, -171.5, -180.3, -200.5, -1e10 - 0.5, -0.75]
    x = np.concatenate([np.arange(1.0, 172), RANDOM, -RANDOM, RANDOM / 50, special])
    f = for_floats("math.gamma(x)", "math.lgamma(x)")
    assert_same(f, x, x)
    for bad in 0.0, -3.0, 172.0, 1e300:
        assert isinstance(assert_same(f, np.array([bad]), x), Exception)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_simple_exponents_at_run_time(dtype):
    def f(a, p):
        return a**p

    a = np.array([*RANDOM, 0, -0.0, -3, np.inf, -np.inf, np.nan], dtype)
    for p in 2.0, 1.0, 0.5, -1.0, 0.0:
        assert_same(f, a, p)


def test_a_square_at_run_time_is_a_product():
    f = for_floats("x ** y - x * x")
    assert not compiled(f)(RANDOM - 80, np.full(500, 2.0)).any()


def test_complex_roots_that_are_exact():
    def f(z, p):
        return z ** (p / 4)

    assert_same(f, np.array([complex(a, b) ** 2 for a in range(1, 7) for b in range(-6, 7)]), 2)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float64, 26), (np.float32, 11)])
def test_hypotenuses_that_are_whole(dtype, bits):
    def f(x, y):
        return np.hypot(x, y)

    u, v = np.random.default_rng(1).integers(1, 2**bits, (2, 2000))
    assert_same(f, (u * u - v * v).astype(dtype), (2 * u * v).astype(dtype))


def test_norms_of_three_sides():
    f = for_floats("math.hypot(x, y, x * y)", "math.dist((x, 0, x * y), (0, y, 0))")
    x = np.array([*range(1, 9000, 7), 1e-320, 1e100, np.inf, np.nan, np.inf])
    assert_same(f, x, np.append(x[:-1] + 1, np.nan))
