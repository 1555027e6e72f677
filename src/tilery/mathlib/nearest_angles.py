"""Rounds an angle to nearest, as the C library nearly always does, where there is no C library.

One step of Newton's method is enough, with a sine and a cosine of twice the precision.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.expressions import Const, Load
from tilery.ir.statements import Block, For
from tilery.mathlib.floats import cancelling_mul_add, exact_product, mul_add
from tilery.mathlib.values import Symbolic, where

_Pair = tuple[Symbolic, Symbolic]  # It stands for the sum of its parts.
_TERMS = 36  # Taylor's series then errs by less than 2^-80, up to pi.
_SCALE = 2.0**500


def nearest_angle(name: str, angle: Symbolic, *args: Symbolic) -> Symbolic:
    """Return the size of `asin`, `acos`, `atan` or `atan2`, given to within a few ULP."""
    cosine, sine = _cosine_and_sine(angle)
    if name == "asin":
        return angle + ((abs(args[0]) - sine[0]) - sine[1]) / cosine[0]
    if name == "acos":
        return angle + ((cosine[0] - args[0]) + cosine[1]) / sine[0]
    rise, run = abs(args[0]), args[1] if name == "atan2" else angle.like(1)
    # The products of the sides must neither overflow nor lose digits.
    longer = where(rise > abs(run), rise, abs(run))
    scale = where(longer > _SCALE, 1 / _SCALE, where(longer < 1 / _SCALE, _SCALE, angle.like(1)))
    rise, run = rise * scale, run * scale
    first, second = _times(cosine, rise), _times(sine, run)
    length = run * cosine[0] + rise * sine[0]
    return angle + ((first[0] - second[0]) + (first[1] - second[1])) / length


def _cosine_and_sine(angle: Symbolic) -> tuple[_Pair, _Pair]:
    """Return the parts of e^(i angle), by Horner's scheme: z = 1 + z i angle / k, as k falls."""
    code = angle.code
    cells = [code.allocate("series", angle.type) for _ in range(4)]
    for cell, start in zip(cells, (1, 0, 0, 0), strict=True):
        code.store(cell, angle.like(start).expr)

    def current() -> tuple[_Pair, _Pair]:
        a, b, c, d = (code.let(Load(cell)) for cell in cells)
        return (a, b), (c, d)

    loop = For(code.names.fresh("term"), Const(0), Const(_TERMS), Block(), loc=code.loc)
    with code.inside(lambda body: replace(loop, body=body)):
        k = _TERMS - code.let(loop.var).cast(angle.type)
        sine, (high, low) = (_divided(_times(part, angle), k) for part in current())
        total = 1 - high
        taken = 1 - total
        error = (1 - (total + taken)) + (taken - high)
        for cell, value in zip(cells, (total, error - low, *sine), strict=True):
            code.store(cell, value.expr)
    return current()


def _times(x: _Pair, factor: Symbolic) -> _Pair:
    product, error = exact_product(x[0], factor)
    return product, mul_add(x[1], factor, error)


def _divided(x: _Pair, divisor: Symbolic) -> _Pair:
    inverse = 1 / divisor
    quotient = x[0] * inverse
    return quotient, (cancelling_mul_add(-quotient, divisor, x[0]) + x[1]) * inverse
