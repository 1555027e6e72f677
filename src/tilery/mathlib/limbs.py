"""Arithmetic on integers of several 64-bit limbs, the lowest first.

It needs no wider type, no helper of the compiler's and no float, so a GPU can run it too. Results
wrap at the number of limbs that they are given. Counts of bits are int64.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from tilery.ir.build import const
from tilery.ir.expressions import Const
from tilery.ir.types import INT64, UINT64
from tilery.mathlib.values import CodeWriter, Symbolic, if_needed, iterate, where

Limbs = Sequence[Symbolic]

_ONES = (1 << 64) - 1


def literal(code: CodeWriter, value: int, count: int) -> Limbs:
    return [code.let(const(value >> 64 * k & _ONES, UINT64)) for k in range(count)]


def sign(x: Limbs) -> Symbolic:
    """Return a limb of ones if x is negative in two's complement, and otherwise 0."""
    return 0 - (x[-1] >> 63)


def resized(x: Limbs, count: int, fill: Symbolic | int = 0) -> Limbs:
    return [*x, *[x[0].like(fill)] * (count - len(x))][:count]


def chosen(condition: Symbolic, then: Limbs, otherwise: Limbs) -> Limbs:
    return [where(condition, a, b) for a, b in zip(then, otherwise, strict=True)]


def is_zero(x: Limbs) -> Symbolic:
    bits: Symbolic = reduce(operator.or_, x)
    return bits.equals(0)


def is_less(x: Limbs, y: Limbs) -> Symbolic:
    """Compare two magnitudes of one length."""
    less = x[0] < y[0]
    for a, b in zip(x[1:], y[1:], strict=True):
        less = (a < b) | (a.equals(b) & less)
    return less


def add(x: Limbs, y: Limbs, carry: Symbolic | None = None) -> Limbs:
    total = []
    for a, b in zip(x, y, strict=True):
        partial = a + b
        total.append(partial + carry if carry else partial)
        if len(total) < len(x):
            carry = ((partial < a) | (total[-1] < partial) if carry else partial < a).cast(UINT64)
    return total


def subtract(x: Limbs, y: Limbs) -> Limbs:
    return add(x, [~limb for limb in y], x[0].like(1))


def with_sign(x: Limbs, mask: Symbolic) -> Limbs:
    """Return -x if the mask is all ones, and x if it is 0."""
    return subtract([limb ^ mask for limb in x], [mask] * len(x))


def multiply(x: Limbs, y: Limbs, count: int) -> Limbs:
    """Return the low limbs of a product. Limbs that a factor lacks count as zero."""
    total: Limbs = []
    for k, factor in enumerate(y[:count]):
        row = resized([limb * factor for limb in x[: count - k]], count - k)
        if high := [limb.high_product(factor) for limb in x[: count - k - 1]]:
            row = [row[0], *add(row[1:], resized(high, count - k - 1))]
        total = [*total[:k], *add(total[k:], row)] if total else row
    return total


def shifted(x: Limbs, left: Symbolic, count: int) -> Limbs:
    """Return a magnitude times 2 to a power, which may be negative, rounded down."""

    def part(limb: Symbolic, offset: int) -> Symbolic:
        if isinstance(left.expr, Const):
            by = int(left.expr.value) - offset
            return limb.like(0) if abs(by) >= 64 else limb << by if by >= 0 else limb >> -by
        distance = left.cast(UINT64) - offset % (1 << 64)  # A negative one shifts everything out.
        return (limb << distance) | (limb >> 0 - distance)

    parts = ([part(limb, 64 * (k - j)) for j, limb in enumerate(x)] for k in range(count))
    return [reduce(operator.or_, of_limb) for of_limb in parts]


def bit_length(x: Limbs) -> Symbolic:
    length = 64 - x[0].leading_zeros()
    for k, limb in enumerate(x[1:], 2):
        length = where(limb.equals(0), length, 64 * k - limb.leading_zeros())
    return length.cast(INT64)


def divide(x: Limbs, y: Limbs) -> tuple[Limbs, Limbs]:
    """Return the quotient and the remainder of two magnitudes, of which y is not 0."""
    return _divide_by_limb(x, y[0]) if len(y) == 1 else _divide_by_limbs(x, y)


def _divide_by_limb(x: Limbs, y: Symbolic) -> tuple[Limbs, Limbs]:
    """Divide by Knuth's algorithm D, in digits of 32 bits."""
    shift = y.leading_zeros()
    divisor, quotient = y << shift, if_needed(x[-1] >= y, [y.like(0)], lambda: [x[-1] // y])
    rest = x[-1] - quotient[0] * y
    for limb in x[-2::-1]:
        rest, limb = (rest << shift) | (limb >> 64 - shift), limb << shift
        high, rest = _next_digit(rest, limb >> 32, divisor)
        low, rest = _next_digit(rest, limb & (_ONES >> 32), divisor)
        quotient, rest = [(high << 32) | low, *quotient], rest >> shift
    return quotient, [rest]


def _next_digit(rest: Symbolic, digit: Symbolic, divisor: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return a digit of the quotient, and the new rest. The first guess is at most 2 too large."""
    high, low = divisor >> 32, divisor & (_ONES >> 32)
    guess = rest // high
    have, need = ((rest - guess * high) << 32) | digit, guess * low
    excess = where(need <= have, 0, where(need - have > divisor, 2, guess.like(1)))
    return guess - excess, have - need + excess * divisor


def _divide_by_limbs(x: Limbs, y: Limbs) -> tuple[Limbs, Limbs]:
    """Divide in rounds. Each takes some 60 bits from a reciprocal that is never too large."""
    count, length = max(len(x), len(y)), bit_length(y)
    inverse, divisor = _reciprocal(shifted(y, 64 - length, 1)[0]), resized(y, count)

    def round_(*state: Symbolic) -> Limbs:
        rest, quotient = state[:count], state[count:]
        rest_length = bit_length(rest)
        digits = shifted(rest, 64 - rest_length, 1)[0].high_product(inverse)
        step = shifted([digits], rest_length - length - 63, count)
        step = [step[0] | is_zero(step).cast(UINT64), *step[1:]]
        return [*subtract(rest, multiply(step, y, count)), *add(quotient, step)]

    start = [*resized(x, count), *literal(x[0].code, 0, count)]
    end = iterate(start, lambda *state: ~is_less(state[:count], divisor), round_)
    return end[count : count + len(x)], end[: len(y)]


def _reciprocal(top: Symbolic) -> Symbolic:
    """Return a little less than 2^127 / (top + 1), for a limb whose highest bit is set."""
    rough = (top.like(_ONES) // ((top >> 32) + 1)) << 31
    error = (_ONES >> 1) - top.high_product(rough)
    return rough + rough.high_product(error << 1) - 2


def to_float(x: Limbs, exponent: Symbolic) -> Symbolic:
    """Return a magnitude times 2 to a power, rounded once to a float64. It may be infinite."""
    length = bit_length(x)
    (top,) = shifted(x, 64 - length, 1)
    top = top | is_less(shifted([top], length - 64, len(x)), x).cast(UINT64)
    lowest = exponent + length + (1074 - 64)  # This places its last bit above the least float64.
    dropped = (-lowest).at_least(11)
    digits, rest = top >> dropped.cast(UINT64), top << (64 - dropped).cast(UINT64)
    rounds_up = (rest | (digits & 1)) > 1 << 63
    field = (lowest + dropped).at_most(2046).cast(UINT64)
    bits = ((field << 52) + digits + rounds_up.cast(UINT64)).at_most(2047 << 52)
    return where(top.equals(0), 0, bits).as_float()
