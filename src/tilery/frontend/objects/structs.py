"""Mutable objects with named fields: instances of classes, and the headers of containers.

All the structs of a family are kept in one way, the cheapest that their uses allow. A family starts
at the first `Tier`. A use that the tier cannot serve moves it on, and translation starts again.
To save attempts, a family that looks immutable tries `VALUE` first, and `VARIABLES` after that.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NoReturn

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import escaped
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.values import UNBOUND, Union, Value, ValueType, cases
from tilery.ir.expressions import Expr


class Tier(IntEnum):
    """Where the fields are. Up to `HEAP`, they are variables until construction has ended."""

    VARIABLES = 0  # Each use knows which struct it has, so the fields stay variables.
    VALUE = 1  # No field changes and nothing asks for the identity, so it is copied like a tuple.
    HEAP = 2  # The fields are in a counted block.
    HEAP_FROM_START = 3  # A reference gets out while the struct is being constructed.


@dataclass(frozen=True)
class Family:
    """The structs that count as one type in a type set."""

    cls: type  # This is what `type()` gives.
    kind: type[Struct]  # Operations are registered on this class of values.
    variant: Hashable = None  # It tells apart families of one class.
    first_tier: Tier = Tier.VARIABLES
    model: type | None = None  # This class of the library's has the methods. See `models`.
    changes: bool = False  # A method assigns to fields, so it is no use trying `Tier.VALUE`.
    kin: type | None = None  # The families that have this base go to the heap together.

    def tier(self, translation: Translation) -> Tier:
        return Tier(translation.tiers.get(self, translation.tiers.get(self.kin, self.first_tier)))

    def move_to(self, translation: Translation, tier: Tier) -> NoReturn:
        if self.kin and self.changes and tier >= Tier.HEAP:
            translation.tiers[self.kin] = Tier.HEAP
        translation.move_to_tier(self, max(tier, self.tier(translation)))

    def move_on(self, translation: Translation, tier: Tier) -> NoReturn:
        """Leave the present tier for this one, unless `VARIABLES` is yet to be tried."""
        if self.first_tier is Tier.VALUE and self not in translation.tiers:
            translation.move_to_tier(self, Tier.VARIABLES)
        self.move_to(translation, max(tier, Tier.HEAP) if self.first_tier or self.changes else tier)


@dataclass(frozen=True)
class Storage:
    """The fields of one struct, in one tier."""

    translation: Translation = field(compare=False, repr=False)
    family: Family

    def names(self, b: Builder) -> tuple[str, ...]:
        raise NotImplementedError

    def get(self, b: Builder, name: str) -> Value:
        raise NotImplementedError

    def set(self, b: Builder, name: str, value: Value) -> None:
        raise NotImplementedError

    def address(self) -> Expr:
        raise NotImplementedError

    def value_type(self, struct: Struct) -> ValueType:
        raise NotImplementedError

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Storage:
        return self

    def with_tokens(self, b: Builder) -> Storage:
        return self

    @property
    def contents(self) -> tuple[Value, ...] | None:
        return None


@dataclass(frozen=True)
class Struct(Value):
    """An object with fields. `struct_construction.construct` makes one."""

    precedence = 5

    storage: Storage

    @property
    def family(self) -> Family:
        return self.storage.family

    @property
    def cls(self) -> type:
        return self.family.cls

    @property
    def contents(self) -> tuple[Value, ...] | None:
        return self.storage.contents

    def names(self, b: Builder) -> tuple[str, ...]:
        """Return the fields that it may have, in the order in which they were first stored."""
        return self.storage.names(b)

    def get(self, b: Builder, name: str) -> Value:
        """Return a field. If that may be missing, it is `UNBOUND` or a union with that."""
        return self.storage.get(b, name)

    def load(self, b: Builder, name: str) -> Value:
        """Return a field, or raise AttributeError at run time."""
        value = self.get(b, name)
        found = tuple(case for case in cases(value) if case[1] != UNBOUND)
        missing = expr_builders.any_of(when for when, x in cases(value) if x == UNBOUND)
        message = escaped(f"'{self.describe()}' object has no attribute '{name}'")
        b.check(expr_builders.not_(missing), AttributeError, message)
        return Union(found) if len(found) > 1 else found[0][1]

    def store(self, b: Builder, name: str, value: Value) -> None:
        """Assign to a field. Storing `UNBOUND` deletes it."""
        self.storage.set(b, name, value)

    def address(self) -> Expr:
        """Return an int that no other live object has. This puts the family on the heap."""
        return self.storage.address()

    def value_type(self) -> ValueType:
        return self.storage.value_type(self)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Struct:
        storage = self.storage.map_exprs(function)
        return self if storage is self.storage else replace(self, storage=storage)

    def with_tokens(self, b: Any) -> Struct:
        storage = self.storage.with_tokens(b)
        return self if storage is self.storage else replace(self, storage=storage)


def struct_of(storage: Storage) -> Struct:
    return storage.family.kind(storage)
