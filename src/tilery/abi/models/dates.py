"""`datetime.date` and `datetime.timedelta`."""

from __future__ import annotations

import operator
from datetime import date, timedelta
from typing import Any

from tilery.abi.models.records import RecordSig, from_fields

_LAST_ORDINAL, _MAX_DAYS = date.max.toordinal(), timedelta.max.days
_DAY, _MILLION = 86_400, 1_000_000
# Years are counted from March, so that a leap day comes last. Day 0 is then so long before year 1.
_MARCH = 305


class DateSig(RecordSig):
    cls = date
    fields = ("year", "month", "day")


class TimedeltaSig(RecordSig):
    cls = timedelta
    fields = ("days", "seconds", "microseconds")


def _days_before(year: int) -> int:
    return 365 * year + year // 4 - year // 100 + year // 400


def _ordinal_of(year: int, month: int, day: int) -> int:
    return _days_before(year - (month < 3)) + (153 * ((month + 9) % 12) + 2) // 5 + day - 1 - _MARCH


@DateSig.method("__new__")
def _new_date(year: Any, month: Any, day: Any) -> Any:
    y, m, d = int(operator.index(year)), int(operator.index(month)), int(operator.index(day))
    if max(y, m, d) >= 1 << 31 or min(y, m, d) < -(1 << 31):
        raise OverflowError("signed integer is out of range")
    if not 1 <= y <= 9999:
        raise ValueError(f"year {y} is out of range")
    if not 1 <= m <= 12:
        raise ValueError("month must be in 1..12")
    if not 1 <= d <= _ordinal_of(y + m // 12, m % 12 + 1, 1) - _ordinal_of(y, m, 1):
        raise ValueError("day is out of range for month")
    return from_fields(date, y, m, d)


@DateSig.method("toordinal")
def _ordinal(x: date) -> int:
    return _ordinal_of(x.year, x.month, x.day)


@DateSig.method("weekday")
def _weekday(x: date) -> int:
    return (_ordinal(x) + 6) % 7


@DateSig.method("isoweekday")
def _isoweekday(x: date) -> int:
    return _weekday(x) + 1


@DateSig.method("isoformat")
def _isoformat(x: date) -> str:
    return f"{x.year:04d}-{x.month:02d}-{x.day:02d}"


def _later(x: date, days: int) -> Any:
    if not 1 <= (ordinal := _ordinal(x) + days) <= _LAST_ORDINAL:
        raise OverflowError("date value out of range")
    count = ordinal + _MARCH
    year = (400 * count + 591) // 146_097  # This is right, or one too many.
    year -= _days_before(year) > count
    count -= _days_before(year)
    month = (5 * count + 2) // 153
    day = count - (153 * month + 2) // 5 + 1
    return from_fields(date, year + (month >= 10), (month + 2) % 12 + 1, day)


@DateSig.method("__add__", "__radd__")
def _add_to_date(x: date, y: Any) -> Any:
    return _later(x, y.days) if isinstance(y, timedelta) else NotImplemented


@DateSig.method("__sub__")
def _subtract_from_date(x: date, y: Any) -> Any:
    if isinstance(y, date):
        return from_fields(timedelta, _ordinal(x) - _ordinal(y), 0, 0)
    return _later(x, -y.days) if isinstance(y, timedelta) else NotImplemented


@TimedeltaSig.method("__new__")
def _new_timedelta(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> Any:
    for part in (days, seconds, microseconds, milliseconds, minutes, hours, weeks):
        if not isinstance(part, int):
            return NotImplemented
    carry, microseconds = divmod(microseconds + 1000 * milliseconds, _MILLION)
    carry, seconds = divmod(seconds + 60 * minutes + 3600 * hours + carry, _DAY)
    if abs(days := days + 7 * weeks + carry) > _MAX_DAYS:
        raise OverflowError(f"days={days}; must have magnitude <= {_MAX_DAYS}")
    return from_fields(timedelta, days, seconds, microseconds)


@TimedeltaSig.method("__add__")
def _add_timedeltas(x: timedelta, y: Any) -> Any:
    if not isinstance(y, timedelta):
        return NotImplemented
    return timedelta(x.days + y.days, x.seconds + y.seconds, x.microseconds + y.microseconds)


@TimedeltaSig.method("__sub__")
def _subtract_timedeltas(x: timedelta, y: Any) -> Any:
    if not isinstance(y, timedelta):
        return NotImplemented
    return timedelta(x.days - y.days, x.seconds - y.seconds, x.microseconds - y.microseconds)


@TimedeltaSig.method("__mul__", "__rmul__")
def _multiply(x: timedelta, n: Any) -> Any:
    if not isinstance(n, int):
        return NotImplemented
    return timedelta(x.days * n, x.seconds * n, x.microseconds * n)


@TimedeltaSig.method("total_seconds")
def _total_seconds(x: timedelta) -> float:
    seconds = x.days * _DAY + x.seconds
    return (seconds * _MILLION + x.microseconds) / _MILLION if x.microseconds else float(seconds)


@TimedeltaSig.method("__bool__")
def _is_not_zero(x: timedelta) -> bool:
    return bool(x.days or x.seconds or x.microseconds)


def _parts(x: Any) -> tuple[int, int, int]:
    return (x.year, x.month, x.day) if isinstance(x, date) else (x.days, x.seconds, x.microseconds)


@DateSig.method("__eq__")
@TimedeltaSig.method("__eq__")
def _equal(x: Any, y: Any) -> Any:
    if y is None:
        return False
    return _parts(x) == _parts(y) if type(x) is type(y) else NotImplemented


@DateSig.method("__lt__")
@TimedeltaSig.method("__lt__")
def _less(x: Any, y: Any) -> Any:
    return _parts(x) < _parts(y) if type(x) is type(y) else NotImplemented


@DateSig.method("__le__")
@TimedeltaSig.method("__le__")
def _at_most(x: Any, y: Any) -> Any:
    return _parts(x) <= _parts(y) if type(x) is type(y) else NotImplemented
