"""Operators and functions on every mix of types, at the values where they go wrong."""

import cmath
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilery
from tests.frontend.sources import define, switch
from tests.support.oracle import assert_equal, assert_same, compiled

INTS = [0, 1, -1, 2, 3, -7, 63, 64, 127, 255, -128, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**63]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 0.1, 300.5, 1e300, 5e-324, 2.0**53, 2.0**63]
FLOATS += [math.inf, -math.inf, math.nan]
OPERATORS = "+ - * / // % << >> & | ^ < <= == != > >= and or".split()  # noqa: SIM905


def values(cls):
    if cls in (bool, np.bool_):
        return st.booleans().map(cls)
    if issubclass(cls, int | np.integer):
        limits = np.iinfo(cls)
        edges = [n for n in INTS if limits.min <= n <= limits.max]
        return (st.sampled_from(edges) | st.integers(limits.min, limits.max)).map(cls)
    if issubclass(cls, complex | np.complexfloating):
        part = st.sampled_from([0.0, -0.0, 1.0, -2.5]) | st.floats(0.01, 9)
        return st.builds(complex, part, part).map(cls)
    return (st.sampled_from(FLOATS) | st.floats()).map(cls)


def outcome(function, *args):
    with warnings.catch_warnings(action="ignore"):
        try:
            result = function(*args)
        except (ArithmeticError, TypeError, ValueError) as error:
            return TypeError if isinstance(error, TypeError) else type(error)
    return OverflowError if type(result) is int and not -(2**63) <= result < 2**63 else result


def check(expressions, *classes, ulps=0, examples=30):
    f = switch(", ".join("xy"[: len(classes)]), expressions)

    @settings(max_examples=examples)
    @given(st.tuples(*map(values, classes)))
    def agrees(args):
        for which, expression in enumerate(expressions):
            if "<<" in expression and classes[-1] is int and args[-1] > 999:
                continue  # CPython would fill the memory
            expected, actual = outcome(f, which, *args), outcome(compiled(f), which, *args)
            if not any(join in expression for join in ("min", "max", " and ", " or ")):
                assert type(actual) is type(expected), expression
            assert_equal(actual, expected, ulps=ulps, what=expression)

    with np.errstate(over="ignore"):
        agrees()


@pytest.mark.parametrize(
    "classes",
    [
        (int, int),
        (bool, bool),
        (float, float),
        (int, float),
        (np.uint8, int),
        (np.int8, np.uint8),
        (np.int64, np.uint64),
        (float, np.float32),
        (np.float32, np.int64),
        (np.bool_, int),
    ],
)
def test_binary_operators(classes):
    check([*(f"x {op} y" for op in OPERATORS), "min(x, y)", "max(x, y)"], *classes)


@pytest.mark.parametrize(
    "classes", [(complex, complex), (complex, np.float64), (int, complex), (np.complex64, float)]
)
def test_complex_operators(classes):
    check([f"x {op} y" for op in ("+", "-", "==", "!=", "<", "%")], *classes)
    check(["x * y", "x / y", "abs(x)", "x ** 3"], classes[0], np.int8, ulps=4)


@pytest.mark.parametrize("cls", [bool, int, float, np.int16, np.uint64, np.float32])
def test_unary_operators_and_conversions(cls):
    casts = ("int", "float", "bool", "complex", "abs", "round", "np.float32", "math.floor")
    others = ["-x", "~x", "not x", "x < 2**64", "x == 0.5", "x.imag", "x ** 2", "round(x, 2)"]
    check([*(f"{cast}(x)" for cast in casts), *others], cls)


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "f4", "?"])
def test_stores_convert_and_check_as_numpy_does(dtype):
    def f(a, which):
        a[0] = (300, -1.5, math.nan, np.int64(300), np.float64(3.9), True, 1j)[which]

    for which in range(7):
        assert_same(f, np.zeros(1, dtype), which)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_at_and_past_the_top_of_uint64_convert_as_in_numpy(dtype):
    def f(out, x):
        for i in range(len(x)):
            out[i] = x[i]

    x = np.tile(np.array([5.5, 2**62, 2**63, 1.5 * 2**63, 2**64, 1e30, np.inf], dtype), 5)
    assert_same(f, np.zeros(len(x), np.uint64), x)


def test_math():
    names = "sqrt exp log log10 log1p sin acos cosh tanh acosh atanh erf ceil isnan modf frexp"
    check([f"math.{name}(x)" for name in names.split()], float, ulps=4, examples=60)
    binary = ("pow", "atan2", "fmod", "copysign", "isclose")
    check([f"math.{name}(x, y)" for name in binary], float, float, ulps=4, examples=60)
    check(["math.isqrt(y)", "math.comb(y % 70, x % 70)", "pow(x, y % 99, y)"], int, np.int8)
    check(["math.isqrt(x)", "math.gcd(x >> 1, y)", "pow(x, y % 99 - 2, y | 1)"], int, int)


