"""Searches and comparisons that lists, tuples and deques share, in the compiled subset."""

from __future__ import annotations

import operator
import sys
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements, kernel_for
from tilery.frontend.core.values import Record, Scalar, Static, Value, constant


def _has_identity(item: Any) -> Any:
    """Return a constant: whether compiled code can tell the object from an equal one."""


@implements(_has_identity)
def _emit_has_identity(b: Builder, item: Value) -> Value:
    is_immutable = issubclass(item.cls, str | bytes | tuple)
    return constant(not (is_immutable or isinstance(item, Scalar | Record | Static)))


def is_same_item(x: Any, y: Any) -> bool:
    """Return whether a container takes two items for equal. It asks `==` only of distinct ones."""
    return (_has_identity(x) and _has_identity(y) and x is y) or bool(x == y)


@kernel_for(operator.contains)
def contains(container: Any, wanted: Any, /) -> bool:
    if isinstance(container, tuple):
        found = False
        for item in container:
            found = found or is_same_item(item, wanted)
        return found
    return any(is_same_item(item, wanted) for item in container)


def index_of(sequence: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    start, stop = operator.index(start), operator.index(stop)
    start = start + len(sequence) if start < 0 else start
    stop = stop + len(sequence) if stop < 0 else stop
    for position, item in enumerate(sequence):
        if start <= position < stop and is_same_item(item, wanted):
            return position
    raise ValueError("the value is not in the sequence")


def count_of(sequence: Any, wanted: Any, /) -> int:
    return sum(1 for item in sequence if is_same_item(item, wanted))


def are_equal(x: Any, y: Any) -> bool:
    return len(x) == len(y) and all(is_same_item(x[k], y[k]) for k in range(len(x)))


def are_ordered(relation: Any, x: Any, y: Any) -> Any:
    """Compare two sequences by their first items that differ, or else by their lengths."""
    for k in range(min(len(x), len(y))):
        first, second = x[k], y[k]
        if not is_same_item(first, second):
            return relation(first, second)
    return relation(len(x), len(y))
