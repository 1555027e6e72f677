"""`range`, whose counter is an int32, an int64 or a uint64, whichever is nearest to its bounds."""

from __future__ import annotations

from dataclasses import replace

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Range, Value
from tilery.numba.core.casting import INT32, INT64, UINT64
from tilery.numba.rules.conversions import as_numbers, cast, kind_of, matched
from tilery.numba.rules.table import RULES

_CASES = tuple((dtype,) * count for dtype in (INT32, INT64, UINT64) for count in (1, 2, 3))


@RULES.replaces(range)
def typed_range(b: Builder, /, *bounds: Value) -> Range | None:
    """Return a range, or None unless it is given numbers. Even floats are taken."""
    if not 1 <= len(given := as_numbers(bounds)) <= 3:
        return None
    dtype = matched(b, "range", _CASES, given)[0]
    numbers = call(b, range, *(cast(x, dtype) for x in given))
    assert isinstance(numbers, Range)
    return replace(numbers, counter=kind_of(dtype))
