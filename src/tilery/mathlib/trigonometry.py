"""Computes the trigonometric functions and their inverses."""

from __future__ import annotations

import math
from functools import partial

from tilery.mathlib import coefficients
from tilery.mathlib.angles import reduce_angle
from tilery.mathlib.floats import Table, is_nearly_whole, is_negative, mul_add, polynomial
from tilery.mathlib.nearest_angles import nearest_angle
from tilery.mathlib.values import Symbolic, from_libm, lane_by_lane, rarely, where


def sin(x: Symbolic) -> Symbolic:
    count, rest = reduce_angle(x)
    return _flip(_sine(count, rest), x.as_bits())


def cos(x: Symbolic) -> Symbolic:
    count, rest = reduce_angle(x)
    return _sine(count + 1, rest)


def tan(x: Symbolic) -> Symbolic:
    count, rest = reduce_angle(x)
    near = _odd_series(rest, rest * rest, coefficients.TAN)
    return _flip(where((count & 1).equals(0), near, -1 / near), x.as_bits())


def asin(x: Symbolic) -> Symbolic:
    small, angle = _arcsine(abs(x))
    size = where(small, angle, _from_right_angles(1, angle + angle))
    return _in_whole_degrees("asin", size, x, x).with_sign_of(x)


def acos(x: Symbolic) -> Symbolic:
    small, angle = _arcsine(abs(x))
    doubled = angle + angle
    large = where(x < 0, _from_right_angles(2, doubled), doubled)
    size = where(small, _from_right_angles(1, angle.with_sign_of(x)), large)
    return _in_whole_degrees("acos", size, x, x)


def atan(x: Symbolic) -> Symbolic:
    size = abs(x)
    steep = size > 1
    ratio = where(steep, 1 / size, size)
    return _in_whole_degrees("atan", _arctangent(ratio, steep), ratio, x).with_sign_of(x)


def atan2(y: Symbolic, x: Symbolic) -> Symbolic:
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = where(steep, run, rise) / where(steep, rise, run)
    tied = where(rise.equals(0), 0, x.like(1))  # This covers two zeros and two infinities too.
    ratio = where(rise.equals(run), tied, ratio)
    angle = _arctangent(ratio, steep)
    size = where(is_negative(x), _from_right_angles(2, angle), angle)
    return _in_whole_degrees("atan2", size, ratio, y, x).with_sign_of(y)


def _in_whole_degrees(name: str, size: Symbolic, ratio: Symbolic, *args: Symbolic) -> Symbolic:
    """Return an angle, from the C library if it is nearly a whole number of degrees.

    Its last bit then decides `int(math.degrees(angle))`. A ratio of sides that is 0 or 1 is common,
    and gives the same angle already.
    """
    if size.type.bits < 64:
        return size
    is_close = is_nearly_whole(size * math.degrees(1), 1) & ratio.differs(ratio.rint())
    if not size.code.has_libm:
        return rarely(is_close, [size], lambda: [nearest_angle(name, size, *args)])[0]
    exact = partial(lane_by_lane, lambda *lane: [from_libm(name, *lane)], *args)
    return rarely(is_close, [size], exact)[0]


def _sine(count: Symbolic, rest: Symbolic) -> Symbolic:
    square = rest * rest
    sine = _odd_series(rest, square, coefficients.SIN)
    cosine = mul_add(square, polynomial(square, coefficients.COS), 1)
    return _flip(where((count & 1).equals(0), sine, cosine), count << (count.type.bits - 2))


def _flip(x: Symbolic, bits: Symbolic) -> Symbolic:
    """Negate x where the highest of the bits is set."""
    return (x.as_bits() ^ (bits & (1 << (bits.type.bits - 1)))).as_float()


def _odd_series(x: Symbolic, square: Symbolic, table: Table) -> Symbolic:
    return mul_add(x * square, polynomial(square, table), x)


def _from_right_angles(count: int, angle: Symbolic) -> Symbolic:
    high, low, _ = coefficients.HALF_PI[angle.type.bits]
    return (count * high - angle) + count * low


def _arcsine(size: Symbolic) -> tuple[Symbolic, Symbolic]:
    """Return whether the size is under 1/2, and if so its arcsine, or else half its arccosine."""
    small = size < 0.5
    square = where(small, size * size, mul_add(size, -0.5, 0.5))
    return small, _odd_series(where(small, size, square.sqrt()), square, coefficients.ASIN)


def _arctangent(ratio: Symbolic, inverted: Symbolic) -> Symbolic:
    angle = _odd_series(ratio, ratio * ratio, coefficients.ATAN)
    return where(inverted, _from_right_angles(1, angle), angle)
