"""Tells whether a global table for `str.translate` is still the one that was compiled in."""

from __future__ import annotations

from typing import Any

from tilery.abi.references import Lookup, Reference, resolve

_MAX_ITEMS = 256  # Each call reads them all.
_VALUES = {int, str, type(None)}


def spelling_of(source: Any, kind: str, name: str, attributes: tuple[str, ...]) -> str | None:
    """Return the `repr` of the reference with these parts, or None if it is no plain table."""
    table = resolve(Reference(source, Lookup[kind], name, attributes))
    if type(table) is not dict or len(table) > _MAX_ITEMS:
        return None
    is_plain = set(map(type, table)) <= {int} and set(map(type, table.values())) <= _VALUES
    return repr(table) if is_plain else None
