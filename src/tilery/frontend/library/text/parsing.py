"""`int` and `float` of a string. CPython reads all but the plainest forms, and finds the errors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import operation
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.values import Value, constant, is_constant
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.library.text.primitives import code, steps
from tilery.frontend.library.text.pure_calls import in_python

_PLUS, _MINUS, _POINT, _ZERO, _LOWER_A, _LOWER_E, _CASE_BIT = b"+-.0ae "
_MAX_BASE, _MAX_DIGITS = 36, 64
_SAFE = 1 << 57  # Below this, another digit of any base fits.
_EXACT = 1 << 53
POWERS_OF_TEN = tuple(float(10**k) for k in range(23))  # These are exact.


def _digits_start(text: Any) -> int:
    return 1 if len(text) > 1 and code(text, 0) in (_PLUS, _MINUS) else 0


@operation()
def _to_int(text: Any, base: int) -> Any:
    start, number = _digits_start(text), np.int64(0)
    is_plain = 0 < len(text) <= _MAX_DIGITS and 2 <= base <= _MAX_BASE
    for k in steps(len(text) - start):
        found = code(text, start + k)
        digit = found - _ZERO
        if base > 10 and digit > 9:
            letter = (found | _CASE_BIT) - _LOWER_A
            digit = letter + 10 if letter >= 0 else -1
        is_plain &= 0 <= digit < base and bool(number < _SAFE)
        number = number * base + digit
    if not is_plain:
        return in_python(0, int, text, base)
    return int(-number if start and code(text, 0) == _MINUS else number)


@operation()
def _to_float(text: Any) -> Any:
    """The digits and a power of ten are exact floats, so one operation rounds correctly."""
    start, size = _digits_start(text), len(text)
    at, point, digits = start, -1, 0
    while at < size and digits < _EXACT:
        found = code(text, at)
        if _ZERO <= found <= _ZERO + 9:
            digits = 10 * digits + found - _ZERO
        elif found == _POINT and point < 0:
            point = at
        else:
            break
        at += 1
    has_digit = at - start > (point >= 0)
    scale = 0 if point < 0 else point + 1 - at
    if at + 1 < size and code(text, at) | _CASE_BIT == _LOWER_E:
        sign = code(text, at + 1)
        at += 2 if at + 2 < size and sign in (_PLUS, _MINUS) else 1
        exponent = 0
        while at < size and _ZERO <= code(text, at) <= _ZERO + 9 and exponent < _EXACT:
            exponent = 10 * exponent + code(text, at) - _ZERO
            at += 1
        scale += -exponent if sign == _MINUS else exponent
    if not (has_digit and at == size and digits < _EXACT and abs(scale) < len(POWERS_OF_TEN)):
        return in_python(0.0, float, text)
    power = POWERS_OF_TEN[abs(scale)]
    number = digits / power if scale < 0 else digits * power
    return -number if code(text, 0) == _MINUS else number


@implements(int, on=Textual, first=True)
def _int(b: Builder, text: Value, /, base: Value | None = None) -> Value:
    base = base or constant(10)
    if is_constant(text) and is_constant(base):
        return fold(b, int, text, base)
    return call(b, _to_int, text, call(b, operator.index, base))


@implements(float, on=Textual)
def _float(b: Builder, text: Value, /) -> Value:
    return fold(b, float, text) if is_constant(text) else call(b, _to_float, text)
