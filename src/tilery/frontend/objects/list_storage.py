"""A list in memory: a header that all its aliases share, and a column for each slot of an item.

A column may have room on both sides of the items, so either end grows and shrinks in constant time.
The items' type set belongs to the place where the list is made. It widens, and translation starts
again, whenever something new is put in.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import implements
from tilery.frontend.core.rules import rules_of
from tilery.frontend.core.shadows import Use
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.type_sets import RecordType, TypeSet
from tilery.frontend.core.values import (
    IN_MEMORY,
    Key,
    Value,
    ValueType,
    boolean,
    constant,
)
from tilery.frontend.objects.on_demand import is_lazy, load, use_of
from tilery.ir.build import const
from tilery.ir.expressions import (
    AddressOf,
    AliasSet,
    Buffer,
    Const,
    Expr,
    OwnerOf,
)
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import NO_EFFECTS, Allocate, Bind, Call, Section, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type
from tilery.runtime.native.on_demand import WHOLE

_LENGTH, _CAPACITY, _HEADROOM = map(Const, range(3))
_FIRST_COLUMN = 3  # `native.containers` knows this layout too.
_WHOLE = Const(WHOLE)
_FIRST_CAPACITY = 16  # A new list of numbers has room for so many, on the stack if it is local.
_LEAST_GROWTH = 16
_ALLOCATES = NO_EFFECTS._replace(may_fail=True, allocates=True)


@dataclass(frozen=True)
class List(Value):
    precedence = 2

    # It has the length, the rows from the first item on, the rows before that item, and the
    # first item's address in each column.
    header: Buffer
    owners: Buffer  # They own the columns.
    reference: ListType
    is_new: bool = False  # The code at hand has made it, so it is no shadow.
    # It maps the depth of the loop that made the list to a constant length, until that changes.
    first_length: dict[int, int] = field(default_factory=dict, compare=False)

    @property
    def cls(self) -> type:
        return list

    @property
    def type_set(self) -> TypeSet:
        return self.reference.type_set

    def value_type(self) -> ListType:
        return self.reference

    def admit(self, value: Value) -> None:
        TypeSet.of(value).check_lifetime(IN_MEMORY)
        self.reference.translation.widen(self.reference.site, TypeSet.of(value))

    def length(self, b: Builder) -> Expr:
        watched = b.translation.watched
        watched.sites[self.header] = self.reference.site
        if watched.in_exit_test:
            watched.containers.add(self.reference.site)
        self._check_not_being_sorted(b)
        return b.load(self.header, _LENGTH)

    def _check_not_being_sorted(self, b: Builder) -> None:
        """CPython hides a list's items from the key by which it sorts them."""
        for other in b.being_sorted:
            if isinstance(other, List) and other.type_set == self.type_set:
                is_other = expr_builders.ne(self.address, other.address)
                b.check(is_other, UnsupportedValueError, "the key of sort() uses the list itself")

    @property
    def address(self) -> Expr:
        return expr_builders.cast(AddressOf(self.header), INDEX)

    def known_length(self, b: Builder) -> int | None:
        """Return the length that the list was written with, unless it may have another by now."""
        return self.first_length.get(b.loop_depth)

    def _note_change(self, b: Builder) -> None:
        if not self.is_new:
            b.translation.shadows.note_write(self.reference.site)

    def set_length(self, b: Builder, length: Expr) -> None:
        self._check_not_being_sorted(b)
        self._note_change(b)
        self.first_length.clear()
        b.emit(Store(self.header, (_LENGTH,), length))

    def _column(self, b: Builder, i: int) -> tuple[Expr, Expr]:
        """Return a column's owner and address."""
        address = b.load(self.header, Const(_FIRST_COLUMN + i))
        return b.load(self.owners, Const(i)), expr_builders.cast(address, ADDRESS)

    @property
    def _alias_set(self) -> AliasSet:
        has_references = self.type_set.declares_buffers
        return AliasSet.LIST_REFERENCES if has_references else AliasSet.LIST_NUMBERS

    def _need(self, b: Builder, index: Expr, use: Use) -> None:
        """See to it that an item is there, if this may be a shadow that is loaded on demand."""
        if not self.is_new and is_lazy(b, self.reference.site, use):
            load(b, Intrinsic.LOAD_PART, OwnerOf(self.header), index)

    def _columns(self, b: Builder) -> dict[Key, Buffer]:
        capacity, columns = b.load(self.header, _CAPACITY), {}
        for i, (key, type_) in enumerate(self.type_set.slots().items()):
            columns[key] = Buffer("items", type_, 1, self._alias_set)
            b.translation.watched.sites[columns[key]] = self.reference.site
            owner, address = self._column(b, i)
            b.emit(Bind(columns[key], owner, address, (capacity,), (Const(type_.size),)))
        return columns

    def load(self, b: Builder, index: Expr) -> Value:
        """Return an item. The caller has seen to it that the index is in range."""
        if not self.type_set.members:
            b.fail(IndexError, "list index out of range")  # Nothing is ever put in it.
        self._need(b, index, use_of(b, index))
        columns = self._columns(b)
        slots = {key: b.load(column, index) for key, column in columns.items()}
        return self.type_set.unpack(b, slots, "item")

    def store(self, b: Builder, index: Expr, *values: Value) -> None:
        """Store values from this index on. The caller has seen to it that there is room."""
        self._need(b, index, use_of(b, index) if len(values) == 1 else Use.WALK)
        self._put(b, index, *values)

    def _put(self, b: Builder, index: Expr, *values: Value) -> None:
        for value in values:
            self.admit(value)
        self._note_change(b)
        columns, types = self._columns(b).values(), self.type_set
        for offset, value in enumerate(values):
            for column, slot in zip(columns, types.pack_all(value), strict=True):
                b.emit(Store(column, (expr_builders.add(index, offset),), slot))

    def append(self, b: Builder, value: Value) -> None:
        self.admit(value)
        self.reserve(b, Const(1))
        length = self.length(b)
        self._need(b, length, Use.PROBE)
        self._put(b, length, value)
        self.set_length(b, expr_builders.add(length, 1))

    def reserve(self, b: Builder, count: Expr) -> None:
        """See to it that there is room for so many more items."""
        length, capacity = self.length(b), b.load(self.header, _CAPACITY)
        if count == Const(1):
            is_full = expr_builders.eq(length, capacity)
        else:
            is_full = expr_builders.lt(expr_builders.sub(capacity, length), count)
        with b.when(is_full, rare=True):
            self._need(b, _WHOLE, Use.PROBE)
            self._grow(b, Const(0), expr_builders.max_(self._growth(b), count))

    def prepend(self, b: Builder, value: Value) -> None:
        self._need(b, _WHOLE, Use.PROBE)
        self.admit(value)
        with b.when(expr_builders.eq(b.load(self.header, _HEADROOM), 0), rare=True):
            # With room at the front alone, work at both ends would copy the list at each step.
            room = self._growth(b)
            self._grow(b, room, room)
        self._move_head(b, -1)
        self.store(b, Const(0), value)

    def drop_first(self, b: Builder) -> None:
        """Remove the first item of a list that has one."""
        self._need(b, _WHOLE, Use.PROBE)
        for column in self._columns(b).values():
            if column.type == OWNER:
                b.emit(Store(column, (Const(0),), Const(0, type=OWNER)))
        self._move_head(b, 1)

    def move(self, b: Builder, source: Expr, target: Expr) -> None:
        """Move an item, and close the gap. The caller has seen to it that both are in range."""
        self._need(b, _WHOLE, Use.PROBE)
        self._note_change(b)
        for column in self._columns(b).values():
            args = (AddressOf(column), Const(column.type.size), source, target)
            whole = (_section_of(column, written=True),)
            b.emit(Call((), Intrinsic.MOVE_ROW, args, whole, NO_EFFECTS, foreign=True))

    def _move_head(self, b: Builder, rows: int) -> None:
        self._note_change(b)
        self.first_length.clear()
        steps = {_LENGTH: -rows, _CAPACITY: -rows, _HEADROOM: rows}
        for i, type_ in enumerate(self.type_set.slots().values()):
            steps[Const(_FIRST_COLUMN + i)] = rows * type_.size
        for at, step in steps.items():
            b.emit(Store(self.header, (at,), expr_builders.add(b.load(self.header, at), step)))

    def allocate(self, b: Builder, length: Expr) -> None:
        """Give a new list this many items, which the caller then stores."""
        capacity = length
        if isinstance(length, Const) and self._alias_set is AliasSet.LIST_NUMBERS:
            # Rows that are written out seldom grow, and there may be millions of them.
            is_row = length.value > 0 and self.reference.is_item
            capacity = length if is_row else Const(max(length.value, _FIRST_CAPACITY))
        if capacity == Const(0):
            return
        # A row may be loaded ahead of its bounds check, so spare ones must hold something.
        zeroed = capacity != length or self._alias_set is AliasSet.LIST_REFERENCES
        for i, type_ in enumerate(self.type_set.slots().values()):
            column = Buffer("items", type_, 1, self._alias_set)
            b.emit(Allocate(column, (capacity,), zeroed=zeroed))
            self._set_column(b, i, OwnerOf(column), AddressOf(column))
        b.emit(Store(self.header, (_CAPACITY,), capacity))
        b.emit(Store(self.header, (_LENGTH,), length))

    def _growth(self, b: Builder) -> Expr:
        return b.let(expr_builders.max_(self.length(b), _LEAST_GROWTH))

    def _grow(self, b: Builder, before: Expr, after: Expr) -> None:
        """Move the items to columns that have so many spare rows before and after them."""
        length, after, moved = self.length(b), b.let(after), []
        for old in self._columns(b).values():
            moved.append((b.fresh("owner", OWNER), b.fresh("address", ADDRESS)))
            args = (AddressOf(old), before, length, after)
            read = _section_of(old, written=False)
            kind = Const(old.type.size), Const(int(old.type == OWNER))
            zeroed = Const(int(self._alias_set is AliasSet.LIST_REFERENCES))
            call = Call(
                moved[-1], Intrinsic.COPY_COLUMN, (*args, *kind, zeroed), (read,), _ALLOCATES
            )
            b.emit(replace(call, foreign=True))
        for i, (owner, address) in enumerate(moved):  # Nothing has changed if a copy fails.
            self._set_column(b, i, owner, address)
        b.emit(Store(self.header, (_HEADROOM,), before))
        b.emit(Store(self.header, (_CAPACITY,), expr_builders.add(length, after)))

    def _set_column(self, b: Builder, i: int, owner: Expr, address: Expr) -> None:
        b.emit(Store(self.header, (Const(_FIRST_COLUMN + i),), expr_builders.cast(address, INDEX)))
        b.emit(Store(self.owners, (Const(i),), owner))


