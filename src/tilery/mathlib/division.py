"""Divides integers by a divisor that is used many times, with a multiplication for each.

Each function prepares a divisor, and returns the recipe for `//` or `%` by it. The results are
those of the IR's operators: the quotient is rounded down, and division by 0 gives 0.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.ir.expressions import Binary, Broadcast, Op
from tilery.ir.types import INT64, UINT16, UINT64, Type
from tilery.mathlib.values import Symbolic, if_needed, rarely, where

Division = Callable[[Op, Symbolic, Symbolic], Symbolic]  # It takes the operator and its operands.
_LOW_HALF = (1 << 32) - 1


def by_narrow_multiplier(divisor: Symbolic) -> Division:
    """Prepare to divide vectors of at most 32 bits, by the method of Granlund and Montgomery.

    A negative quotient of `n // d` is `~(~n // d)`, so only unsigned numbers are divided.
    """
    bits, is_signed = divisor.type.bits, divisor.type.kind == "int"
    unsigned = Type("uint", bits)
    size, sign = abs(divisor).cast(unsigned).cast(UINT64), divisor >> (bits - 1)
    log = 64 - (size - 1).leading_zeros()
    multiplier = ((((size.like(1) << log) - size) << bits) // size + 1).cast(unsigned)
    shifts = [count.cast(unsigned) for count in (log.at_most(1), log.at_least(1) - 1)]
    inverse = (size.like(UINT16.limits[1]) // size).cast(UINT16)
    kept_bits = where(divisor.equals(0), 0, ~divisor.like(0))

    def unsigned_quotient(n: Symbolic) -> Symbolic:
        if bits == 8:  # Bytes have neither products nor shifts, but a longer inverse is exact.
            return (n.cast(UINT16) + 1).high_product(_beside(n, inverse))
        high = n.high_product(_beside(n, multiplier))
        first, second = (_beside(n, count) & (bits - 1) for count in shifts)
        return (high + ((n - high) >> first)) >> second

    def divide(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
        if is_signed:
            signs = _beside(a, sign)
            flipped = a ^ signs
            flips = where(flipped < signs, -1, a.like(0))
            quotient = (
                unsigned_quotient(((flipped - signs) ^ flips).cast(unsigned)).cast(a.type) ^ flips
            )
        else:
            quotient = unsigned_quotient(a).cast(a.type)
        return (quotient if op is Op.FLOORDIV else a - quotient * b) & _beside(a, kept_bits)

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
