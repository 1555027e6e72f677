"""Times as the keys of dicts and sets. Equal times are one key, whatever their units."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Scalar, Value, constant, integer
from tilery.frontend.library.encoded.dispatch import HINT
from tilery.frontend.library.encoded.time_units import is_generic, rescaled, ticks_per_second
from tilery.frontend.objects.hashing import key_hash, same_key
from tilery.frontend.objects.times import Time

_ATTOSECONDS = 10**18


def _hashes_as_int(time: Time) -> bool:
    in_months = time.dtype.kind == "m" and np.datetime_data(time.dtype)[0] in "YM"
    return in_months or is_generic(time.dtype)


@implements(key_hash, on=Time)
def _key_hash(b: Builder, time: Time, /) -> Value:
    ticks, dtype = time.raw.expr, time.dtype
    if _hashes_as_int(time):
        return call(b, hash, integer(rescaled(b, ticks, dtype, np.dtype("m8[M]"))))
    unit = np.datetime_data(dtype)[0]
    rate = ticks_per_second(unit)
    ticks = rescaled(b, ticks, dtype, np.dtype(f"{dtype.kind}8[{unit if rate > 1 else 's'}]"))
    seconds = Scalar.numpy(b.let(expr_builders.floordiv(ticks, rate)))
    rest = expr_builders.mul(expr_builders.mod(ticks, rate), _ATTOSECONDS // rate)
    return call(b, _of_span if dtype.kind == "m" else _of_date, seconds, Scalar.numpy(b.let(rest)))


def _of_date(seconds: Any, attoseconds: Any) -> int:
    """CPython's hash of a date is a matter of chance, so any will do."""
    mixed = (seconds + attoseconds) * 0x2545F4914F6CDD1D
    return int((mixed ^ mixed >> 32) & 0xFFFFFFFFFFFFFFF)


def _of_span(seconds: Any, attoseconds: Any) -> int:
    """Return the hash of the `datetime.timedelta`, as NumPy does. Finer spans go by chance."""
    if attoseconds % 10**12:
        return _of_date(seconds, attoseconds)
    return hash((seconds // 86400, seconds % 86400, attoseconds // 10**12))


@implements(same_key, on=Time)
def _same_key(b: Builder, x: Value, y: Value, /) -> Value:
    if x.cls is y.cls:
        return call(b, operator.eq, x, y)
    for time, other in ((x, y), (y, x)):
        if isinstance(time, Time) and _hashes_as_int(time) and isinstance(other, Scalar):
            b.refuse(f"keys of {time.dtype} and numbers cannot be mixed", HINT)
    return constant(False)
