"""Computes powers, cube roots and `hypot`."""

from __future__ import annotations

import math

from tilery.ir.expressions import Const
from tilery.ir.types import FLOAT32, FLOAT64
from tilery.mathlib import coefficients
from tilery.mathlib.exponentials import exp_of_sum, power_of_two
from tilery.mathlib.floats import (
    cancelling_mul_add,
    exact_product,
    format_of,
    is_nearly_whole,
    is_negative,
    mul_add,
    polynomial,
)
from tilery.mathlib.logarithms import is_unusual, long_log, split
from tilery.mathlib.values import Symbolic, from_libm, if_needed, rarely, where

_SATURATING = 2.0**70  # This even exponent takes every base but 1 and -1 to 0 or infinity.
_MAX_PLAIN = 4  # The roundings of this many factors need no compensation.
_MAX_MULTIPLIED = 64
_INVERSE_CUBE_ROOT = dict.fromkeys((32, 64), (1, -1 / 3, 2 / 9, -14 / 81))  # Taylor's series at 1


def pow_(x: Symbolic, y: Symbolic) -> Symbolic:
    if isinstance(y.expr, Const) and (cheap := _constant_power(x, y.expr.value)):
        return cheap
    if isinstance(y.expr, Const):
        return _general_power(x, y)
    is_simple = y.equals(2) | y.equals(1) | y.equals(0.5) | y.equals(0) | y.equals(-1)
    (result,) = if_needed(~is_simple, [x], lambda: [_general_power(x, y)])
    return if_needed(is_simple, [result], lambda: [_simple_power(x, y)])[0]


def _simple_power(x: Symbolic, y: Symbolic) -> Symbolic:
    """Return the power for an exponent of 2, 1, 0.5, 0 or -1, rounded as for a constant one."""
    result = where(y.equals(2), x * x, where(y.equals(0), 1, x))
    (result,) = if_needed(y.equals(0.5), [result], lambda: [_unsigned_at_ends(x).sqrt()])
    return if_needed(y.equals(-1), [result], lambda: [1 / x])[0]


def _unsigned_at_ends(x: Symbolic) -> Symbolic:
    """Return x, but for -inf and -0.0, whose fractional powers are not negative."""
    return where(x.equals(-math.inf), math.inf, x + 0.0)


def _general_power(x: Symbolic, y: Symbolic) -> Symbolic:
    unusual = is_unusual(x) | ~(abs(y) < _SATURATING)
    k, f = split(abs(x), unusual)
    size = _long_power(k, f, y) if x.type.bits == 64 else _short_power(k, f, y)
    # The last bit of a root, or of a power of ten, is relied on. Whole powers are exact already.
    is_whole = y.trunc().equals(y)
    is_delicate = where(is_whole, x.equals(10), is_nearly_whole(size, 2))

    def nearest() -> list[Symbolic]:
        return [from_libm("pow", abs(x), y) if x.code.has_libm else _nearest_power(k, f, y, size)]

    def special() -> list[Symbolic]:
        is_small = size < 2.0 ** (format_of(x).fraction_bits - 10)  # Any large float is whole.
        (result,) = rarely(is_delicate & (is_small | is_whole), [size], nearest)
        return [_special_power(x, y, result)]

    return rarely(unusual | is_delicate, [size], special)[0]


def _nearest_power(k: Symbolic, f: Symbolic, y: Symbolic, size: Symbolic) -> Symbolic:
    """Return a power rounded to nearest, as the C library's nearly always is, from a close one."""
    if size.type.bits < 64:
        return _long_power(*(value.cast(FLOAT64) for value in (k, f, y))).cast(FLOAT32)
    high, low = long_log(k, f)
    product, error = exact_product(y, high)
    unusual = is_unusual(size)
    reached, reached_error = long_log(*split(size, unusual))
    shortfall = (product - reached) + (mul_add(y, low, error) - reached_error)
    return where(unusual, size, mul_add(size, shortfall, size))


def _long_power(k: Symbolic, f: Symbolic, y: Symbolic) -> Symbolic:
    high, low = long_log(k, f)
    product, error = exact_product(y, high)
    return exp_of_sum(product, mul_add(y, low, error))


def _short_power(k: Symbolic, f: Symbolic, y: Symbolic) -> Symbolic:
    """Return a float32 power, computed in float64, where short polynomials are enough."""
    k, f, y = (value.cast(FLOAT64) for value in (k, f, y))
    s = f / (f + 2)
    doublings = y * mul_add(s, polynomial(s * s, coefficients.SHORT_LOG2), k)
    doublings, rounder = doublings.at_least(-200).at_most(200), format_of(y).rounder
    n = doublings + rounder
    rest = polynomial(doublings - (n - rounder), coefficients.SHORT_EXP2)
    return (rest * power_of_two(n)).cast(FLOAT32)


