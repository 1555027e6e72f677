"""A log of what a compilation reads outside its arguments, which outlasts a failed compilation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tilery.abi.patches import with_patches
from tilery.abi.references import Capture, Lookup, Query, Reference, resolve


@dataclass(frozen=True)
class Undefined:
    """Stands for the value of a reference that cannot be resolved."""

    error: type[Exception]
    message: str


@dataclass
class LookupLog:
    values: list[tuple[Reference, object]] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)  # They tell which ints were compiled in.


_open_logs: list[LookupLog] = []  # One thread compiles at a time.


@contextmanager
def logging_lookups() -> Iterator[LookupLog]:
    _open_logs.append(log := LookupLog())
    try:
        yield log
    finally:
        _open_logs.pop()


def peek(reference: Reference) -> object:
    """Return the current value, or `Undefined`."""
    try:
        with with_patches():
            return resolve(reference)
    except (NameError, AttributeError) as error:
        return Undefined(NameError if isinstance(error, NameError) else AttributeError, str(error))


def is_undefined(source: Any, kind: str, name: str, attributes: tuple[str, ...]) -> bool:
    """Return whether the reference that has these parts cannot be resolved."""
    return isinstance(peek(Reference(source, Lookup[kind], name, attributes)), Undefined)


def look_up(reference: Reference) -> object:
    """Return the current value, or `Undefined`, and log it."""
    value = peek(reference)
    for log in _open_logs[-1:]:
        log.values.append((reference, value))
    return value


def look_up_query(function: Callable[..., object], *objects: object) -> object:
    """Return what a function gives for these objects, and log it."""
    return look_up(Reference(Query(function, objects), Lookup.QUERY))


def log_capture(capture: Capture) -> None:
    for log in _open_logs[-1:]:
        log.captures.append(capture)
