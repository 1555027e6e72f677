"""Tells whether a deferred string may raise once it is made, which a handler would have to see."""

from __future__ import annotations

import math
import operator

from tilery.frontend.core.values import Scalar, Static, Tuple, Value, alternatives
from tilery.frontend.objects.exceptions import Deferred
from tilery.runtime import callbacks

_TOTAL = (str, repr, ascii, operator.add, callbacks.concatenate)
_TRIALS = 6  # Each number is tried with two values, in each of up to three types.


def may_fail(value: Value) -> bool:
    deferred = [x for x in alternatives(value) if isinstance(x, Deferred)]
    return any(_rejects_samples(x) or any(map(may_fail, x.contents)) for x in deferred)


def _rejects_samples(text: Deferred) -> bool:
    if text.function in _TOTAL or (
        text.function is format and text.args[1:] in ((), (Static(""),))
    ):
        return False
    if text.args and not isinstance(text.args[-1 if text.function is format else 0], Static):
        return True  # The format itself is not known.
    try:
        for n in range(_TRIALS):
            named = {name: _sample(x, n) for name, x in text.kwargs.items()}
            text.function(*(_sample(x, n) for x in text.args), **named)
    except Exception:
        return True
    return False


def _sample(value: Value, trial: int) -> object:
    """Return the least formattable object of a type. Raise TypeError if there is no sample."""
    options = alternatives(value)
    match one := options[trial // 2 % len(options)]:
        case Static(known):
            return known
        case Tuple(items):
            return tuple(_sample(item, trial) for item in items)
        case Scalar() if one.is_integral:
            return one.cls(-1 if one.dtype.kind == "i" else 1)
        case Scalar():
            return one.cls(math.nan if trial % 2 else math.inf)
    if one.cls is not str:
        raise TypeError(one.describe())
    return "ab"
