"""Searches and comparisons that lists, tuples and deques share, in the compiled subset."""

from __future__ import annotations

import operator
import sys
from typing import Any, NoReturn

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, kernel_for
from tilery.frontend.core.values import Scalar, Static, Tuple, Value
from tilery.frontend.core.wording import message_of
from tilery.frontend.objects.hashing import is_or_equals
from tilery.frontend.objects.raising import is_caught

_IN_LIST, _IN_TUPLE = message_of([].index, None), message_of(().index, None)


def is_left_to_numpy(function: object, other: Value) -> bool:
    """Return whether NumPy answers an operator between a sequence and this, even one in place."""
    is_number = issubclass(other.cls, np.number | np.bool)
    return issubclass(other.cls, np.ndarray) or (is_number and function is not operator.mul)


@kernel_for(operator.contains)
def contains(container: Any, wanted: Any, /) -> bool:
    if isinstance(container, tuple):
        found = False
        for item in container:
            found = found or is_or_equals(item, wanted)
        return found
    return any(is_or_equals(item, wanted) for item in container)


def index_of(sequence: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    return position_for(
        _IN_LIST if isinstance(sequence, list) else _IN_TUPLE, sequence, wanted, start, stop
    )


def position_for(
    message: str, sequence: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /
) -> int:
    """Return the position of an item, or else do as `not_found`."""
    start, stop = operator.index(start), operator.index(stop)
    start = start + len(sequence) if start < 0 else start
    stop = stop + len(sequence) if stop < 0 else stop
    for position, item in enumerate(sequence):
        if start <= position < stop and is_or_equals(item, wanted):
            return position
    not_found(message, wanted)


def not_found(message: str, wanted: Any) -> NoReturn:  # type: ignore[empty-body]
    """Raise the ValueError of a search. The message is the one for a search for None."""


@implements(not_found)
def _not_found(b: Builder, message: Static, wanted: Value) -> Value:
    rest = message.value.removeprefix("None")
    if rest == message.value:
        b.fail(ValueError, rest)
    if not (is_caught(b, ValueError) and _is_plain(wanted)):  # A plain check is easier to optimise.
        with b.paraphrasing():
            b.fail(ValueError, f"the value{rest}")
    return call(b, _raise_for, wanted, Static(rest))


def _is_plain(value: Value) -> bool:
    if isinstance(value, Tuple):
        return value.cls is tuple and all(map(_is_plain, value.items))
    return isinstance(value, Scalar) or value.cls in (str, bytes, type(None))


def _raise_for(wanted: Any, rest: str) -> None:
    raise ValueError(f"{wanted!r}{rest}")


def count_of(sequence: Any, wanted: Any, /) -> int:
    return sum(1 for item in sequence if is_or_equals(item, wanted))


def are_equal(x: Any, y: Any) -> bool:
    return len(x) == len(y) and all(is_or_equals(x[k], y[k]) for k in range(len(x)))


def are_ordered(relation: Any, x: Any, y: Any) -> Any:
    """Compare two sequences by their first items that differ, or else by their lengths."""
    for k in range(min(len(x), len(y))):
        first, second = x[k], y[k]
        if not is_or_equals(first, second):
            return relation(first, second)
    return relation(len(x), len(y))
