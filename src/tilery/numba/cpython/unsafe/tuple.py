"""Operations on tuples that Python lacks."""

from __future__ import annotations

from typing import Any


def tuple_setitem(tup: Any, idx: Any, val: Any) -> Any:
    """Return a copy of a tuple whose items have one type, with one of them replaced."""
    items = list(tup)
    items[idx] = val
    return tuple(items)


def build_full_slice_tuple(sz: Any) -> Any:
    """Return a subscript that takes all of so many axes."""
    return (slice(None),) * sz


def unpack_single_tuple(tup: Any) -> Any:
    (item,) = tup
    return item
