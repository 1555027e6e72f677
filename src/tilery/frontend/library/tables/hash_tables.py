"""What the dicts that are hash tables share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.tables.mappings import MISSING, Mapping
from tilery.frontend.library.tables.views import KEYS, VALUES
from tilery.frontend.objects.table_probes import note_removed, size_of, table_for
from tilery.frontend.objects.table_search import find_entry, tag_of
from tilery.frontend.objects.tables import Table
from tilery.runtime.native.dict_tables import INDEX_WIDTH
from tilery.runtime.native.tables import FEWEST_ROWS


class HashTable(Mapping):
    def __init__(self) -> None:
        self.table = Table(INDEX_WIDTH)

    def _empty(self) -> Any:
        """Return an empty dict of the same class."""
        raise NotImplementedError

    def _missing(self, key: Any) -> Any:
        raise KeyError(key)

    def __len__(self) -> Any:
        return size_of(self)

    def __contains__(self, key: Any) -> Any:
        return find_entry(table_for(self, key), key, tag_of(key)) >= 0

    def __getitem__(self, key: Any) -> Any:
        table = table_for(self, key)
        row = find_entry(table, key, tag_of(key))
        return table.value[row] if row >= 0 else self._missing(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        table, tag = table_for(self, key), tag_of(key)
        row = find_entry(table, key, tag)
        if row < 0:
            row = table.add_entry(tag)
            table.key[row] = key
        table.value[row] = value

    def __delitem__(self, key: Any) -> None:
        row = self._row_of(key)
        note_removed(self, key)
        table_for(self, key).remove_entry(row)

    def _row_of(self, key: Any) -> Any:
        row = find_entry(table_for(self, key), key, tag_of(key))
        if row < 0:
            raise KeyError(key)
        return row

    def get(self, key: Any, default: Any = None, /) -> Any:
        table = table_for(self, key)
        row = find_entry(table, key, tag_of(key))
        return table.value[row] if row >= 0 else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        table, tag = table_for(self, key), tag_of(key)
        row = find_entry(table, key, tag)
        if row < 0:
            row = table.add_entry(tag)
            table.key[row] = key
            table.value[row] = default
        return table.value[row]

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        table = table_for(self, key)
        row = find_entry(table, key, tag_of(key))
        if row >= 0:
            value = table.value[row]
            note_removed(self, key)
            table.remove_entry(row)
            return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        return self._pop_row(self.table.taken_rows - 1)

    def _pop_row(self, row: Any) -> tuple[Any, Any]:
        table = self.table
        item = table.key[row], table.value[row]
        table.remove_entry(row)
        return item

    def clear(self) -> None:
        self.table.empty_table(FEWEST_ROWS)

    def copy(self) -> Any:
        result = self._empty()
        result.table.copy_entries(self.table)
        return result

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        result = self.copy()
        Mapping._update(result, other)
        return result

    def __ror__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        result = self._empty()
        Mapping._update(result, other)
        Mapping._update(result, self)
        return result

    def _walk(self, part: object, backwards: bool) -> Iterator[Any]:
        table = self.table
        first, end = table.first_entry, table.taken_rows
        rows = range(end - 1, first - 1, -1) if backwards else range(first, end)
        return self._visit(part, rows, table.key_count, table.change_count)

    def _visit(self, part: object, rows: range, size: int, changes: int) -> Iterator[Any]:
        table = self.table
        for row in rows:
            if table.change_count != changes:
                self._report_change(size, False)
            if table.mark[row]:
                if part is KEYS:
                    yield table.key[row]
                else:
                    yield table.value[row] if part is VALUES else (table.key[row], table.value[row])
        if table.change_count != changes:
            self._report_change(size, True)

    def _report_change(self, size: int, is_over: bool) -> None:
        if self.table.key_count != size:
            raise RuntimeError("dictionary changed size during iteration")
        # What CPython does now depends on when its table grows.
        raise UnsupportedValueError("a dict's keys were replaced during iteration")
