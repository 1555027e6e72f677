"""Structs that never change once they are constructed, and so are copied like tuples."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

from tilery.errors import CompileError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.type_sets import RecordType, TypeSet
from tilery.frontend.core.values import UNBOUND, Key, Record, Value, ValueType
from tilery.frontend.objects.structs import Family, Storage, Struct, Tier, struct_of
from tilery.ir.expressions import Expr

_MAX_SLOTS = 32  # A larger struct is cheaper to pass by reference.


@dataclass(frozen=True)
class InValue(Storage):
    field_names: tuple[str, ...]
    values: tuple[Value, ...]

    @property
    def contents(self) -> tuple[Value, ...]:
        return self.values

    def names(self, b: Builder) -> tuple[str, ...]:
        return self.field_names

    def get(self, b: Builder, name: str) -> Value:
        return self.values[self.field_names.index(name)] if name in self.field_names else UNBOUND

    def set(self, b: Builder, name: str, value: Value) -> None:
        if self.get(b, name) is not value:  # `self.u += 1` leaves `u` the array that it was.
            self.family.move_on(self.translation, Tier.HEAP)

    def address(self) -> Expr:
        self.family.move_on(self.translation, Tier.HEAP)

    def value_type(self, struct: Struct) -> ValueStructType:
        items = tuple(map(TypeSet.of, self.values))
        return ValueStructType(
            Record, self.family.cls, items, self.translation, self.family, self.field_names
        )

    def map_exprs(self, function: Callable[[Expr], Expr]) -> InValue:
        return replace(self, values=tuple(value.map_exprs(function) for value in self.values))

    def with_tokens(self, b: Builder) -> InValue:
        return replace(self, values=tuple(value.with_tokens(b) for value in self.values))


@dataclass(frozen=True)
class ValueStructType(RecordType):
    translation: Translation = field(compare=False, repr=False)
    family: Family
    names: tuple[str, ...]

    @property
    def key(self) -> Hashable:
        return self.family

    def join(self, other: ValueType) -> RecordType:
        if not isinstance(other, ValueStructType):
            self.family.move_on(self.translation, Tier.HEAP_FROM_START)
        if other.names != self.names:
            self.family.move_on(self.translation, Tier.HEAP)
        return super().join(other)

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        values = super().unpack(b, slots, name, held).contents or ()
        return struct_of(InValue(self.translation, self.family, self.names, values))


def value_struct(b: Builder, family: Family, fields: Mapping[str, Value]) -> Struct:
    """Return a struct with these fields, unless its family turns out to belong on the heap."""
    struct = struct_of(InValue(b.translation, family, tuple(fields), tuple(fields.values())))
    try:
        type_ = struct.value_type()
    except CompileError:  # Only a variable can hold some field.
        family.move_on(b.translation, Tier.HEAP)
    if _contains(type_, family) or len(type_.slots()) > _MAX_SLOTS:
        family.move_on(b.translation, Tier.HEAP)
    return struct


def _contains(outer: ValueType, family: Family) -> bool:
    items = outer.items if isinstance(outer, RecordType) else ()
    members = (member for item in items for member in item.members.values())
    return any(member.key == family or _contains(member, family) for member in members)
