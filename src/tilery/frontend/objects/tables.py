"""The storage of a dict or a set, as the compiled subset sees it.

Compiled code searches a table, and reads and writes its keys and values, whose types belong to the
place where it is made. All else is the same for every type, and is left to the run-time library.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.table_routines import TableRoutine
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import attribute, implements, method
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import IN_MEMORY, Key, Scalar, Value, ValueType, extent
from tilery.frontend.core.words import from_word, to_word
from tilery.frontend.objects.heap_structs import Fields, address_of_word
from tilery.ir.expressions import AddressOf, AliasSet, Buffer, Const, Expr, OwnerOf
from tilery.ir.statements import NO_EFFECTS, Allocate, Bind, Call, Section, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type
from tilery.runtime.native import tables

_BLOCKS = 2  # The header starts with so many references.
_COLUMNS = ("mark", "key", "value")
_COUNTS = ("row_count", "key_count", "change_count", "first_entry", "taken_rows", "pop_row")
_ALLOCATING = {"open_table", "empty_table", "add_entry", "copy_entries", "move_entry"}
_ALLOCATING |= {"add_key", "expect_keys", "shed_deleted"}


class Table:
    """`Table(n)` is empty, and its index has n slots for each row.

    `table.key[row]` reads or assigns a cell of one of the `_COLUMNS`, with no check of the row. The
    `_COUNTS` are attributes. Each `TableRoutine` is a method, which may raise MemoryError.
    """

    def __init__(self, index_width: int) -> None: ...

    def __getattr__(self, name: str) -> Any: ...


def _buffer(name: str, type_: Type, rank: int) -> Buffer:
    """All of a table is one part of memory, so a call that writes the header covers the rows."""
    return Buffer(name, type_, rank, AliasSet.FIELDS, "hash table")


@dataclass(frozen=True)
class TableType(ValueType):
    translation: Translation = field(compare=False, repr=False)
    site: Hashable

    @property
    def key(self) -> Hashable:
        return Table

    @property
    def declares_buffers(self) -> bool:
        return True

    @property
    def columns(self) -> Fields:
        found = self.translation.type_set(self.site).members.get(Fields, Fields({}))
        assert isinstance(found, Fields)
        return found

    def width(self, block: Type) -> int:
        """Return how many words a row has in the block of numbers, or in that of references."""
        columns = self.columns
        return columns.references if block == OWNER else 1 + len(columns.words) - columns.references

    def admit(self, name: str, value: Value) -> None:
        types = TypeSet.of(value)
        types.check_lifetime(IN_MEMORY)
        self.translation.widen(self.site, TypeSet({Fields: Fields({name: types})}))

    def join(self, other: TableType) -> TableType:
        self.translation.unify(self.site, other.site)
        return self

    def slots(self) -> dict[Key, Type]:
        return {("header",): OWNER}

    def pack(self, value: TableStorage) -> dict[Key, Expr]:
        return {("header",): OwnerOf(value.header)}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> TableStorage:
        owner, header = slots["header",], _buffer(name, INDEX, 1)
        shape = (b.let(expr_builders.select(held, tables.Table.WORDS, 0)),)
        b.emit(Bind(header, owner, address_of_word(owner, 0), shape, (Const(WORD),)))
        return TableStorage(self, header)


@dataclass(frozen=True)
class TableStorage(Value):
    reference: TableType
    header: Buffer

    @property
    def cls(self) -> type:
        return Table

    def value_type(self) -> TableType:
        return self.reference

    def read(self, b: Builder, name: str) -> Expr:
        """Return a field of the header."""
        return b.load(self.header, Const(OFFSETS[name] // WORD))

    def view(self, b: Builder, type_: Type, address: Expr, count: Expr, width: int) -> Buffer:
        """Return some rows of words. They last only until the next call of a routine."""
        rows, strides = _buffer("rows", type_, 2), (Const(width * WORD), Const(WORD))
        start = expr_builders.cast(address, ADDRESS)
        b.emit(Bind(rows, OwnerOf(self.header), start, (count, Const(width)), strides))
        return rows

    def rows(self, b: Builder, block: Type) -> Buffer:
        address = self.read(b, "reference_rows" if block == OWNER else "number_rows")
        return self.view(b, block, address, self.read(b, "row_count"), self.reference.width(block))

    def mark(self, b: Builder, row: Expr) -> Expr:
        return b.load(self.rows(b, INDEX), row, Const(0))

    def load(self, b: Builder, name: str, row: Expr) -> Value:
        if (types := self.reference.columns.types.get(name)) is None:
            b.fail(SystemError, "a free row was read")  # Nothing is ever stored in this column.
        slots, cells = {}, self._cells(b, name)
        for key, type_ in types.slots().items():
            rows, place = cells[key]
            word = b.load(rows, row, place)
            slots[key] = word if rows.type == type_ else b.let(from_word(word, type_))
        return types.unpack(b, slots, name)

    def store(self, b: Builder, name: str, row: Expr, value: Value) -> None:
        self.reference.admit(name, value)
        b.translation.shadows.note_write(self.reference.site)
        slots = self.reference.columns.types[name].pack_all(value)
        for (rows, place), slot in zip(self._cells(b, name).values(), slots, strict=True):
            b.emit(Store(rows, (row, place), slot if rows.type == OWNER else to_word(slot)))

    def _cells(self, b: Builder, name: str) -> dict[Key, tuple[Buffer, Const]]:
        """Return the rows that have each slot of a column, and its place in them."""
        columns = self.reference.columns
        blocks = {k: x if x == OWNER else INDEX for k, x in columns.types[name].slots().items()}
        views = {block: self.rows(b, block) for block in dict.fromkeys(blocks.values())}
        shifts = {OWNER: 0, INDEX: 1 - columns.references}
        return {
            k: (views[x], Const(columns.words[name, *k] + shifts[x])) for k, x in blocks.items()
        }


@dataclass(frozen=True)
class _Column(Value):
    table: TableStorage
    name: str

    @property
    def cls(self) -> type:
        return _Column


def _run(routine: TableRoutine, b: Builder, table: TableStorage, /, *operands: Value) -> Value:
    """Call a routine. Another table among its operands gets the same types."""
    b.translation.shadows.note_write(table.reference.site)
    args: list[Expr] = []
    sections = []
    for operand in (table, *operands):
        if isinstance(operand, TableStorage):
            table.reference.join(operand.reference)
            address = AddressOf(operand.header)
            is_written = not args or routine is TableRoutine.TAKE_KEYS
            sections.append(Section(address, (Const(0),), frozenset({0}), len(args), is_written))
            args.append(OwnerOf(operand.header))
        else:
            args.append(convert.index(b, operand))
    result, effects = b.fresh("row"), NO_EFFECTS._replace(allocates=routine in _ALLOCATING)
    b.emit(Call((result,), routine, tuple(args), tuple(sections), effects, foreign=True))
    if routine in _ALLOCATING:
        b.check(expr_builders.ne(result, tables.NO_MEMORY), MemoryError, "cannot grow a hash table")
    return Scalar.numpy(result)


@implements(Table)
def _new(b: Builder, index_width: Value, /) -> Value:
    reference, header = TableType(b.translation, ("table", b.site)), _buffer("table", INDEX, 1)
    b.emit(Allocate(header, (Const(tables.Table.WORDS),), zeroed=True, references=_BLOCKS))
    table = TableStorage(reference, header)
    widths = (extent(Const(reference.width(block))) for block in (INDEX, OWNER))
    _run(TableRoutine.OPEN_TABLE, b, table, *widths, index_width)
    return table


@implements(operator.getitem, on=_Column, first=True, unions=True)
def _load(b: Builder, column: _Column, row: Value, /) -> Value:
    if column.name == "mark":
        return Scalar.numpy(column.table.mark(b, convert.index(b, row)))
    return column.table.load(b, column.name, convert.index(b, row))


@implements(operator.setitem, on=_Column, first=True, unions=True)
def _store(b: Builder, column: _Column, row: Value, value: Value, /) -> None:
    column.table.store(b, column.name, convert.index(b, row), value)


def _column(name: str, b: Builder, table: TableStorage) -> Value:
    return _Column(table, name)


def _count(name: str, b: Builder, table: TableStorage) -> Value:
    return extent(table.read(b, name))


for _name in _COLUMNS:
    attribute(TableStorage, _name)(partial(_column, _name))
for _name in _COUNTS:
    attribute(TableStorage, _name)(partial(_count, _name))
for _name in (*_COLUMNS, *_COUNTS, *TableRoutine):
    setattr(Table, _name, None)  # Only what the class has is looked up.
for _routine in TableRoutine:
    method(TableStorage, _routine, unions=True)(partial(_run, _routine))
