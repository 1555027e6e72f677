"""The builtin `round`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import NONE, Value
from tilery.frontend.library.scalars.intrinsics import fma
from tilery.frontend.library.scalars.math_module import rounded
from tilery.ir.expressions import UnaryOp

_EXACT_POWERS_OF_TEN = tuple(float(10**n) for n in range(23))
_MAX_DIGITS, _MAX_EXPONENT = 323, 308  # No float has a digit beyond these places.


@implements(round)
def _round(b: Builder, number: Value, ndigits: Value = NONE) -> Value:
    if not hasattr(number.cls, "__round__"):
        b.fail(TypeError, f"type {number.describe()} doesn't define __round__ method")
    if ndigits == NONE:
        return rounded(UnaryOp.RINT, b, number)
    x = convert.number(b, number)
    kernel = _round_numpy if not x.kind.python else _round_int if x.is_integral else _round_float
    return call(b, kernel, x, call(b, operator.index, ndigits))


def _power_of_ten(digits: int) -> Any:
    """Return `10 ** abs(digits)`, as NumPy rounds it."""
    if abs(digits) >= len(_EXACT_POWERS_OF_TEN):
        scale = np.float64(_EXACT_POWERS_OF_TEN[-1])
        for _ in range(min(abs(digits), _MAX_DIGITS) - (len(_EXACT_POWERS_OF_TEN) - 1)):
            scale *= 10
        return scale
    return np.float64(_EXACT_POWERS_OF_TEN[abs(digits)])


def _round_numpy(x: Any, digits: int) -> Any:
    if isinstance(x, np.integer):
        return x if digits >= 0 else type(x)(_round_numpy_float(np.float64(x), digits))
    return _round_numpy_float(x, digits)


def _round_numpy_float(x: Any, digits: int) -> Any:
    scale = type(x)(_power_of_ten(digits))
    return np.rint(x * scale) / scale if digits >= 0 else np.rint(x / scale) * scale


def _round_int(x: int, digits: int) -> int:
    if digits >= 0:
        return int(x)
    unit: int = 10**-digits
    whole, rest = divmod(x, unit)
    return (whole + (rest > unit - rest or (rest == unit - rest and whole % 2 == 1))) * unit


def _round_float(number: float, digits: int) -> float:
    """Round the exact value, as Python does. A tie counts only if scaling made no error."""
    if abs(digits) >= len(_EXACT_POWERS_OF_TEN):
        return _round_far(number, digits)
    x, scale = np.float64(number), _power_of_ten(digits)
    scaled = x * scale if digits >= 0 else x / scale
    error = fma(x, scale, -scaled) if digits >= 0 else fma(-scaled, scale, x)
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = np.copysign(scaled + np.copysign(0.5, error), x)
    result = whole / scale if digits >= 0 else whole * scale
    return float(result) if abs(scaled) < 2.0**53 else number


def _round_far(number: float, digits: int) -> float:
    """Round where the power of ten is not a float. Its power of five is kept as a sum of two."""
    x = np.float64(number)
    if digits > _MAX_DIGITS or not np.isfinite(x):
        return number
    if digits < -_MAX_EXPONENT:
        return 0.0 * number
    five = np.float64(1), np.float64(0)
    for _ in range(abs(digits)):
        five = _product(np.float64(5), *five)
    shifted = np.ldexp(x, digits)
    high, low = _product(shifted, *five) if digits > 0 else _quotient(shifted, *five)
    if not abs(high) < 2.0**53:
        return number
    whole = np.rint(high)
    if abs(high - whole) == 0.5 and low != 0:
        whole = high + np.copysign(0.5, low)
    high, low = _quotient(whole, *five) if digits > 0 else _product(whole, *five)
    result = np.ldexp(high, -digits)
    if np.isinf(result):
        raise OverflowError("rounded value too large to represent")
    lost = high - np.ldexp(result, digits)  # A subnormal result has been rounded a second time.
    if abs(lost) == np.ldexp(np.float64(0.5), digits - 1074) and np.sign(lost) * low > 0:
        result = np.nextafter(result, np.copysign(np.inf, lost))
    return float(np.copysign(result, x))


def _product(x: Any, high: Any, low: Any) -> tuple[Any, Any]:
    """Return `x * (high + low)` as the nearest float, and what that leaves over."""
    first = x * high
    return _normalised(first, fma(x, high, -first) + x * low)


def _quotient(x: Any, high: Any, low: Any) -> tuple[Any, Any]:
    """Return `x / (high + low)` as the nearest float, and what that leaves over."""
    first = x / high
    return _normalised(first, (fma(-first, high, x) - first * low) / high)


def _normalised(large: Any, small: Any) -> tuple[Any, Any]:
    return large + small, small - (large + small - large)
