"""Structs in counted blocks. A block has a word for each slot of each field, the references first.

The fields' types belong to the place where the struct is made, as those of a list's items do.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tilery.abi.crossing import OuterVariable
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import Missing
from tilery.abi.native.language import WORD
from tilery.abi.native.records import Owner
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import IN_MEMORY, UNBOUND, Key, Value, ValueType, cases, integer
from tilery.frontend.core.words import to_word
from tilery.frontend.objects.array import extent_slots
from tilery.frontend.objects.on_demand import is_lazy, load
from tilery.frontend.objects.structs import Family, Storage, Struct, Tier, struct_of
from tilery.ir.expressions import AliasSet, Buffer, Const, Expr, OwnerOf
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import Allocate, Bind, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type

_FIRST, _ONE = (Const(0),), (Const(1),)
# This field counts the attributes that a shadow has gained. Each of those has a *stamp*, a field
# with this prefix, that holds the count from when it was added.
STAMP = "order of "


@dataclass(frozen=True)
class Fields(ValueType):
    """The types of a site's fields. It is the only member of that site's type set."""

    types: Mapping[str, TypeSet]

    @property
    def key(self) -> Hashable:
        return Fields

    def join(self, other: Fields) -> Fields:
        types = dict(self.types)
        for name, type_set in other.types.items():
            types[name] = types[name].join(type_set) if name in types else type_set
        return Fields(types)

    def general(self) -> Fields:
        return Fields({name: type_set.general() for name, type_set in self.types.items()})

    def slots(self) -> dict[Key, Type]:
        return self._slots

    @cached_property
    def _slots(self) -> dict[Key, Type]:
        nested = self.types.items()
        return {(name, *key): x for name, types in nested for key, x in types.slots().items()}

    @cached_property
    def words(self) -> dict[Key, int]:
        """The position of each slot in the block."""
        keys = sorted(self._slots, key=lambda key: self._slots[key] != OWNER)
        return {key: position for position, key in enumerate(keys)}

    @property
    def references(self) -> int:
        return sum(type_ == OWNER for type_ in self._slots.values())


@dataclass(frozen=True)
class HeapType(ValueType):
    translation: Translation = field(compare=False, repr=False)
    family: Family
    site: Hashable

    @property
    def key(self) -> Hashable:
        return self.family

    @property
    def declares_buffers(self) -> bool:
        return True

    @property
    def merged_site(self) -> Hashable:
        """A site that is the same for all the structs that have met at a join."""
        return self.translation.representative(self.site)

    @property
    def fields(self) -> Fields:
        found = self.translation.type_set(self.site).members.get(Fields, Fields({}))
        assert isinstance(found, Fields)
        return found

    def admit(self, values: Mapping[str, Value]) -> None:
        """Widen the fields' types to hold these values."""
        types = {name: TypeSet.of(value) for name, value in values.items()}
        for type_set in types.values():
            type_set.check_lifetime(IN_MEMORY)
        self.translation.widen(self.site, TypeSet({Fields: Fields(types)}))

    def join(self, other: ValueType) -> HeapType:
        if not isinstance(other, HeapType):
            self.family.move_to(self.translation, Tier.HEAP_FROM_START)
        self.translation.unify(self.site, other.site)
        return self

    def slots(self) -> dict[Key, Type]:
        return {("block",): OWNER}

    def pack(self, value: Struct) -> dict[Key, Expr]:
        assert isinstance(value.storage, InBlock)
        return {("block",): OwnerOf(value.storage.block)}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Struct:
        owner, block = slots["block",], Buffer(name, INDEX, 1, AliasSet.FIELDS)
        # It only holds the reference. Each field has a view of its own.
        b.emit(Bind(block, owner, address_of_word(owner, 0), _FIRST, (Const(WORD),)))
        return struct_of(InBlock(self.translation, self.family, self, block))


def address_of_word(owner: Expr, word: int) -> Expr:
    return expr_builders.cast(
        expr_builders.add(to_word(owner), (Owner.WORDS + word) * WORD), ADDRESS
    )


