"""Computes exponentials and hyperbolic functions: x = n ln 2 + r, and e^x = 2^n e^r."""

from __future__ import annotations

import math

from tilery.mathlib import coefficients
from tilery.mathlib.floats import exact_sum, format_of, mul_add, polynomial
from tilery.mathlib.values import Symbolic, rarely, where

# Up to this |x|, even the last bit of e^x is a normal number, which no GPU flushes.
MODERATE = {32: 69.0, 64: 670.0}
_LN2 = math.log(2)
_SATURATED = 20  # From here on, e^-2x is lost beside 1 in either type.


def exp(x: Symbolic) -> Symbolic:
    ln2_high, ln2_low = coefficients.LN2[x.type.bits]
    form = format_of(x)
    biased = mul_add(x, 1 / _LN2, form.rounder + form.bias)
    n = biased - (form.rounder + form.bias)
    excess = _minus_one(mul_add(n, -ln2_low, mul_add(n, -ln2_high, x)))
    power = (biased.as_bits() << form.fraction_bits).as_float()

    def extreme() -> list[Symbolic]:
        limit, scaled = _limit(x, _LN2), _scale(excess + 1, n + form.rounder)
        return [where(x < -limit, 0, where(x > limit, math.inf, scaled))]

    return rarely(abs(x) > MODERATE[x.type.bits], [mul_add(power, excess, power)], extreme)[0]


def exp_of_sum(x: Symbolic, tail: Symbolic) -> Symbolic:
    """Return e^(x + tail) for a tail of a few ULP. A result that can be exact is so."""
    clamped = _clamp(x, _LN2)
    n, high, low = _reduce(clamped)
    r, r_error = exact_sum(high, low + where(clamped.differs(x), 0, tail))
    head, error = exact_sum(r.like(1), r)
    rest = mul_add(r * r, polynomial(r, coefficients.EXP), mul_add(r_error, head, error))
    return _scale(head + rest, n)


def exp2(x: Symbolic) -> Symbolic:
    x, rounder = _clamp(x, 1), format_of(x).rounder
    n = x + rounder
    return _scale(_near_one((x - (n - rounder)) * _LN2), n)


def expm1(x: Symbolic) -> Symbolic:
    form = format_of(x)
    n, high, low = _reduce(x.at_least(-2 * _SATURATED).at_most((form.bias + 1.4) * _LN2))
    half = power_of_two(n, -1)  # 2^n itself may overflow where the result does not.
    result = mul_add(half, _minus_one(high + low), half - 0.5) * 2
    return where(abs(x) < 2.0**-60, x, result)


def sinh(x: Symbolic) -> Symbolic:
    size = abs(x)
    n, high, low = _reduce(_clamp(size, _LN2))
    excess = _minus_one(high + low)
    t = _scale_excess(excess, n)
    large = _scale(excess + 1, n - 1)
    return where(size > _SATURATED, large, (t + t / (t + 1)) * 0.5).with_sign_of(x)


def cosh(x: Symbolic) -> Symbolic:
    n, high, low = _reduce(_clamp(abs(x), _LN2))
    half = _scale(_near_one(high + low), n - 1)
    return half + 0.25 / half


def tanh(x: Symbolic) -> Symbolic:
    n, high, low = _reduce(abs(x).at_most(_SATURATED) * 2)
    t = _scale_excess(_minus_one(high + low), n)
    return (t / (t + 2)).with_sign_of(x)


def _limit(x: Symbolic, per_doubling: float) -> float:
    """Return the magnitude past which every result is 0 or infinite."""
    form = format_of(x)
    return (form.bias + form.fraction_bits + 8) * per_doubling


def _clamp(x: Symbolic, per_doubling: float) -> Symbolic:
    limit = _limit(x, per_doubling)
    return x.at_least(-limit).at_most(limit)


def _reduce(x: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Return n plus the rounder, and r as an exact part and a small one."""
    rounder = format_of(x).rounder
    ln2_high, ln2_low = coefficients.LN2[x.type.bits]
    shifted = mul_add(x, 1 / _LN2, rounder)
    n = shifted - rounder
    return shifted, mul_add(n, -ln2_high, x), n * -ln2_low


def _near_one(r: Symbolic) -> Symbolic:
    return _minus_one(r) + 1


def _minus_one(r: Symbolic) -> Symbolic:
    return mul_add(r * r, polynomial(r, coefficients.EXP), r)


def power_of_two(n: Symbolic, offset: int = 0) -> Symbolic:
    form = format_of(n)
    return ((n.as_bits() + (form.bias + offset)) << form.fraction_bits).as_float()


def _scale_excess(excess: Symbolic, n: Symbolic) -> Symbolic:
    """Return 2^n (1 + excess) - 1."""
    power = power_of_two(n)
    return mul_add(power, excess, power - 1)


def _scale(x: Symbolic, n: Symbolic) -> Symbolic:
    """Return 2^n x, in two steps, so that the product overflows and underflows as it should."""
    form = format_of(x)
    both = n.as_bits() + 2 * form.bias
    first = both >> 1
    for exponent in first, both - first:
        x = x * (exponent << form.fraction_bits).as_float()
    return x
