"""Provides the two float formats, polynomials, and sums and products with their errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilery.ir.expressions import Math
from tilery.mathlib.values import Symbolic

Table = Mapping[int, Sequence[float]]  # Its keys are the widths of the float types.


@dataclass(frozen=True)
class Format:
    fraction_bits: int
    bias: int

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Return a number that, added to a smaller one, leaves it rounded in the low bits."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {32: Format(23, 127), 64: Format(52, 1023)}


def format_of(x: Symbolic) -> Format:
    return _FORMATS[x.type.bits]


def is_negative(x: Symbolic) -> Symbolic:
    """Return whether the sign bit is set, as it is in -0.0."""
    return x.like(1).with_sign_of(x) < 0


def is_nearly_whole(size: Symbolic, least: float) -> Symbolic:
    """Return whether a number is within some ULP of a whole number that is `least` or more."""
    ulps = 2.0 ** (5 - format_of(size).fraction_bits)
    return abs(size - size.rint()) < mul_add(size, ulps, (0.5 - least) * ulps)


def mul_add(a: Symbolic, b: Symbolic | float, c: Symbolic | float) -> Symbolic:
    """Return a * b + c, where it does no harm if the product is rounded."""
    if not a.code.has_fma:
        return a * b + c
    return a.code.let(Math("fma", (a.expr, a.like(b).expr, a.like(c).expr)))


def cancelling_mul_add(a: Symbolic, b: Symbolic | float, c: Symbolic | float) -> Symbolic:
    """Return a * b + c, where the low half of the product counts."""
    if a.code.has_fma:
        return mul_add(a, b, c)
    product, error = exact_product(a, b)
    return (product + c) + error


def exact_product(a: Symbolic, b: Symbolic | float) -> tuple[Symbolic, Symbolic]:
    """Return the rounded product and its rounding error."""
    product = a * b
    if a.code.has_fma:
        return product, mul_add(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(a.like(b))
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return Veltkamp's split of x, into parts whose products are exact."""
    scaled = x * (2.0 ** (format_of(x).fraction_bits // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def exact_sum(larger: Symbolic, smaller: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return the rounded sum and its rounding error. `larger` may also be 0."""
    total = larger + smaller
    return total, (larger - total) + smaller


def polynomial(x: Symbolic, table: Table) -> Symbolic:
    """Return the value of a polynomial, whose coefficients rise from the constant term.

    Estrin's scheme keeps the chain of operations short. The constant term is added last, so that
    only one rounding is of the result's size.
    """
    constant, *terms = map(x.like, table[x.type.bits])
    power = x
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [mul_add(power, high, low) for low, high in pairs] + terms[len(terms) & ~1 :]
        power = power * power if len(terms) > 1 else power
    return mul_add(x, terms[0], constant)