@dataclass(frozen=True)
class InBlock(Storage):
    reference: HeapType
    block: Buffer

    def names(self, b: Builder) -> tuple[str, ...]:
        self.translation.shadows.note_read(b, self.reference.site, None)
        return tuple(x for x in self.reference.fields.types if not x.startswith(STAMP))

    def get(self, b: Builder, name: str) -> Value:
        self.translation.shadows.note_read(b, self.reference.site, name)
        self._need_fields(b)
        return self.peek(b, name)

    def set(self, b: Builder, name: str, value: Value) -> None:
        # A shadow needs the old value too, since the store may not run.
        self.translation.shadows.note_read(b, self.reference.site, name)
        self.translation.shadows.note_write(self.reference.site, name)
        self._need_fields(b)
        if value != UNBOUND and self._original_may_lack(name):
            self._stamp(b, name)
        self.put(b, name, value)

    def _original_may_lack(self, name: str) -> bool:
        find, missing = self.translation.representative, ConstantSig(Missing)
        site, sources = self.reference.merged_site, self.translation.shadows.types
        shapes = (x.shape for x in sources if find(x) == site)
        instances = (x for x in shapes if not (x.items or x.is_record or x.cls is OuterVariable))
        guesses = (dict(x.fields).get(name, missing) for x in instances)
        return any(missing in (x.options if isinstance(x, ChoiceSig) else (x,)) for x in guesses)

    def _stamp(self, b: Builder, name: str) -> None:
        self.reference.admit(dict.fromkeys((STAMP, STAMP + name), integer(b.fresh("stamp"))))
        lacks = expr_builders.any_of(when for when, x in cases(self.peek(b, name)) if x == UNBOUND)
        with b.when(lacks, rare=True):
            count = integer(b.let(expr_builders.add(self.stamp(b, ""), 1)))
            self.put(b, STAMP, count)
            self.put(b, STAMP + name, count)

    def has_stamp(self, name: str) -> bool:
        return STAMP + name in self.reference.fields.types

    def stamp(self, b: Builder, name: str) -> Expr:
        """Return when an attribute was added, or for the empty name, how many have been."""
        return convert.scalar(self.peek(b, STAMP + name)).expr

    def _need_fields(self, b: Builder) -> None:
        is_table = self.family.model and "table" in self.reference.fields.types
        if not is_table and is_lazy(b, self.reference.site):
            load(b, Intrinsic.LOAD_PART, OwnerOf(self.block), Const(0))

    def peek(self, b: Builder, name: str) -> Value:
        """Do as `get`, where that does not count as the program's use of the field."""
        if (types := self.reference.fields.types.get(name)) is None or not types.members:
            return UNBOUND
        views = self._views(b, name)
        return types.unpack(b, {key: b.load(view, *_FIRST) for key, view in views.items()}, name)

    def put(self, b: Builder, name: str, value: Value) -> None:
        """Do as `set`, where that does not count as a change to the struct."""
        self.reference.admit({name: value})
        slots = self.reference.fields.types[name].pack_all(value)
        for view, slot in zip(self._views(b, name).values(), slots, strict=True):
            b.emit(Store(view, _FIRST, slot))

    def _views(self, b: Builder, name: str) -> dict[Key, Buffer]:
        fields, owner, views = self.reference.fields, OwnerOf(self.block), {}
        extents = extent_slots(fields.types[name])
        for position, (key, type_) in enumerate(fields.types[name].slots().items()):
            part = f"{name}[{position}]: {type_}"
            views[key] = Buffer(name, type_, 1, AliasSet.FIELDS, part, holds_extents=key in extents)
            self.translation.watched.sites[views[key]] = self.reference.site
            address = address_of_word(owner, fields.words[name, *key])
            b.emit(Bind(views[key], owner, address, _ONE, (Const(type_.size),)))
        return views

    def address(self) -> Expr:
        return to_word(OwnerOf(self.block))

    def value_type(self, struct: Struct) -> HeapType:
        return self.reference


def allocate_struct(
    b: Builder, family: Family, values: Mapping[str, Value], site: Hashable = None
) -> Struct:
    """Return a struct on the heap that has just these fields. Its family must be there already."""
    reference = HeapType(b.translation, family, site or (family, b.site))
    if not b.translation.shadows.is_crossing:
        b.translation.shadows.made.add(reference.site)
    reference.admit(values)
    names = (x for x in reference.fields.types if not x.startswith(STAMP))
    values = dict.fromkeys(names, UNBOUND) | dict(values)
    reference.admit(values)
    return allocate_block(b, reference, values)


def allocate_block(b: Builder, reference: HeapType, values: Mapping[str, Value]) -> Struct:
    """Return a struct whose other fields must be stored before they are read."""
    family = reference.family
    fields, block = reference.fields, Buffer(family.cls.__name__, INDEX, 1, AliasSet.FIELDS)
    b.emit(Allocate(block, (Const(len(fields.words)),), references=fields.references))
    storage = InBlock(b.translation, family, reference, block)
    stamps = {x: integer(Const(0)) for x in fields.types if x.startswith(STAMP)}
    for name, value in {**values, **stamps}.items():
        storage.put(b, name, value)
    return struct_of(storage)
