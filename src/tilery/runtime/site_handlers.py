"""What Python does when compiled code reaches a site: a failure, or a callback."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from tilery.abi.crossing import UnexpectedItemError
from tilery.errors import (
    CallDeclined,
    CallUndone,
    LimitError,
    MissedHandlerError,
    RareOrderError,
    UnsupportedValueError,
)
from tilery.location import Location
from tilery.runtime.artifact import (
    Callback,
    Failure,
    InCallee,
    Site,
)
from tilery.runtime.tracebacks import callers, compiled_part, traceback_at


def is_for_surprise(site: Site) -> bool:
    return isinstance(site, Failure) and site.exception is UnexpectedItemError


def is_limit(site: Site) -> bool:
    return isinstance(site, Failure) and issubclass(site.exception, LimitError)


def is_for_sizes(site: Site) -> bool:
    return isinstance(site, Failure) and site.exception in (CallDeclined, RareOrderError)


def may_miss_handler(site: Site) -> bool:
    if not (isinstance(site, Callback | Failure) and site.loc and site.loc.missed_classes):
        return False
    return isinstance(site, Callback) or (
        site.exception is MemoryError and site.loc.misses(MemoryError)
    )


def note_surprise(event: threading.Event, site: Site, values: tuple[()]) -> CallUndone:
    event.set()
    return CallUndone(site, values)


def handle(
    site: Callback | Failure | InCallee,
    sites: Sequence[Site],
    undoes: bool,
    values: tuple[Any, ...],
    *outcome: object,
) -> BaseException | None:
    """Call a site's function, and return any exception, so that this one stays out of its
    traceback. Only a `Delegate` or a `PureCall` is given an outcome.
    """
    record = 0
    if isinstance(site, InCallee):
        site, values, record = site.site, values[:-1], int(values[-1])
    try:
        function: Callable[..., object] = site.function
        function(*outcome, *values)
    except BaseException as error:
        entries = compiled_part(error.__traceback__) or traceback_at(site.loc, None)
        for caller in map(sites.__getitem__, callers(record)):
            entries = traceback_at(caller, entries) if isinstance(caller, Location) else entries
        is_missed = site.loc and may_miss_handler(site) and site.loc.misses(type(error))
        if site.loc and is_missed and isinstance(error, Exception):
            return _as_limit(error, site.loc, undoes).with_traceback(entries)
        return error.with_traceback(entries)
    return None


def _as_limit(error: Exception, loc: Location, undoes: bool) -> Exception:
    """Return what ends a call in place of an exception that a handler should have seen."""
    message = f"compiled code cannot take this {type(error).__name__} to its handler"
    if undoes:
        return CallUndone(Failure(MissedHandlerError, message, (), loc))
    limit = UnsupportedValueError(message)
    limit.__cause__ = error
    return limit
