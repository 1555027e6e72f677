"""Searches and comparisons that lists, tuples and deques share, in the compiled subset."""

from __future__ import annotations

import operator
import sys
from typing import Any

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.objects.hashing import is_or_equals


@kernel_for(operator.contains)
def contains(container: Any, wanted: Any, /) -> bool:
    if isinstance(container, tuple):
        found = False
        for item in container:
            found = found or is_or_equals(item, wanted)
        return found
    return any(is_or_equals(item, wanted) for item in container)


def index_of(sequence: Any, wanted: Any, start: int = 0, stop: int = sys.maxsize, /) -> int:
    start, stop = operator.index(start), operator.index(stop)
    start = start + len(sequence) if start < 0 else start
    stop = stop + len(sequence) if stop < 0 else stop
    for position, item in enumerate(sequence):
        if start <= position < stop and is_or_equals(item, wanted):
            return position
    raise ValueError("the value is not in the sequence")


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
