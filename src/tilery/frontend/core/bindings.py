"""What a source variable is bound to: the value last assigned, or cells where paths have met."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.type_sets import TypeSet, Unifier, is_flag
from tilery.frontend.core.values import Key, Value
from tilery.ir.expressions import Buffer, Expr
from tilery.ir.statements import Allocate
from tilery.ir.types import Type
from tilery.location import Location

# A struct whose fields are variables has one more of this name, for as long as it can be used.
PRESENCE = ""


class Variable(NamedTuple):
    frame: int
    name: str


@dataclass(eq=False)
class Home:
    """The cells of a variable, for as long as its assignments flow into one another."""

    name: str
    scope: Draft  # This is the innermost draft that has every use.
    cells: dict[Key, Buffer] = field(default_factory=dict)
    partial: bool = False  # Some cells may be read while they hold nothing.

    def cell(self, key: Key, type_: Type) -> Buffer:
        if key not in self.cells:
            name = f"{self.name}_is" if is_flag(key) else self.name
            self.cells[key] = Buffer(name, type_)
        return self.cells[key]

    def cover(self, draft: Draft) -> None:
        self.scope = self.scope.common_ancestor(draft)

    def allocate(self, loc: Location) -> None:
        cells = self.cells.values()
        self.scope.cells += [Allocate(cell, zeroed=self.partial, loc=loc) for cell in cells]


@dataclass(eq=False)
class Assigned:
    value: Value
    place: Draft  # The stores go here, should a join need them.
    loc: Location
    source_variables: tuple[tuple[str, Expr], ...] = ()
    loop_depth: int = 0
    unifier: Unifier | None = None  # This is that of the rules under which it was assigned.
    stored: set[Buffer] = field(default_factory=set)

    @property
    def type_set(self) -> TypeSet:
        return TypeSet.of(self.value).unified(self.unifier)


@dataclass(eq=False)
class Merged:
    home: Home
    type_set: TypeSet
    loc: Location
    value: Value | None = None  # Arrays are bound once, at the join; numbers are read at each use.


Binding = Assigned | Merged
