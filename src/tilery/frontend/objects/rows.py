"""A fixed number of rows with named columns, of which hash tables are made.

`rows.key[i]` reads or assigns a cell, with no check of the subscript. A row's numbers lie together
in one block, and its references in another. The columns' types belong to the place where the rows
are made, as those of a list's items do. Every row has a `mark`, an `np.int64` that starts as 0.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tilery.abi.native.language import WORD
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import attribute, implements, method
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import IN_MEMORY, Key, Scalar, Value, ValueType
from tilery.frontend.core.words import from_word, to_word
from tilery.frontend.objects.heap_structs import Fields, address_of_word
from tilery.ir.expressions import AliasSet, Buffer, Const, Expr, OwnerOf
from tilery.ir.statements import Allocate, Bind, Store
from tilery.ir.types import INDEX, OWNER, Type

_MARKS = Fields({"mark": TypeSet.of(Scalar.numpy(Const(0))).general()})
_NO_BLOCK = Const(0, type=OWNER)


class Rows:
    """This is what the compiled subset sees. `Rows(count)` makes so many empty rows."""

    count: Any = None
    mark: Any = None
    key: Any = None
    value: Any = None

    def __init__(self, count: Any) -> None: ...

    def like(self, count: Any) -> Any:
        """Return so many empty rows, which share these ones' types."""

    def copy_row(self, target: Any, source: Rows, position: Any) -> None:
        """Copy a row from rows that share these ones' types."""

    def clear_row(self, position: Any) -> None:
        """Make a row empty, and drop its references."""


@dataclass(frozen=True)
class RowsType(ValueType):
    translation: Translation = field(compare=False, repr=False)
    site: Hashable

    @property
    def key(self) -> Hashable:
        return Rows

    @property
    def declares_buffers(self) -> bool:
        return True

    @property
    def columns(self) -> Fields:
        found = self.translation.type_set(self.site).members.get(Fields, _MARKS)
        assert isinstance(found, Fields)
        return found

    @property
    def widths(self) -> dict[Type, int]:
        """How many words a row has in the block of numbers, and in that of references."""
        columns = self.columns
        return {INDEX: len(columns.words) - columns.references, OWNER: columns.references}

    def admit(self, name: str, value: Value) -> None:
        types = TypeSet.of(value)
        types.check_lifetime(IN_MEMORY)
        self.translation.widen(self.site, TypeSet({Fields: _MARKS.join(Fields({name: types}))}))

    def join(self, other: RowsType) -> RowsType:
        self.translation.unify(self.site, other.site)
        return self

    def slots(self) -> dict[Key, Type]:
        return {("count",): INDEX, (INDEX,): OWNER, (OWNER,): OWNER}

    def pack(self, value: RowsValue) -> dict[Key, Expr]:
        owners: dict[Key, Expr] = {(x,): _NO_BLOCK for x in (INDEX, OWNER)}
        owners |= {(block.type,): OwnerOf(block) for block in value.blocks}
        return {("count",): value.count} | owners

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> RowsValue:
        count, blocks = b.let(expr_builders.select(held, slots["count",], 0)), self.blocks(name)
        for block, width in blocks.items():
            owner, strides = slots[block.type,], (Const(width * WORD), Const(WORD))
            b.emit(Bind(block, owner, address_of_word(owner, 0), (count, Const(width)), strides))
        return RowsValue(self, count, tuple(blocks))

    def blocks(self, name: str) -> dict[Buffer, int]:
        """Return a buffer for each block that is needed, with its width."""
        widths = self.widths.items()
        return {Buffer(name, x, 2, AliasSet.FIELDS, f"rows of {x}"): n for x, n in widths if n}

    def allocate(self, b: Builder, count: Value) -> RowsValue:
        length, blocks = convert.index(b, count), self.blocks("rows")
        for block, width in blocks.items():
            # Cycles are found among structs' blocks. With no count, every word is a reference.
            references = 0 if block.type == OWNER else None
            b.emit(Allocate(block, (length, Const(width)), zeroed=True, references=references))
        return RowsValue(self, length, tuple(blocks))


@dataclass(frozen=True)
class RowsValue(Value):
    reference: RowsType
    count: Expr
    blocks: tuple[Buffer, ...]

    @property
    def cls(self) -> type:
        return Rows

    def value_type(self) -> RowsType:
        return self.reference

    def cells(self, name: str) -> dict[Key, tuple[Buffer, Const]]:
        """Return the block of each slot of a column, and its place in a row."""
        columns, cells = self.reference.columns, {}
        for key, type_ in columns.types[name].slots().items():
            word = columns.words[name, *key]
            if type_ == OWNER:  # In a stale attempt, their block may be missing.
                cells[key] = self.blocks[-1], Const(word)
            else:
                cells[key] = self.blocks[0], Const(word - columns.references)
        return cells


@dataclass(frozen=True)
class _Column(Value):
    rows: RowsValue
    name: str

    @property
    def cls(self) -> type:
        return _Column


implements(Rows)(lambda b, count: RowsType(b.translation, ("rows", b.site)).allocate(b, count))
method(RowsValue, "like")(lambda b, rows, count: rows.reference.allocate(b, count))
attribute(RowsValue, "count")(lambda b, rows: Scalar.numpy(rows.count))
for _name in ("mark", "key", "value"):
    attribute(RowsValue, _name)(partial(lambda name, b, rows: _Column(rows, name), _name))


@implements(operator.getitem, on=_Column, first=True)
def _load(b: Builder, column: _Column, position: Scalar, /) -> Value:
    types = column.rows.reference.columns.types.get(column.name)
    if types is None:
        b.fail(SystemError, "an empty row was read")  # Nothing is ever stored in this column.
    slots, cells = {}, column.rows.cells(column.name)
    for key, type_ in types.slots().items():
        block, place = cells[key]
        word = b.load(block, position.expr, place)
        slots[key] = word if block.type == type_ else b.let(from_word(word, type_))
    return types.unpack(b, slots, column.name)


@implements(operator.setitem, on=_Column, first=True, unions=True)
def _store(b: Builder, column: _Column, position: Value, value: Value, /) -> None:
    reference, row = column.rows.reference, convert.index(b, position)
    reference.admit(column.name, value)
    slots = reference.columns.types[column.name].pack_all(value)
    for (block, place), slot in zip(column.rows.cells(column.name).values(), slots, strict=True):
        b.emit(Store(block, (row, place), slot if block.type == OWNER else to_word(slot)))


@method(RowsValue, "copy_row")
def _copy_row(b: Builder, rows: RowsValue, target: Scalar, source: RowsValue, at: Scalar) -> None:
    widths = rows.reference.join(source.reference).widths
    for new, old in zip(rows.blocks, source.blocks, strict=False):
        for place in map(Const, range(widths[new.type])):
            b.emit(Store(new, (target.expr, place), b.load(old, at.expr, place)))


@method(RowsValue, "clear_row")
def _clear_row(b: Builder, rows: RowsValue, position: Scalar) -> None:
    for block in rows.blocks:
        for place in map(Const, range(rows.reference.widths[block.type])):
            b.emit(Store(block, (position.expr, place), Const(0, type=block.type)))
