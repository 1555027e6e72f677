"""What sets and frozen sets share. Each step is CPython's, so that the keys lie in its order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tilery.frontend.objects.table_probes import note_added, note_removed, size_of, table_for
from tilery.frontend.objects.table_search import find_key, mark_of
from tilery.frontend.objects.tables import Table
from tilery.runtime.native.set_tables import DELETED
from tilery.runtime.native.tables import FEWEST_ROWS

_SET_VIEWS: tuple[type, type] = type({}.keys()), type({}.items())
_FIRST_ROW = np.int64(0)  # Arithmetic on this needs no checks.


class SetTable:
    def __init__(self) -> None:
        self.table = Table(0)

    def _empty(self) -> Any:
        """Return an empty set of the same class."""
        raise NotImplementedError

    def _has(self, key: Any, mark: Any) -> Any:
        return find_key(table_for(self, key), key, mark) >= 0

    def _add(self, key: Any, mark: Any) -> None:
        table = table_for(self, key)
        if find_key(table, key, mark) < 0:
            note_added(self, key)
            row = table.add_key(mark)
            table.key[row] = key

    def _discard(self, key: Any, mark: Any) -> Any:
        table = table_for(self, key)
        row = find_key(table, key, mark)
        if row >= 0:
            note_removed(self, key)
            table.remove_key(row)
        return row >= 0

    def _clear(self) -> None:
        self.table.empty_table(FEWEST_ROWS)

    def _marked(self, size: int) -> Iterator[tuple[Any, Any]]:
        """Yield each key with its mark. The table may change meanwhile, if the size does not."""
        table, row = self.table, _FIRST_ROW
        while table.key_count == size:
            if row >= table.row_count:
                return
            mark = table.mark[row]
            if mark != 0 and mark != DELETED:
                yield table.key[row], mark
            row += 1
        raise RuntimeError("Set changed size during iteration")

    def _fill(self, source: Any) -> None:
        """Do as `_update`, to a new set."""
        if not isinstance(source, SetTable):
            self._update(source)
            return
        self.table.expect_keys(len(source))
        self.table.copy_keys(source.table)

    def _update(self, source: Any) -> None:
        if isinstance(source, SetTable):
            if source is self or not source:
                return
            self.table.expect_keys(len(source))
            if not self.table.taken_rows:
                self.table.copy_keys(source.table)
                return
        elif _is_plain_dict(source):
            self.table.expect_keys(len(source))
        for key, mark in marked(source):
            self._add(key, mark)

    def _remove_all(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        for key, mark in marked(other):
            self._discard(key, mark)
        self.table.shed_deleted()

    def _toggle_all(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        keys = other if is_set(other) or _is_plain_dict(other) else self._made_of(other)
        for key, mark in marked(keys):
            if not self._discard(key, mark):
                self._add(key, mark)

    def _made_of(self, source: Any) -> Any:
        result = self._empty()
        result._fill(source)
        return result

    def _intersection(self, other: Any) -> Any:
        if other is self:
            return self._made_of(self)
        result = self._empty()
        if is_set(other) and len(other) > len(self):
            result._add_common(self, other)
        else:
            result._add_common(other, self)
        return result

    def _add_common(self, keys: Any, holder: SetTable) -> None:
        for key, mark in marked(keys):
            if holder._has(key, mark):
                self._add(key, mark)
                if len(self) >= len(holder):
                    return

    def _difference(self, other: Any) -> Any:
        if (is_set(other) or _is_plain_dict(other)) and len(self) >> 2 <= len(other):
            result = self._empty()
            for key, mark in marked(self):
                if not (other._has(key, mark) if is_set(other) else key in other):
                    result._add(key, mark)
        else:
            result = self._made_of(self)
            result._remove_all(other)
        return result

    def __len__(self) -> Any:
        return size_of(self)

    def __contains__(self, key: Any) -> Any:
        key = as_key(key)
        return self._has(key, mark_of(key))

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in marked(self))

    def union(self, *others: Any) -> Any:
        result = self._made_of(self)
        for other in others:
            if other is not self:
                result._update(other)
        return result

    def intersection(self, *others: Any) -> Any:
        result = self if others else self._made_of(self)
        for other in others:
            result = result._intersection(other)
        return result

    def difference(self, *others: Any) -> Any:
        result = self._difference(others[0]) if others else self._made_of(self)
        for other in others[1:]:
            result._remove_all(other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        result = self._made_of(other)
        result._toggle_all(self)
        return result

    def isdisjoint(self, other: Any, /) -> bool:
        if is_set(other) and len(other) > len(self):
            return not _any_is(True, self, other)
        return not _any_is(True, other, self)

    def issubset(self, other: Any, /) -> bool:
        table = other if is_set(other) else self._made_of(other)
        return len(self) <= len(table) and not _any_is(False, self, table)

    def issuperset(self, other: Any, /) -> bool:
        return not _any_is(False, other, self)

    def __or__(self, other: Any) -> Any:
        return self.union(other) if is_set(other) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self._intersection(other) if is_set(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self._difference(other) if is_set(other) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other) if is_set(other) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        if is_set(other):
            return len(self) == len(other) and self.issubset(other)
        return NotImplemented if isinstance(other, _SET_VIEWS) else False

    def __le__(self, other: Any) -> Any:
        return self.issubset(other) if is_set(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self.issubset(other) if is_set(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return other <= self if is_set(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return other < self if is_set(other) else NotImplemented


def is_set(value: Any) -> bool:
    return isinstance(value, SetTable)


def _is_plain_dict(value: Any) -> bool:
    return isinstance(value, dict) and type(value) is dict  # An iterator's type may be unknown.


def marked(keys: Any) -> Iterable[tuple[Any, Any]]:
    """Return an iterator over some keys, each with its mark."""
    if isinstance(keys, SetTable):
        return keys._marked(len(keys))
    return ((key, mark_of(key)) for key in keys)


def as_key(key: Any) -> Any:
    """Return what a set looks for: a frozen set in place of another set."""
    return frozenset(key) if isinstance(key, set) else key


def _any_is(present: bool, keys: Any, table: SetTable) -> bool:
    return any(table._has(key, mark) == present for key, mark in marked(keys))
