"""Source variables. One is just its value until paths meet; from there it lives in cells.

The cells are written where the variable was assigned, not where the paths meet, so that
`s += x` stays one load and one store of one cell however the branches around it are nested.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.forms import Form, Key, is_flag
from tilery.frontend.core.values import UNBOUND, Union, Value, cases
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Store
from tilery.ir.types import Type
from tilery.location import Location


class Variable(NamedTuple):
    frame: int
    name: str


@dataclass(eq=False)
class Home:
    """The cells of a variable, for as long as its assignments flow into one another."""

    name: str
    scope: Draft  # the innermost draft that has every use
    cells: dict[Key, Buffer] = field(default_factory=dict)
    partial: bool = False  # some cells may be read while they hold nothing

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
    place: Draft  # for the stores, should a join need them
    loc: Location
    source_variables: tuple[tuple[str, Expr], ...] = ()
    loop_depth: int = 0
    stored: set[Buffer] = field(default_factory=set)

    @property
    def form(self) -> Form:
        return Form.of(self.value)


@dataclass(eq=False)
class Merged:
    home: Home
    form: Form
    loc: Location
    value: Value | None = None  # arrays are bound once, at the join; numbers are read at each use


Binding = Assigned | Merged


def assigned(b: Builder, value: Value) -> Assigned:
    return Assigned(value, b.slot(), b.loc, b.source_variables, b.loop_depth)


def merged(b: Builder, home: Home, form: Form) -> Merged:
    binding = Merged(home, form, b.loc)
    home.cover(b.draft)
    if form.declares_buffers:
        binding.value = value_of(b, binding)
    return binding


def value_of(b: Builder, binding: Binding | None) -> Value:
    if binding is None:
        return UNBOUND
    if binding.value is not None:
        return binding.value
    assert isinstance(binding, Merged)
    home = binding.home
    home.cover(b.draft)
    cells = {key: home.cell(key, type_) for key, type_ in binding.form.slots().items()}
    slots = {key: b.let(Load(cell), cell.name) for key, cell in cells.items()}
    return binding.form.unpack(b, slots, home.name)


def form_of(binding: Binding | None) -> Form:
    return binding.form if binding else Form.of(UNBOUND)


def read(b: Builder, variable: Variable, exception: type[NameError]) -> Value:
    value = value_of(b, b.bindings.get(variable))
    bound = tuple(case for case in cases(value) if case[1] != UNBOUND)
    if len(bound) == len(cases(value)):
        return value
    unbound = next(when for when, case in cases(value) if case == UNBOUND)
    message = f"cannot access variable '{variable.name}' where it is not associated with a value"
    b.check(expr_builders.not_(unbound), exception, message)
    return Union(bound) if len(bound) > 1 else bound[0][1]


def home_for(b: Builder, variable: Variable, bindings: Sequence[Binding | None]) -> Home:
    """The home that takes the fewest copies."""
    homes = [binding.home for binding in bindings if isinstance(binding, Merged)]
    home = b.loop_homes.get(variable) or next(iter(homes), None)
    if home is None:
        home = Home(variable.name, b.draft)
        b.homes.append(home)
    home.cover(b.draft)
    return home


def move_home(b: Builder, binding: Binding | None, home: Home, form: Form, edge: Draft) -> None:
    """See that the home holds the variable, in this form, when control reaches the edge."""
    # What only matters once a loop is left is stored then, and not by every iteration.
    if isinstance(binding, Assigned) and binding.loop_depth <= b.loop_depth:
        with b.inside(binding.place):
            b.loc, b.source_variables = binding.loc, binding.source_variables
            _store(b, binding.value, home, form, binding.stored)
        return
    with b.inside(edge):
        b.source_variables = ()
        current: set[Buffer] = set()
        if isinstance(binding, Merged) and binding.home is home:
            current = {home.cell(key, type_) for key, type_ in binding.form.slots().items()}
        _store(b, value_of(b, binding), home, form, current)


def _store(b: Builder, value: Value, home: Home, form: Form, current: set[Buffer]) -> None:
    slots = form.pack(value)
    home.partial |= len(slots) < len(form.slots())
    home.cover(b.draft)
    for key, expr in slots.items():
        cell = home.cell(key, expr.type)
        if cell not in current:
            current.add(cell)
            b.emit(Store(cell, (), expr))
