"""Writes numbers as text."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilery.frontend.core.operations import operation
from tilery.frontend.library.text.editing import padded
from tilery.frontend.library.text.parsing import POWERS_OF_TEN
from tilery.frontend.library.text.primitives import blank, code, piece, put, steps, write
from tilery.frontend.library.text.pure_calls import in_python

_DIGITS = "0123456789abcdef"
_POINT = ord(".")
_MAX_SCALED = 2.0**50
_ROUNDING = 2.0**-52  # Twice the relative error of a product.


def _written(magnitude: Any, base: int, places: int, sign: str, prefix: str) -> Any:
    """Return the digits, with a point before the last few if there are `places`."""
    stop = 24 if base >= 8 else 72  # No more are needed, with a sign and a prefix.
    stop += len(prefix)
    text, at, count = blank("", stop), stop, 0
    while magnitude or count <= places:
        if places and count == places:
            at -= 1
            put(text, at, _POINT)
        at, count = at - 1, count + 1
        put(text, at, code(_DIGITS, int(magnitude % base)))
        magnitude //= base
    at -= len(prefix)
    write(text, at, prefix)
    for _ in steps(len(sign)):
        at -= 1
        put(text, at, code(sign, 0))
    return piece(text, at, stop)


@operation()
def numeral(number: int, base: int = 10, sign: str = "", prefix: str = "") -> Any:
    """Return an integer, with this sign unless it is negative."""
    magnitude = np.uint64(np.abs(np.int64(number)))
    return _written(magnitude, base, 0, "-" if number < 0 else sign, prefix)


@operation()
def fixed_point(number: float, places: int, sign: str, spec: str) -> Any:
    """Return `format(number, spec)`. CPython decides where the product's rounding could matter."""
    scaled = abs(number) * POWERS_OF_TEN[places]
    nearest = np.rint(scaled)
    if not (scaled < _MAX_SCALED and 0.5 - abs(scaled - nearest) > scaled * _ROUNDING):
        return in_python("", format, number, spec)
    is_negative = math.copysign(1.0, number) < 0
    return _written(np.uint64(nearest), 10, places, "-" if is_negative else sign, "")


def aligned(text: str, width: int, align: str, fill: str) -> Any:
    room = max(width - len(text), 0)
    before = room if align == ">" else room // 2 if align == "^" else 0
    return padded(text, before, room - before, fill)
