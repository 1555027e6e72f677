"""What every kind of dict does, in terms of a few operations of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tilery.frontend.library.tables.views import (
    ITEMS,
    KEYS,
    ItemsView,
    KeysView,
    ValuesView,
)
from tilery.frontend.objects.hashing import is_or_equals

MISSING: Any = object()


class Mapping:
    """A subclass also has `len`, `in` and subscripts."""

    def _walk(self, part: object, backwards: bool) -> Iterator[Any]:
        """Return an iterator over the `KEYS`, the `VALUES` or the `ITEMS`."""
        raise NotImplementedError

    @classmethod
    def fromkeys(cls: Any, iterable: Any, value: Any = None) -> Any:
        result = cls()
        for key in iterable:
            result[key] = value
        return result

    def __iter__(self) -> Iterator[Any]:
        return self._walk(KEYS, False)

    def __reversed__(self) -> Iterator[Any]:
        return self._walk(KEYS, True)

    def keys(self) -> Any:
        return KeysView(self)

    def values(self) -> Any:
        return ValuesView(self)

    def items(self) -> Any:
        return ItemsView(self)

    def _update(self: Any, source: Any, /) -> None:
        """Do as `update`, which takes keywords too."""
        if isinstance(source, dict):
            for key, value in items_of(source):
                self[key] = value
        elif hasattr(source, "keys"):
            for key in list(source.keys()):
                self[key] = source[key]
        else:
            for key, value in source:
                self[key] = value

    def __ior__(self, other: Any) -> Any:
        self._update(other)
        return self

    def __eq__(self: Any, other: Any) -> Any:
        return isinstance(other, dict) and have_same_items(self, other)


def have_same_items(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    for key, value in items_of(first):
        if key not in second or not is_or_equals(value, second[key]):
            return False
    return True


def items_of(mapping: Any) -> Any:
    return mapping._walk(ITEMS, False)