def test_gcd_of_any_signs_and_sizes():
    def f(xs):
        return [math.gcd(x, y) for x in xs for y in xs[1:]], math.gcd(xs[0], 48, xs[5])

    assert_same(f, np.array([-(2**63), 1, -1, 6, -48, 2**40 * 15, 2**63 - 1, 7 * 73, 3 << 61]))
    assert_same(lambda x, y: (math.gcd(x, y), math.gcd(y, x), math.gcd(x, x)), 0, -12)


def test_numpy_ufuncs():
    names = "sign rint signbit radians".split()  # noqa: SIM905
    binary = "fmin minimum heaviside divmod fmod logical_xor".split()  # noqa: SIM905
    calls = [f"np.{name}(x)" for name in names] + [f"np.{name}(x, y + 0.25)" for name in binary]
    check(calls, np.float64, np.float32)
    check(["np.gcd(x, y)", "np.fmod(x, y)", "np.power(x, y)", "np.sign(x)"], np.int32, np.int8)


@pytest.mark.parametrize("name", ["sqrt", "exp", "log", "sin", "tanh", "acos", "asinh", "atan"])
def test_cmath(name):
    def f(function, z):
        return function(z)

    for z in (0j, 1j, complex(-4, 0.0), complex(-4, -0.0), 0.3 - 2j, 800 + 1j, 1e200j):
        assert_same(f, getattr(cmath, name), z, ulps=4)


def test_powers_whose_type_depends_on_their_values():
    f = compiled(lambda x, y: x**y)
    assert (f(-3, 39), f(-8.0, 2.0)) == ((-3) ** 39, 64.0)
    for args in [(2, -1), (-8.0, 0.5)]:
        with pytest.raises(tilery.UnsupportedValueError):
            f(*args)
    for args, error in [((0.0, -1.0), ZeroDivisionError), ((1e300, 2.0), OverflowError)]:
        with pytest.raises(error):
            f(*args)
    with pytest.raises(OverflowError, match=r"np\.uint64"):
        f(2, 63)


@pytest.mark.parametrize("convert", [int, math.floor, math.ceil, round])
def test_a_conversion_that_outgrows_an_int_says_so(convert):
    f = compiled(lambda x: convert(x))
    assert f(-(2.0**63)) == -(2**63)
    for x in (2.0**63, -1e30, np.uint64(2**63)):
        with pytest.raises(OverflowError, match="has 64 bits"):
            f(x)


@given(st.integers(2**53, 2**54), st.integers(1, 511), st.integers(-1, 1))
def test_the_quotient_of_large_ints_is_rounded_once(near_a_tie, divisor, offset):
    x = near_a_tie * divisor + offset
    assert compiled(divide)(-x, divisor) == float(Fraction(-x, divisor))
    assert compiled(divide)(divisor, x) == float(Fraction(divisor, x))


def divide(x, y):
    return x / y


def test_numpys_error_model():
    def f(x, n):
        return 1 / x, x**-1, math.log(x), math.sqrt(x - 1), math.exp(x + 1e3), 1 // n, 1 / n, 1 / 0

    expected = (math.inf, math.inf, -math.inf, math.nan, math.inf, 0, math.inf, math.inf)
    assert_equal(tilery.njit(error_model="numpy")(f)(0.0, 0), expected)
    assert isinstance(assert_same(f, 0.0, 0), ZeroDivisionError)


@pytest.mark.parametrize("update", ["s += a[k]", "s = s + a[k]"])
def test_an_accumulator_that_stays_narrow_gets_a_warning(update):
    text = f"def f(a):\n s = START\n for k in range(len(a)):\n  {update}\n return s"
    a = np.full(3, 100, np.uint8)
    with pytest.warns(UserWarning, match="'s' starts as an int, but becomes uint8") as caught:
        assert assert_same(define(text.replace("START", "0")), a) == 44
    assert [warning.lineno for warning in caught] == [4]
    with warnings.catch_warnings(action="error"):
        assert assert_same(define(text.replace("START", "np.int64(0)")), a) == 300


@given(st.lists(st.floats() | st.sampled_from([1.0, 1e16, -1e16, 1e-16, 2.0**-53]), max_size=8))
def test_fsum(terms):
    assert_same(exact_sum, np.array(terms, float))


def exact_sum(a):
    return math.fsum(a)
