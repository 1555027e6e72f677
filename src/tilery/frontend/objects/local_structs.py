"""Structs whose fields are source variables, and so are optimised as well as any other variable."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import NoReturn

from tilery.frontend.core.bindings import PRESENCE, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import NONE, UNBOUND, SingletonType, Value, ValueType
from tilery.frontend.core.variables import assigned, value_of
from tilery.frontend.objects.structs import Family, Storage, Struct, Tier, struct_of
from tilery.ir.expressions import Expr


@dataclass(frozen=True)
class InVariables(Storage):
    frame: int  # The variables have this in place of a call's number.
    loop_depth: int
    raw_depth: int

    def names(self, b: Builder) -> tuple[str, ...]:
        self._check_presence(b)
        return tuple(x.name for x in b.bindings if x.frame == self.frame and x.name != PRESENCE)

    def get(self, b: Builder, name: str) -> Value:
        self._check_presence(b)
        return value_of(b, b.bindings.get(Variable(self.frame, name)))

    def set(self, b: Builder, name: str, value: Value) -> None:
        self._check_presence(b)
        if b.raw_depth != self.raw_depth:
            self.give_up(Tier.HEAP)
        variable = Variable(self.frame, name)
        # `self.u += 1` leaves `u` the array that it was.
        if variable not in b.bindings or b.bindings[variable].value is not value:
            b.bindings[variable] = assigned(b, value)

    def _check_presence(self, b: Builder) -> None:
        if Variable(self.frame, PRESENCE) not in b.bindings:
            self.give_up(Tier.HEAP)

    def give_up(self, tier: Tier = Tier.VALUE) -> NoReturn:
        """Move the family to this tier, or to the last if only construction uses variables."""
        is_first = self.family.tier(self.translation) is Tier.VARIABLES
        self.family.move_on(self.translation, tier if is_first else Tier.HEAP_FROM_START)

    def address(self) -> Expr:
        self.give_up(Tier.HEAP)

    def value_type(self, struct: Struct) -> ValueType:
        return _LocalType(struct, self)

    def take_fields(self, b: Builder) -> dict[str, Value]:
        """Return the fields. The struct can no longer be used."""
        fields = {name: self.get(b, name) for name in self.names(b)}
        b.bindings = {x: binding for x, binding in b.bindings.items() if x.frame != self.frame}
        return {name: value for name, value in fields.items() if value != UNBOUND}


@dataclass(frozen=True)
class _LocalType(SingletonType):
    storage: InVariables

    @property
    def key(self) -> Hashable:
        return self.storage.family

    @property
    def frame(self) -> int:
        return self.storage.frame

    def join(self, other: ValueType) -> ValueType:
        return self if other == self else self.storage.give_up()

    def general(self) -> ValueType:
        self.storage.give_up()

    def check_lifetime(self, loop_depth: int) -> None:
        if self.storage.loop_depth > loop_depth:
            self.storage.give_up()


def local_struct(b: Builder, family: Family) -> Struct:
    """Return a new struct that has no fields yet."""
    frames = (b.translation.site_number(b.site, ("struct", n)) for n in count())
    frame = next(x for x in frames if Variable(x, PRESENCE) not in b.bindings)
    b.translation.struct_frames.add(frame)
    b.bindings[Variable(frame, PRESENCE)] = assigned(b, NONE)
    return struct_of(InVariables(b.translation, family, frame, b.loop_depth, b.raw_depth))
