"""The builtin `sum`, whose way to add floats depends on the version of Python."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

from tilery.frontend.core.registry import kernel_for

# It then compensates ints among floats too, and complex numbers.
_COMPENSATES_ALL = sys.version_info >= (3, 14)


def _plain_sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


def _compensated_sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    """Add by Neumaier's method, for as long as the total is a float of Python's own."""
    total, real_error, imag_error = start, 0.0, 0.0
    for item in items:
        if type(total) is float and _is_compensated(item):
            real_error += _rounding_error(total, float(item))
        elif _COMPENSATES_ALL and type(total) is complex and type(item) is complex:
            real_error += _rounding_error(total.real, item.real)
            imag_error += _rounding_error(total.imag, item.imag)
        elif _COMPENSATES_ALL and type(total) is complex and isinstance(item, (int, float)):
            real_error += _rounding_error(total.real, float(item))
        elif not (type(total) is float and isinstance(item, int)):
            total, real_error, imag_error = _settled(total, real_error, imag_error), 0.0, 0.0
        total = total + item
    return _settled(total, real_error, imag_error)


def _is_compensated(item: Any) -> bool:
    return type(item) is float or (_COMPENSATES_ALL and isinstance(item, int))


def _rounding_error(x: Any, y: Any) -> Any:
    return x - (x + y) + y if abs(x) >= abs(y) else y - (x + y) + x


def _corrected(x: float, error: float) -> float:
    return x + error if error and math.isfinite(error) else x


def _settled(total: Any, real_error: float, imag_error: float) -> Any:
    if type(total) is complex:
        return complex(_corrected(total.real, real_error), _corrected(total.imag, imag_error))
    return _corrected(total, real_error) if type(total) is float else total


SUM = kernel_for(sum)(_compensated_sum if sys.version_info >= (3, 12) else _plain_sum)
