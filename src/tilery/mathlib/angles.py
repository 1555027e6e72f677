"""Writes an angle as a number of right angles and a remainder of at most half of one."""

from __future__ import annotations

import math

from tilery.ir.expressions import Const, Load
from tilery.ir.types import FLOAT64, INDEX, INT64, UINT64, Type
from tilery.mathlib import coefficients
from tilery.mathlib.floats import cancelling_mul_add, exact_product, exact_sum, format_of, mul_add
from tilery.mathlib.values import Symbolic, lane_by_lane, rarely

_HUGE = {32: 2.0**17, 64: 2.0**40}  # Up to here, three floats hold enough of pi.


def reduce_angle(x: Symbolic) -> list[Symbolic]:
    """Return the right angles in |x|, correct in the two lowest bits, and the remainder."""
    known = x.code.angles  # A sine often comes with its cosine.
    if x.expr not in known:
        known[x.expr] = _reduce(abs(x))
    return known[x.expr]


def _reduce(x: Symbolic) -> list[Symbolic]:
    rounder = format_of(x).rounder
    shifted = mul_add(x, 2 / math.pi, rounder)
    n, rest = shifted - rounder, x
    for part in coefficients.HALF_PI[x.type.bits]:
        rest = cancelling_mul_add(n, -part, rest)

    def huge() -> list[Symbolic]:
        count, remainder = lane_by_lane(_reduce_huge, x.cast(FLOAT64))
        nan_if_infinite = x - x
        return [count.cast(Type("uint", x.type.bits)), remainder.cast(x.type) + nan_if_infinite]

    return rarely(x > _HUGE[x.type.bits], [shifted.as_bits(), rest], huge)


def _reduce_huge(x: Symbolic) -> list[Symbolic]:
    """Reduce by Payne and Hanek's method: only 192 bits of 2 / pi bear on the result."""
    bits = x.as_bits()
    significand = (bits & ((1 << 52) - 1)) | (1 << 52)
    # The bit at this position, times the significand's last one, is worth two right angles.
    position = ((bits >> 52) & 2047).at_least(1023) - (1023 + 52 + 2 - 64)
    first, second, third = _window(position)
    middle = significand * second
    low = middle + _high_product(significand, third)
    high = significand * first + _high_product(significand, second) + (low < middle).cast(UINT64)

    # The 126 bits after the point are a signed fraction, in two pieces that floats hold exactly.
    head = ((high << 2).cast(INT64) >> 11).cast(FLOAT64) * 2.0**-53
    tail = (((high & 511) << 54) | (low >> 10)).cast(INT64)
    fraction, error = exact_sum(head, (tail >> 10).cast(FLOAT64) * 2.0**-106)
    error = mul_add((low & ((1 << 20) - 1)).cast(FLOAT64), 2.0**-126, error)
    half_pi, half_pi_error, _ = coefficients.HALF_PI[64]
    rest, rest_error = exact_product(fraction, half_pi)
    rest_error = mul_add(error, half_pi, mul_add(fraction, half_pi_error, rest_error))
    return [(high + (1 << 61)) >> 62, rest + rest_error]


def _window(position: Symbolic) -> list[Symbolic]:
    code = position.code
    table = code.allocate("two_over_pi", UINT64, len(coefficients.TWO_OVER_PI))
    for at, word in enumerate(coefficients.TWO_OVER_PI):
        code.store(table, Const(word, type=UINT64), Const(at))
    start, shift = (position >> 6).cast(INDEX), position & 63
    words = [code.let(Load(table, ((start + at).expr,))) for at in range(4)]
    return [(words[at] << shift) | (words[at + 1] >> (64 - shift)) for at in range(3)]


def _high_product(a: Symbolic, b: Symbolic) -> Symbolic:
    """Return the upper 64 bits of a * b."""
    (a_high, a_low), (b_high, b_low) = ((x >> 32, x & 0xFFFFFFFF) for x in (a, b))
    cross = a_low * b_high + ((a_low * b_low) >> 32)
    return a_high * b_high + (cross >> 32) + ((a_high * b_low + (cross & 0xFFFFFFFF)) >> 32)
