"""Python's complex arithmetic from 3.14 on, which is that of C's Annex G.

A real operand is no longer given an imaginary zero, and an infinity is not lost in a NaN.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def _parts(z: Any) -> tuple[Any, Any]:
    """Return the parts as NumPy's numbers, whose arithmetic never raises."""
    return np.float64(z.real), np.float64(z.imag)


def _add(formula: complex, x: Any, y: Any) -> complex:
    if isinstance(x, complex) and isinstance(y, complex):
        return formula
    return complex(formula.real, x.imag if isinstance(x, complex) else y.imag)


def _subtract(formula: complex, x: Any, y: Any) -> complex:
    return formula if isinstance(x, complex) else complex(formula.real, -y.imag)


def _is_lost(z: Any) -> Any:
    return (z.real != z.real) & (z.imag != z.imag)


def _direction(z: Any) -> tuple[Any, Any]:
    """Return the direction of an infinity: each part is 0 or 1, with its sign."""
    real, imag = _parts(z)
    return np.copysign(1.0 * np.isinf(real), real), np.copysign(1.0 * np.isinf(imag), imag)


def _zero_for_nan(x: Any) -> Any:
    return x if x == x else np.float64(0)


def _tamed(z: Any) -> tuple[Any, Any]:
    real, imag = _direction(z) if np.isinf(z) else _parts(z)
    return _zero_for_nan(real), _zero_for_nan(imag)


def corrected_product(formula: complex, x: Any, y: Any) -> complex:
    (p, q), (r, s) = _parts(x), _parts(y)
    if not isinstance(x, complex):
        return complex(p * r, p * s)
    if not isinstance(y, complex):
        return complex(p * r, q * r)
    if _is_lost(formula):
        overflows = np.isinf(p * r) | np.isinf(q * s) | np.isinf(p * s) | np.isinf(q * r)
        if overflows | np.isinf(x) | np.isinf(y):
            (p, q), (r, s) = _tamed(x), _tamed(y)
            return complex(math.inf * (p * r - q * s), math.inf * (p * s + q * r))
    return formula


def _real_over(x: Any, y: complex) -> complex:
    """Divide by Smith's method."""
    real, imag = _parts(y)
    if abs(real) >= abs(imag):
        ratio = imag / real
        return complex(x / (real + imag * ratio), -x * ratio / (real + imag * ratio))
    ratio = real / imag
    return complex(x * ratio / (real * ratio + imag), -x / (real * ratio + imag))


def _divide(formula: complex, x: Any, y: Any) -> complex:
    (p, q), (r, s) = _parts(x), _parts(y)
    if not isinstance(y, complex):
        return complex(p / r, q / r)
    quotient = formula if isinstance(x, complex) or y == 0 else _real_over(p, y)
    if _is_lost(quotient):
        if isinstance(x, complex) and np.isinf(x) & np.isfinite(y):
            p, q = _direction(x)
            return complex(math.inf * (p * r + q * s), math.inf * (q * r - p * s))
        if np.isfinite(p) & np.isfinite(q) & np.isinf(y):
            r, s = _direction(y)
            if not isinstance(x, complex):
                return complex(0.0 * (p * r), 0.0 * (-p * s))
            return complex(0.0 * (p * r + q * s), 0.0 * (q * r - p * s))
    return quotient


# Each takes the result of the plain formula and the operands, and gives Python's result.
CORRECTIONS: dict[np.ufunc, Callable[..., complex]] = (
    {np.add: _add, np.subtract: _subtract, np.multiply: corrected_product, np.divide: _divide}
    if sys.version_info >= (3, 14)
    else {}
)