def _section_of(column: Buffer, *, written: bool) -> Section:
    return Section(AddressOf(column), (Const(0),), frozenset({0}), 0, written)


@dataclass(frozen=True)
class ListType(ValueType):
    translation: Translation = field(compare=False, repr=False)
    site: Hashable

    @property
    def key(self) -> Hashable:
        return list

    @property
    def merged_site(self) -> Hashable:
        """A site that is the same for all the lists that have met at a join."""
        return self.translation.representative(self.site)

    @property
    def type_set(self) -> TypeSet:
        return self.translation.type_set(self.site)

    @property
    def is_item(self) -> bool:
        """Whether such a list has been seen to go into another, or through a recursive call."""
        return self.merged_site in _sites_in(self.translation.type_sets.values())

    @property
    def declares_buffers(self) -> bool:
        return True

    def buffers(self, name: str) -> dict[Buffer, tuple[Expr]]:
        """Return a header and its owners, each with its shape."""
        columns = len(self.type_set.slots())
        return {
            Buffer(name, INDEX, 1, AliasSet.LIST_HEADERS): (Const(_FIRST_COLUMN + columns),),
            Buffer(f"{name}_owners", OWNER, 1, AliasSet.LIST_HEADERS): (Const(max(columns, 1)),),
        }

    def join(self, other: ListType) -> ListType:
        self.translation.unify(self.site, other.site)
        return self

    def slots(self) -> dict[Key, Type]:
        return {(part, type_): type_ for part in range(2) for type_ in (OWNER, ADDRESS)}

    def pack(self, value: List) -> dict[Key, Expr]:
        buffers = enumerate((value.header, value.owners))
        exprs = ((part, expr) for part, x in buffers for expr in (OwnerOf(x), AddressOf(x)))
        return {(part, expr.type): expr for part, expr in exprs}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> List:
        header, owners = buffers = self.buffers(name)
        for part, (buffer, (extent,)) in enumerate(buffers.items()):
            shape, strides = (
                (b.let(expr_builders.select(held, extent, 0)),),
                (const(buffer.type.size),),
            )
            b.emit(Bind(buffer, slots[part, OWNER], slots[part, ADDRESS], shape, strides))
        return List(header, owners, self)


