"""What the algorithms share: the two formats, polynomials, and sums and products with errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilery.ir.expressions import Math
from tilery.mathlib.values import Value

Table = Mapping[int, Sequence[float]]  # by the float type's width


@dataclass(frozen=True)
class Format:
    fraction_bits: int
    bias: int

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding it rounds a smaller number to an integer, which is then in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {32: Format(23, 127), 64: Format(52, 1023)}


def format_of(x: Value) -> Format:
    return _FORMATS[x.type.bits]


def is_negative(x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0.0."""
    return x.like(1).with_sign_of(x) < 0


def mul_add(a: Value, b: Value | float, c: Value | float) -> Value:
    """a * b + c, where it does no harm if the product is rounded."""
    if not a.code.has_fma:
        return a * b + c
    return a.code.let(Math("fma", (a.expr, a.like(b).expr, a.like(c).expr)))


def cancelling_mul_add(a: Value, b: Value | float, c: Value | float) -> Value:
    """a * b + c, where the low half of the product counts."""
    if a.code.has_fma:
        return mul_add(a, b, c)
    product, error = exact_product(a, b)
    return (product + c) + error


def exact_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    """The rounded product, and what it lacks."""
    product = a * b
    if a.code.has_fma:
        return product, mul_add(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(a.like(b))
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split, into parts whose products are exact."""
    scaled = x * (2.0 ** (format_of(x).fraction_bits // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and what it lacks. `larger` may also be 0."""
    total = larger + smaller
    return total, (larger - total) + smaller


def polynomial(x: Value, table: Table) -> Value:
    """Coefficients rise from the constant term.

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