def _special_power(x: Symbolic, y: Symbolic, size: Symbolic) -> Symbolic:
    """Apply C's rules for special values, given |x|^y where both are finite and x is not 0."""
    base, half = abs(x), y * 0.5
    extreme = base.equals(0) | base.equals(math.inf) | (abs(y) >= _SATURATING)
    limit = where((base > 1) ^ (y > 0), 0, x.like(math.inf))
    size = where(base.equals(1), 1, where(extreme, limit, size))
    whole = y.trunc().equals(y)
    result = where(is_negative(x) & whole & half.trunc().differs(half), -size, size)
    undefined = x.differs(x) | y.differs(y) | ((x < 0) & (x > -math.inf) & ~whole)
    return where(y.equals(0) | x.equals(1), 1, where(undefined, math.nan, result))


def _constant_power(x: Symbolic, exponent: float) -> Symbolic | None:
    """Return a cheaper power, or None. No step overflows or underflows unless the result does."""
    if exponent == 0:
        return x.like(1)
    if exponent in (0.5, 1.5, 2.5, -0.5, -1.5):
        x = _unsigned_at_ends(x)
        result = x.sqrt() if exponent > 0 else 1 / x.sqrt()
        for _ in range(int(abs(exponent))):
            result = result * x if exponent > 0 else result / x
        return result
    if not (abs(exponent) <= _MAX_MULTIPLIED and exponent == int(exponent)):
        return None
    count = int(exponent)
    if 0 < count <= _MAX_PLAIN:
        return _multiply_out(x, count)
    if count in (-1, -2):
        return 1 / x if count == -1 else 1 / x / x
    if x.type.bits == 32:
        wide = x.cast(FLOAT64)
        return _multiply_out(wide if count > 0 else 1 / wide, abs(count)).cast(FLOAT32)
    return _compensated_power(x, count) if x.code.has_fma else None


def _multiply_out(x: Symbolic, count: int) -> Symbolic:
    result = x
    for digit in f"{count:b}"[1:]:
        result = result * result * x if digit == "1" else result * result
    return result


def _compensated_power(x: Symbolic, count: int) -> Symbolic:
    """Square and multiply, and carry the rounding errors along."""
    Pair = tuple[Symbolic, Symbolic | None]

    def times(a: Pair, b: Pair) -> Pair:
        product, error = exact_product(a[0], b[0])
        for factor, factor_error in (a[0], b[1]), (b[0], a[1]):
            error = mul_add(factor, factor_error, error) if factor_error else error
        return product, error

    base: Pair = x, None
    if count < 0:
        inverse = 1 / x
        base = inverse, mul_add(inverse, -x, 1) * inverse
    power = base
    for digit in f"{abs(count):b}"[1:]:
        power = times(times(power, power), base) if digit == "1" else times(power, power)
    rough, error = power
    assert error
    return where((abs(rough) < math.inf) & rough.differs(0), rough + error, rough)


def cbrt(x: Symbolic) -> Symbolic:
    """Return the cube root, by Newton's method for its inverse, which needs no division."""
    size, form = abs(x), format_of(x)
    unusual = is_unusual(size)
    k, f = split(size, unusual)
    third = mul_add(k, 1 / 3, form.rounder)
    rest = mul_add(third - form.rounder, -3, k)  # This is -1, 0 or 1.

    def scaled(value: Symbolic, factor: float) -> Symbolic:
        return value * where(rest > 0, factor, where(rest < 0, 1 / factor, x.like(1)))

    cube = scaled(f + 1, 2)
    inverse = scaled(polynomial(f, _INVERSE_CUBE_ROOT), 2 ** (-1 / 3))
    for _ in range(1 if x.type.bits == 32 else 2):
        error = mul_add(inverse * inverse, -(inverse * cube), 1)
        inverse = mul_add(inverse * (1 / 3), error, inverse)
    slope = inverse * inverse
    root = cube * slope
    square, square_error = exact_product(root, root)
    excess = mul_add(square_error, root, cancelling_mul_add(square, root, -cube))
    root = mul_add(excess, slope * (-1 / 3), root) * power_of_two(third)
    return where((size > 0) & (size < math.inf), root.with_sign_of(x), x)


def hypot(x: Symbolic, y: Symbolic) -> Symbolic:
    form = format_of(x)
    squares = mul_add(x, x, y * y)
    root, is_normal = squares.sqrt(), squares > form.least_normal * 2.0**form.fraction_bits

    def special() -> list[Symbolic]:
        step = 2.0 ** (form.bias * 3 // 4)
        factor = where(squares > 1, 1 / step, x.like(step))
        a, b = x * factor, y * factor
        infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)
        scaled = where(infinite, math.inf, mul_add(a, a, b * b).sqrt() / factor)
        return [where(is_normal & (squares < math.inf), _refined_root(root, x, y), scaled)]

    # Up to this size, the squares of whole numbers and their sum are exact.
    is_usual = is_normal & (squares < 2.0 ** (form.fraction_bits + 1))
    return rarely(~is_usual, [root], special)[0]


def _refined_root(root: Symbolic, x: Symbolic, y: Symbolic) -> Symbolic:
    """Return `hypot(x, y)` after a step of Newton's method, which mends a root that is exact."""
    sides = abs(x).at_least(abs(y)), abs(x).at_most(abs(y)), root
    (long, long_error), (short, short_error), (square, error) = (exact_product(z, z) for z in sides)
    return root + ((long - square + short) + (long_error + short_error - error)) / (root + root)
