"""Computes logarithms and inverse hyperbolic functions.

With x = 2^k (1 + f) and s = f / (2 + f), ln x = k ln 2 + 2 atanh s.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tilery.mathlib import coefficients
from tilery.mathlib.floats import (
    cancelling_mul_add,
    exact_product,
    exact_sum,
    format_of,
    is_nearly_whole,
    mul_add,
    polynomial,
)
from tilery.mathlib.values import Symbolic, from_libm, rarely, where

_HUGE = 2.0**56  # In either type, 1 is lost beside it and its square is finite.


def log(x: Symbolic) -> Symbolic:
    return _logarithm(x, lambda k, f: _add_doublings(k, _log_near_one(f)))


def log2(x: Symbolic) -> Symbolic:
    return _logarithm(x, lambda k, f: mul_add(_log_near_one(f), 1 / math.log(2), k))


def log10(x: Symbolic) -> Symbolic:
    high, low = coefficients.LOG10_OF_2[x.type.bits]
    per_e = math.log10(math.e)
    return _logarithm(x, lambda k, f: mul_add(k, high, mul_add(_log_near_one(f), per_e, k * low)))


def log_ratio(name: str, rough: Symbolic, x: Symbolic, base: Symbolic) -> Symbolic:
    """Return `log(x) / log(base)`, given roughly. Near a whole number, it has Python's bits.

    Those decide `int(math.log(125, 5))`. The name is that of the logarithm: "log" or another.
    """

    def nearest_log(y: Symbolic) -> Symbolic:
        return from_libm(name, y) if y.code.has_libm else long_log(*split(y, is_unusual(y)))[0]

    if name != "log" and not x.code.has_libm:
        return rough
    is_close = is_nearly_whole(abs(rough), 1)
    return rarely(is_close, [rough], lambda: [nearest_log(x) / nearest_log(base)])[0]


def log1p(x: Symbolic) -> Symbolic:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    result = _logarithm(rounded, lambda k, f: _add_doublings(k, _log_near_one(f) + lost))
    return result.with_sign_of(x)


def asinh(x: Symbolic) -> Symbolic:
    size = abs(x)
    square = size * size
    return _log1p_or_doubled(size + square / (1 + (square + 1).sqrt()), size).with_sign_of(x)


def acosh(x: Symbolic) -> Symbolic:
    t = x - 1
    return where(x < 1, math.nan, _log1p_or_doubled(t + mul_add(t, t, t + t).sqrt(), x))


def atanh(x: Symbolic) -> Symbolic:
    size = abs(x)
    ratio = where(size > 1, math.nan, (size + size) / (1 - size))
    return (log1p(ratio) * 0.5).with_sign_of(x)


def is_unusual(x: Symbolic) -> Symbolic:
    """Return whether x is anything but a positive, normal and finite number."""
    return ~((x >= format_of(x).least_normal) & (x < math.inf))


def split(x: Symbolic, unusual: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return k and f of a positive and finite x, with 1 + f between the roots of 1/2 and 2."""
    form = format_of(x)
    digits, zero = form.fraction_bits, form.rounder + form.bias
    x, origin = rarely(unusual, (x, x.like(zero)), lambda: _normalise(x, zero))
    root_half = x.like(math.sqrt(0.5)).as_bits()
    bits = x.as_bits() + (x.like(1).as_bits() - root_half)
    k = ((bits >> digits) | x.like(form.rounder).as_bits()).as_float() - origin
    return k, ((bits & ((1 << digits) - 1)) + root_half).as_float() - 1


def _normalise(x: Symbolic, zero: float) -> tuple[Symbolic, Symbolic]:
    form = format_of(x)
    subnormal, digits = x < form.least_normal, form.fraction_bits
    return where(subnormal, x * 2.0**digits, x), where(subnormal, zero + digits, x.like(zero))


def long_log(k: Symbolic, f: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return the logarithm to some 65 bits, as the sum of two float64 values."""
    divisor, divisor_error = exact_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    minus_s = -s
    s_error = mul_add(minus_s, divisor_error, cancelling_mul_add(minus_s, divisor, f)) * inverse

    # 2 atanh s = 2 s + s^3 (2/3 + s^2 P(s^2))
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    cube_error = mul_add(square_error, s, cube_error)
    two_thirds, two_thirds_error = coefficients.TWO_THIRDS[64]
    rest = mul_add(square, polynomial(square, coefficients.LONG_LOG), two_thirds_error)
    factor, factor_error = exact_sum(s.like(two_thirds), rest)
    term, term_error = exact_product(cube, factor)
    term_error = mul_add(cube, factor_error, mul_add(cube_error, factor, term_error))
    slope = mul_add(mul_add(square, square, square), 2, 2)

    ln2_high, ln2_low = coefficients.LN2[64]
    head, first_error = exact_sum(k * ln2_high, s + s)
    head, second_error = exact_sum(head, term)
    small = mul_add(k, ln2_low, mul_add(s_error, slope, term_error))
    return exact_sum(head, (first_error + second_error) + small)


def _logarithm(x: Symbolic, combine: Callable[[Symbolic, Symbolic], Symbolic]) -> Symbolic:
    unusual = is_unusual(x)
    result = combine(*split(x, unusual))

    def special() -> list[Symbolic]:
        beyond = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
        return [where((x > 0) & (x < math.inf), result, beyond)]

    return rarely(unusual, [result], special)[0]


def _log_near_one(f: Symbolic) -> Symbolic:
    """Return ln(1 + f). Since 2 s = f - s f, the leading term can be f, which is exact."""
    s = f / (f + 2)
    square = s * s
    return mul_add(s, mul_add(square, polynomial(square, coefficients.LOG), -f), f)


def _add_doublings(k: Symbolic, rest: Symbolic) -> Symbolic:
    high, low = coefficients.LN2[k.type.bits]
    return mul_add(k, high, mul_add(k, low, rest))


def _log1p_or_doubled(excess: Symbolic, x: Symbolic) -> Symbolic:
    """Return ln(1 + excess), which for a huge x is ln 2x."""
    huge = x > _HUGE
    result = log1p(where(huge, x, excess))
    return where(huge, result + math.log(2), result)
