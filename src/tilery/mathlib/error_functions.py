"""Computes `erf` and `erfc`."""

from __future__ import annotations

from tilery.mathlib import coefficients
from tilery.mathlib.exponentials import exp, exp_of_sum
from tilery.mathlib.floats import exact_product, mul_add, polynomial
from tilery.mathlib.values import Symbolic, where


def erf(x: Symbolic) -> Symbolic:
    size = abs(x)
    beyond_one = size.at_most(coefficients.ERF_SATURATES[x.type.bits]) - 1
    large = 1 - exp(polynomial(beyond_one, coefficients.LOG_ERFC))
    return where(size < 1, _erf_below_one(size), large).with_sign_of(x)


def erfc(x: Symbolic) -> Symbolic:
    """Return erfc x. (1 + 2x) e^(x^2) erfc x stays near 1, and is smooth in (x - 2) / (x + 2)."""
    size = abs(x).at_most(coefficients.ERFC_VANISHES[x.type.bits])
    bell = exp_of_sum(*exact_product(size, -size))
    excess = polynomial((size - 2) / (size + 2), coefficients.SCALED_ERFC)
    tail = mul_add(bell, excess, bell) / mul_add(size, 2, 1)
    return where(size < 0.5, 1 - _erf_below_one(x), where(x < 0, 2 - tail, tail))


def _erf_below_one(x: Symbolic) -> Symbolic:
    return mul_add(x, polynomial(x * x, coefficients.ERF), x)
