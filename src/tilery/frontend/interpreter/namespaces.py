"""The variables of one call or comprehension.

Most are plain variables of the builder. One that must outlast those is *held*: it is the field of
its own name in a struct, its holder. That is a closure's cell, or a generator with state.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from types import CellType

from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import UNBOUND, Value, alternatives
from tilery.frontend.core.variables import assigned, value_of
from tilery.frontend.objects.heap_structs import allocate_struct
from tilery.frontend.objects.structs import Family, Struct, Tier
from tilery.syntax.closures import assigned_from_within, inner_functions, is_final, is_itself
from tilery.syntax.names import NO_NAMES, Names, free_names
from tilery.syntax.source import FunctionNode


class Reach(IntEnum):
    """How far an inner function gets from the variables around it. Restarts move it on."""

    LOCAL = 0  # Wherever it runs, they are at hand.
    DETACHED = 1  # A generator that it makes has state, so those that change must be in cells.
    ESCAPES = 2  # It is itself a struct, with those cells and copies of the others.


def reach_of(translation: Translation, function: FunctionNode) -> Reach:
    return Reach(translation.tiers.get(function, Reach.LOCAL))


def share_with_recursion(translation: Translation, name: str) -> None:
    """Start again with a cell for each `nonlocal` of this name, unless those have one already."""
    if (CellType, name) not in translation.tiers:
        translation.move_to_tier((CellType, name), 1)


def cell_name(name: str) -> str:
    return f"{name}_cell__"


@dataclass(frozen=True)
class Namespace:
    id: int
    names: Names
    parent: Namespace | None
    loop_depth: int
    scope: ast.AST | None = field(default=None, compare=False, repr=False)
    holders: Mapping[str, str] = field(default_factory=dict, compare=False)

    @staticmethod
    def enter(
        b: Builder,
        scope: ast.AST,
        names: Names,
        parent: Namespace | None,
        given: Mapping[str, str],
    ) -> Namespace:
        """Return the namespace of a new run of a scope. It is `given` the holders of some names."""
        cells = sorted(_needing_cells(b.translation, scope, names).difference(given))
        holders = {name: cell_name(name) for name in cells} | dict(given)
        own = names.difference(holders.values())
        namespace = Namespace(b.site, own, parent, b.loop_depth, scope, holders)
        namespace.forget_holders(b)
        return namespace

    def owner(self, name: str) -> Namespace | None:
        if name in self.names or name in self.holders or name in self.holders.values():
            return self
        return self.parent.owner(name) if self.parent else None

    def find(self, name: str) -> Variable | None:
        """Return the plain variable through which a name is reached."""
        if (owner := self.owner(name)) is None:
            return None
        while name in owner.holders:
            name = owner.holders[name]
        return Variable(owner.id, name)

    def get(self, b: Builder, name: str) -> Value:
        """Return one of its own variables, which may be `UNBOUND`."""
        if name not in self.holders:
            return value_of(b, b.bindings.get(Variable(self.id, name)))
        holder = self.get(b, self.holders[name])
        return each(b, lambda x: x.get(b, name) if isinstance(x, Struct) else UNBOUND, holder)

    def set(self, b: Builder, name: str, value: Value) -> None:
        def store(holder: Value) -> None:
            if isinstance(holder, Struct):
                holder.store(b, name, value)
            else:
                self._make_cell(b, name, value)

        if name in self.holders:
            each(b, store, self.get(b, self.holders[name]))
            return
        current = b.bindings.get(variable := Variable(self.id, name))
        # `u += 1` leaves `u` the array that it was.
        if current is None or current.value is not value:
            b.bindings[variable] = assigned(b, value)

    def holder(self, b: Builder, name: str) -> Value:
        """Return the struct that holds a name. If there is none yet, make an empty cell."""
        holder = self.get(b, self.holders[name])
        if UNBOUND not in alternatives(holder):
            return holder
        return each(b, lambda x: self._make_cell(b, name, x) if x == UNBOUND else x, holder)

    def make_cells(self, b: Builder, function: FunctionNode) -> None:
        """Make the cells that an inner function shares, which a call could not hand back."""
        for name in sorted(free_names(function)) if b.translation.tiers else ():
            if (owner := self.owner(name)) and name in owner.holders:
                owner.holder(b, name)

    def _make_cell(self, b: Builder, name: str, value: Value) -> Struct:
        """Make a cell. That is put off until it is needed, so that most are never empty."""
        family = Family(CellType, Struct, name, Tier.HEAP)
        cell = allocate_struct(b, family, {name: value}, (family, self.id))
        self.set(b, self.holders[name], cell)
        return cell

    def forget_holders(self, b: Builder, *, but_for: Names = NO_NAMES) -> None:
        kept = set(map(self.find, but_for)) if self.holders else set()
        for holder in self.holders.values():
            if (variable := Variable(self.id, holder)) not in kept:
                b.bindings.pop(variable, None)


# This is around a function that has been made to stand alone.
EMPTY = Namespace(0, NO_NAMES, None, 0)


def _needing_cells(translation: Translation, scope: ast.AST, names: Names) -> Names:
    functions = inner_functions(scope)
    if not (functions and translation.tiers):
        return NO_NAMES
    shared = {x for x in names & assigned_from_within(scope) if (CellType, x) in translation.tiers}
    return frozenset(shared).union(
        name
        for function, free in functions.items()
        if reach_of(translation, function)
        for name in free & names
        if not (is_final(scope, name, function) or is_itself(scope, name, function))
    )
