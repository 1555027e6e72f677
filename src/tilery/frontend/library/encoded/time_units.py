"""Converts ticks from one unit to another. Like NumPy, it rounds down, and keeps NaT."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.arrays.nests import tabulate
from tilery.frontend.library.encoded.dispatch import HINT
from tilery.frontend.objects.array import DType
from tilery.frontend.objects.times import NAT, TICKS, Time, TimeArray
from tilery.ir.expressions import Expr
from tilery.ir.types import INT64

_DAY = 86400
_YEAR = Fraction(146097 * _DAY, 400)  # A span of years has the calendar's mean length.
_SECONDS: dict[str, Fraction | int] = {
    **{"Y": _YEAR, "M": _YEAR / 12, "W": 7 * _DAY, "D": _DAY, "h": 3600, "m": 60, "s": 1},
    **{f"{prefix}s": Fraction(1, 1000**k) for k, prefix in enumerate("munpfa", 1)},
}
_MAX_CALENDAR = 1 << 40  # So many days or months are far from any overflow.


def is_generic(dtype: DType) -> bool:
    return np.datetime_data(dtype)[0] == "generic"


def ticks_per_second(unit: str) -> int:
    """Return how many of a unit make a second, or 1 for a longer one."""
    return max(int(1 / Fraction(_SECONDS[unit])), 1)


def is_nat(ticks: Expr) -> Expr:
    return expr_builders.eq(ticks, NAT)


def check_range(b: Builder, holds: Expr) -> None:
    """Emit a limit. What NumPy does with such a time depends on its version and the machine."""
    b.check(holds, UnsupportedValueError, "a time is too large for its unit")


def rescaled(b: Builder, ticks: Expr, source: DType, target: DType) -> Expr:
    if is_generic(source) or np.datetime_data(source) == np.datetime_data(target):
        return ticks
    (old, old_length), (new, new_length) = _unit(source), _unit(target)
    missing = b.let(is_nat(ticks))
    count = b.let(expr_builders.select(missing, 0, ticks))
    if source.kind == "m" or (old in "YM") == (new in "YM"):
        count = _scaled(b, count, old_length / new_length)
    elif old in "YM":
        days = _by_calendar(b, _first_day, _scaled(b, count, old_length / _SECONDS["M"]))
        count = _scaled(b, days, _DAY / new_length)
    else:
        months = _by_calendar(b, _month_of, _scaled(b, count, old_length / _DAY))
        count = _scaled(b, months, _SECONDS["M"] / new_length)
    return b.let(expr_builders.select(missing, NAT, count))


def ticks_in(b: Builder, time: Time | TimeArray, dtype: DType) -> Value:
    """Return the ticks of a time or an array in a dtype's unit. They may be its own."""
    if isinstance(time, Time):
        return Scalar.numpy(rescaled(b, time.raw.expr, time.dtype, dtype))
    if is_generic(time.dtype) or np.datetime_data(time.dtype) == np.datetime_data(dtype):
        return time.raw

    def element(at: Any) -> Scalar:
        return Scalar.numpy(rescaled(b, time.raw.load(b, at).expr, time.dtype, dtype))

    return tabulate(b, TICKS, time.raw.shape, element, time.raw.order)


def _unit(dtype: DType) -> tuple[str, Fraction]:
    name, count = np.datetime_data(dtype)
    return name, Fraction(_SECONDS[name] * count)


def _scaled(b: Builder, count: Expr, factor: Fraction) -> Expr:
    up, down = factor.numerator, factor.denominator
    if max(up, down) >> 56:  # NumPy gives up near here.
        b.refuse("these units of time are too far apart to be converted", HINT)
    if up > 1:
        _check_magnitude(b, count, (INT64.limits[1] - down) // up)
    return b.let(expr_builders.floordiv(expr_builders.mul(count, up), down))


def _check_magnitude(b: Builder, count: Expr, most: int) -> None:
    check_range(
        b, expr_builders.and_(expr_builders.le(-most, count), expr_builders.le(count, most))
    )


def _by_calendar(b: Builder, function: Any, count: Expr) -> Expr:
    _check_magnitude(b, count, _MAX_CALENDAR)
    return convert.scalar(call(b, function, Scalar.numpy(count))).expr


# Both count from March of the year 0, so that a leap day is the last of its year.
_MONTHS_TO_1970, _DAYS_TO_1970 = 1970 * 12 - 2, 719468


def _days_before(year: Any) -> Any:
    return 365 * year + year // 4 - year // 100 + year // 400


def _first_day(month: Any) -> Any:
    month += _MONTHS_TO_1970
    return _days_before(month // 12) + (153 * (month % 12) + 2) // 5 - _DAYS_TO_1970


def _month_of(day: Any) -> Any:
    day += _DAYS_TO_1970
    year = (day + 2) * 400 // 146097  # It is right, or else one too large.
    year -= _days_before(year) > day
    return 12 * year + (5 * (day - _days_before(year)) + 2) // 153 - _MONTHS_TO_1970
