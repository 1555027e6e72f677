"""`collections.OrderedDict`."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from tilery.frontend.library.tables.dicts import models_table
from tilery.frontend.library.tables.hash_tables import HashTable
from tilery.frontend.library.tables.mappings import have_same_items
from tilery.frontend.objects.hashing import same_key


@models_table(OrderedDict)
class OrderedTable(HashTable):
    def __init__(self, source: Any = (), /) -> None:
        HashTable.__init__(self)
        self._update(source)

    def _empty(self) -> OrderedTable:
        return OrderedTable()

    def _end(self, last: bool) -> Any:
        return self.table.taken_rows - 1 if last else self.table.first_entry

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        if not self:
            raise KeyError("dictionary is empty")
        return self._pop_row(self._end(last))

    def move_to_end(self, key: Any, last: bool = True) -> None:
        row = self._row_of(key)
        if row != self._end(last):
            self.table.move_entry(row, bool(last))

    def __eq__(self, other: Any) -> Any:
        if not (isinstance(other, dict) and have_same_items(self, other)):
            return False
        if not isinstance(other, OrderedDict):
            return True
        return all(same_key(x, y) for x, y in zip(list(self), list(other)))  # noqa: B905

    def _report_change(self, size: int, is_over: bool) -> None:
        if not is_over:
            raise RuntimeError("OrderedDict mutated during iteration")
