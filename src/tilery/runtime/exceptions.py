"""Makes the Python objects of exceptions that compiled code has held.

A *trace* is an int whose digits, in base `TRACE_BASE`, number the places that an exception has
been raised at or passed through. The last digit is the latest. Places are numbered from 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, Literal

import numpy as np

from tilery.location import Location
from tilery.runtime.tracebacks import traceback_at

TRACE_BASE = 1 << 15
FULL_TRACE = TRACE_BASE**3  # From here on, a new place replaces the latest.


def message(template: str, *numbers: np.generic) -> str:
    return template.format(*(number.item() for number in numbers))


def paraphrase(template: str, *numbers: np.generic) -> str:
    """Return a message that Python words otherwise, and that no handler may therefore read."""
    return message(template, *numbers)


def decoded(text: np.ndarray[Any, Any]) -> str:
    return text.tobytes().decode()


def restored(cls: type[BaseException], attributes: Sequence[tuple[Any, ...]]) -> BaseException:
    """Return an exception whose `__init__` has run already. A missing attribute is `()`."""
    exception = cls.__new__(cls)
    for name, value in filter(None, attributes):
        object.__setattr__(exception, name, value)
    return exception


def completed(
    exception: BaseException,
    places: Sequence[Location],
    trace: int,
    cause: BaseException | Literal[False] | None,
    context: BaseException | None,
) -> BaseException:
    """Return an exception with its history. A cause that is False was never given."""
    if cause is not False:
        exception.__cause__ = cause
    exception.__context__ = context
    return exception.with_traceback(_traceback(places, trace))


def _traceback(places: Sequence[Location], trace: int) -> TracebackType | None:
    passed: list[Location] = []
    while trace:
        trace, number = divmod(trace, TRACE_BASE)
        passed.append(places[number - 1])
    entries = None
    for place, later in reversed(list(zip(passed, [None, *passed], strict=False))):
        entries = traceback_at(_below(place, later.stack()[1:] if later else []), entries)
    return entries


def _below(place: Location, callers: Sequence[Location]) -> Location:
    """Return a place without the calls that were still in progress when it was raised again."""
    caller = place.caller
    return replace(
        place, caller=None if not caller or caller in callers else _below(caller, callers)
    )
