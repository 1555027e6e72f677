"""The forms in which dicts and sets cross the boundary. See `objects.forms`."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tilery.abi.crossing import SETTINGS
from tilery.abi.models.objects import Missing
from tilery.abi.signature import Sig
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import NumberType, RecordType, TypeSet
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import PY_INT, Static, Tuple, Value, ValueType, integer
from tilery.frontend.library.tables.counters import CountingTable
from tilery.frontend.library.tables.default_dicts import DefaultDict
from tilery.frontend.library.tables.dicts import Dict
from tilery.frontend.library.tables.frozen_sets import FrozenSet
from tilery.frontend.library.tables.ordered_dicts import OrderedTable
from tilery.frontend.library.tables.sets import Set
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.forms import (
    ITEM_FORMS,
    ItemForm,
    Reference,
    class_of,
)
from tilery.frontend.objects.given import MISSING, either
from tilery.frontend.objects.heap_structs import HeapType
from tilery.frontend.objects.table_search import mark_of, tag_of
from tilery.frontend.objects.tables import TableType
from tilery.ir.expressions import Expr
from tilery.runtime.native.set_tables import DELETED
from tilery.runtime.native.tables import FEWEST_ROWS


class _DictForm(ItemForm):
    def __init__(self, model: type) -> None:
        self._model = model

    def names(self, type_: Reference) -> Sequence[str | int]:
        return (*SETTINGS.get(class_of(type_), ()), 0, 1)

    def make(self, b: Builder, count: Expr, settings: Sequence[Value]) -> Value:
        mapping = call(b, self._model, *settings)
        call(b, _reserve, mapping, integer(count))
        return mapping

    def put(self, b: Builder, container: Value, position: Expr, item: Sequence[Value]) -> None:
        call(b, _add_entry, container, *item)

    def empty(self, b: Builder, container: Value, settings: Sequence[Value]) -> None:
        call(b, _empty, container)

    def settings(self, b: Builder, container: Value) -> dict[str, Value]:
        return {name: get_attribute(b, container, name) for name in SETTINGS.get(container.cls, ())}

    def items(self, b: Builder, container: Value) -> Value:
        return call(b, _entries, container)


def _reserve(mapping: Any, count: int) -> None:
    if count > FEWEST_ROWS:
        mapping.table.empty_table(count)


def _empty(container: Any) -> None:
    container.table.empty_table(0)


def _add_entry(mapping: Any, key: Any, value: Any) -> None:
    table = mapping.table
    row = table.add_entry(tag_of(key))
    table.key[row] = key
    table.value[row] = value


def _entries(mapping: Any) -> Iterator[tuple[Any, Any]]:
    table = mapping.table
    for row in range(table.first_entry, table.taken_rows):
        if table.mark[row]:
            yield table.key[row], table.value[row]


class _SetForm(ItemForm):
    """Where the keys' order is CPython's, the table crosses as it is. See `native.containers`."""

    def __init__(self, model: type) -> None:
        self._model = model

    def names(self, type_: Reference) -> Sequence[str | int]:
        return ("slots", "finger", 0, 1) if _has_numbers(type_) else (0,)

    def columns(self, type_: Reference, guess: Sequence[Sig]) -> Sequence[Sig]:
        return (PY_INT, PY_INT, either(*guess, MISSING), PY_INT) if _has_numbers(type_) else guess

    def make(self, b: Builder, count: Expr, settings: Sequence[Value]) -> Value:
        keys = call(b, self._model)
        if settings:
            call(b, _lay_out, keys, *settings)
        return keys

    def put(self, b: Builder, container: Value, position: Expr, item: Sequence[Value]) -> None:
        def put_one(key: Value) -> Value:
            if key == Static(Missing):
                return call(b, _put_deleted, container, *item[1:])
            return call(b, _put_in_row if item[1:] else _add_key, container, key, *item[1:])

        each(b, put_one, item[0])

    def empty(self, b: Builder, container: Value, settings: Sequence[Value]) -> None:
        call(b, _lay_out if settings else _empty, container, *settings)

    def settings(self, b: Builder, container: Value) -> dict[str, Value]:
        if not _has_numbers(container.value_type()):
            return {}
        table = get_attribute(b, container, "table", is_library=True)
        counts = {"slots": "row_count", "finger": "pop_row"}
        return {name: get_attribute(b, table, count) for name, count in counts.items()}

    def items(self, b: Builder, container: Value) -> Value:
        return call(b, _taken_rows if _has_numbers(container.value_type()) else _keys, container)


def _has_numbers(type_: ValueType) -> bool:
    """Return whether a type of set is loaded whole, and has only numbers or tuples of them."""

    def is_numeric(member: ValueType) -> bool:
        if isinstance(member, RecordType) and member.make is Tuple:
            return all(is_numeric(x) for item in member.items for x in item.members.values())
        return isinstance(member, NumberType)

    assert isinstance(type_, HeapType)
    if type_.translation.is_lazy_at(type_.site):
        return False
    (table,) = type_.fields.types["table"].members.values()
    assert isinstance(table, TableType)
    return all(map(is_numeric, table.columns.types.get("key", TypeSet({})).members.values()))


def _lay_out(keys: Any, count: int, finger: int) -> None:
    keys.table.empty_table(count)
    keys.table.pop_from(finger)


def _put_deleted(keys: Any, row: int) -> None:
    keys.table.place_key(row, DELETED)


def _put_in_row(keys: Any, key: Any, row: int) -> None:
    keys.table.place_key(row, mark_of(key))
    keys.table.key[row] = key


def _add_key(keys: Any, key: Any) -> None:
    table = keys.table
    table.key[table.add_key(mark_of(key))] = key


def _taken_rows(keys: Any) -> Iterator[tuple[Any, int]]:
    table = keys.table
    for row in range(table.row_count):
        if mark := table.mark[row]:
            key = table.key[row] if mark != DELETED else Missing
            yield key, row if key == key else -1


def _keys(keys: Any) -> Iterator[tuple[Any]]:
    table = keys.table
    for row in range(table.row_count):
        if table.mark[row] != 0 and table.mark[row] != DELETED:
            yield (table.key[row],)


ITEM_FORMS[dict] = _DictForm(Dict)
ITEM_FORMS[defaultdict] = _DictForm(DefaultDict)
ITEM_FORMS[Counter] = _DictForm(CountingTable)
ITEM_FORMS[OrderedDict] = _DictForm(OrderedTable)
ITEM_FORMS[set] = _SetForm(Set)
ITEM_FORMS[frozenset] = _SetForm(FrozenSet)