def new_list(b: Builder, *expected: Value, length: Expr | None = None) -> List:
    """Return an empty list, or one of this length whose items the caller then stores.

    Naming what will go in saves an attempt at translation.
    """
    reference = ListType(b.translation, ("list", b.site))
    unifier = rules_of(b.mode.dialect).unifier  # It is the library that makes the user's lists.
    b.translation.widen(reference.site, TypeSet.of(*expected).unified(unifier))
    header, owners = buffers = reference.buffers("list")
    for buffer, shape in buffers.items():
        b.emit(Allocate(buffer, shape, zeroed=True))
    items = List(header, owners, reference, is_new=True)
    items.allocate(b, length or Const(0))
    return items


def _sites_in(type_sets: Iterable[TypeSet]) -> set[Hashable]:
    """Return the sites of the lists that these types are or may hold, at any depth."""
    found: set[Hashable] = set()
    pending = list(type_sets)
    while pending:
        for member in pending.pop().members.values():
            if isinstance(member, RecordType):
                pending += member.items
            elif isinstance(member, ListType) and member.merged_site not in found:
                found.add(member.merged_site)
                pending.append(member.type_set)
    return found


@implements(operator.is_, on=List)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if not (isinstance(x, List) and isinstance(y, List)) or x is y:
        return constant(x is y)
    return boolean(expr_builders.eq(x.address, y.address))
