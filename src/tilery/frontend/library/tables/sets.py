"""`set`."""

from __future__ import annotations

from typing import Any

from tilery.frontend.library.tables.set_tables import SetTable, as_key, is_set
from tilery.frontend.objects.models import models
from tilery.frontend.objects.structs import Tier
from tilery.frontend.objects.table_search import mark_of


@models(set, first_tier=Tier.HEAP)
class Set(SetTable):
    def __init__(self, source: Any = (), /) -> None:
        SetTable.__init__(self)
        self._fill(source)

    def _empty(self) -> Set:
        return Set()

    def add(self, key: Any, /) -> None:
        self._add(key, mark_of(key))

    def discard(self, key: Any, /) -> None:
        frozen = as_key(key)
        self._discard(frozen, mark_of(frozen))

    def remove(self, key: Any, /) -> None:
        frozen = as_key(key)
        if not self._discard(frozen, mark_of(frozen)):
            raise KeyError(key)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        table = self.table
        row = table.next_key()
        key = table.key[row]
        table.remove_key(row)
        return key

    def clear(self) -> None:
        self._clear()

    def copy(self) -> Any:
        return self._made_of(self)

    def update(self, *others: Any) -> None:
        for other in others:
            self._update(other)

    def intersection_update(self, *others: Any) -> None:
        self.table.take_keys(self.intersection(*others).table)

    def difference_update(self, *others: Any) -> None:
        for other in others:
            self._remove_all(other)

    def symmetric_difference_update(self, other: Any, /) -> None:
        self._toggle_all(other)

    def _changed(self, change: Any, other: Any) -> Any:
        if not is_set(other):
            return NotImplemented
        change(self, other)
        return self

    def __ior__(self, other: Any) -> Any:
        return self._changed(Set.update, other)

    def __iand__(self, other: Any) -> Any:
        return self._changed(Set.intersection_update, other)

    def __isub__(self, other: Any) -> Any:
        return self._changed(Set.difference_update, other)

    def __ixor__(self, other: Any) -> Any:
        return self._changed(Set.symmetric_difference_update, other)
