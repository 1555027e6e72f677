"""Divides integers by a divisor that is used many times, with a multiplication for each.

Each function prepares a divisor, and returns the recipe for `//` or `%` by it. The results are
those of the IR's operators: the quotient is rounded down, and division by 0 gives 0.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.ir.expressions import Binary, Broadcast, Op
from tilery.ir.types import FLOAT32, FLOAT64, INT64, UINT64
from tilery.mathlib.values import Symbolic, if_needed, rarely, where

Division = Callable[[Op, Symbolic, Symbolic], Symbolic]  # It takes the operator and its operands.
_LOW_HALF = (1 << 32) - 1


def by_reciprocal(divisor: Symbolic) -> Division:
    """Prepare to divide vectors of at most 32 bits, in floats.

    Half a unit more of the dividend keeps the quotient further from a whole number than any
    rounding error. Adding a large constant then rounds it, and leaves it in the low bits.
    """
    type_, digits = (FLOAT64, 52) if divisor.type.bits > 16 else (FLOAT32, 23)
    number, is_zero = divisor.cast(type_), divisor.equals(0)
    inverse = where(is_zero, 0, 1 / number)
    offset = where(is_zero, 0, abs(inverse) * 0.5 - 0.5)
    kept_bits = where(is_zero, 0, ~divisor.like(0))

    def divide(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
        unrounded = a.cast(type_) * _beside(a, inverse) + _beside(a, offset)
        quotient = (unrounded + 1.5 * (1 << digits)).as_bits().cast(a.type)
        return quotient if op is Op.FLOORDIV else (a - quotient * b) & _beside(a, kept_bits)

    return divide


def by_multiplier(divisor: Symbolic, *, for_vectors: bool) -> Division:
    """Prepare to divide scalars, or vectors of 64 bits, by Barrett's reduction.

    The high half of `n * ((2**64 - 1) // d)` is `n // d` or one less. A signed dividend is first
    made positive by a multiple of the divisor, and the few that stay negative take the instruction.
    So do negative divisors of scalars, which would lengthen the usual path.
    """
    is_signed = divisor.type.scalar != UINT64
    wide = divisor.cast(INT64 if is_signed else UINT64)
    sign = wide >> 63 if is_signed and for_vectors else None
    size = (wide if sign is None else abs(wide)).cast(UINT64)
    multiplier = size.like(UINT64.limits[1]) // size
    is_unusual = wide <= 0 if sign is None else wide.equals(0)
    bias = (multiplier >> 1) * size
    least = where(is_unusual, INT64.limits[1], -bias.cast(INT64))
    is_no_power = (wide <= 0) | (wide & (wide - 1)).differs(0)
    shift, low_bits, multiples = 63 - wide.leading_zeros(), wide - 1, multiplier >> 1
    start = bias if sign is None else bias - sign.cast(UINT64)

    def by_product(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
        def lanes(x: Symbolic) -> Symbolic:
            return _beside(a, x)

        n = a if sign is None else a ^ lanes(sign)
        positive = n.cast(UINT64)
        if is_signed:
            positive += lanes(start)
        quotient = _high_product(positive, lanes(multiplier))
        rest = positive - quotient * lanes(size)
        if op is Op.FLOORDIV:
            quotient += (rest >= lanes(size)).cast(UINT64)
            usual = (quotient - lanes(multiples) if is_signed else quotient).cast(a.type)
        else:
            usual = rest.at_most(rest - lanes(size)).cast(a.type)
            usual = usual if sign is None else (usual ^ lanes(sign)) - lanes(sign)
        is_rare = n <= lanes(least) if is_signed else lanes(is_unusual)
        return rarely(is_rare, [usual], lambda: [a.code.let(Binary(op, a.expr, b.expr))])[0]

    def divide(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
        x, y = a.cast(wide.type), b.cast(wide.type)
        by_bits = x >> _beside(x, shift) if op is Op.FLOORDIV else x & _beside(x, low_bits)
        is_needed = a.code.let(is_no_power.expr)
        return if_needed(is_needed, [by_bits], lambda: [by_product(op, x, y)])[0].cast(a.type)

    return divide


def _beside(vector: Symbolic, scalar: Symbolic) -> Symbolic:
    """Return a prepared value with the vector's lanes, for use in the vector's code."""
    lanes = vector.type.lanes
    return vector.code.let(Broadcast(scalar.expr, lanes) if lanes > 1 else scalar.expr)


def _high_product(x: Symbolic, y: Symbolic) -> Symbolic:
    if x.type.lanes == 1:
        return x.high_product(y)
    # Vectors multiply only halves.
    x_low, x_high, y_low, y_high = x & _LOW_HALF, x >> 32, y & _LOW_HALF, y >> 32
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & _LOW_HALF)
    return x_high * y_high + (first >> 32) + (second >> 32)
