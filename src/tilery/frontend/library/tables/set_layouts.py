"""Sets whose keys lie in the slots that they have in a set of CPython's."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.tables.dicts import rolled
from tilery.frontend.library.tables.sets import Set
from tilery.frontend.objects.table_search import mark_of


class _SetBody(ctypes.Structure):
    """The start of `PySetObject`, behind its object header."""

    _fields_ = (
        ("fill", ctypes.c_ssize_t),
        ("used", ctypes.c_ssize_t),
        ("mask", ctypes.c_ssize_t),
        ("table", ctypes.POINTER(ctypes.c_ssize_t * 2)),  # A slot has a key and its hash.
    )


def set_like(b: Builder, keys: set[Any]) -> Value:
    """Return a copy of a set of numbers, or of tuples of them, that has no deleted slots."""
    body = _SetBody.from_address(id(keys) + object.__basicsize__)
    slots = [slot for slot in range(body.mask + 1) if body.table[slot][0]]
    pairs = [constant(pair) for pair in zip(slots, keys, strict=True)]
    return call(b, placed, constant(body.mask + 1), rolled(b, pairs))


def placed(count: int, keys: Iterable[tuple[int, Any]]) -> Set:
    """Return a set of so many slots, given each key with its slot."""
    result = Set()
    result.table.empty_table(count)
    for slot, key in keys:
        result.table.place_key(slot, mark_of(key))
        result.table.key[slot] = key
    return result
