"""Source variables. One is just its value until paths meet; from there it lives in cells.

The cells are written where the variable was assigned, not where the paths meet, so that
`s += x` stays one load and one store of one cell however the branches around it are nested.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.frontend.core import expr_builders
from tilery.frontend.core.bindings import Assigned, Binding, Home, Merged, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import UNBOUND, Union, Value, cases
from tilery.ir.expressions import Buffer, Load
from tilery.ir.statements import Store


def assigned(b: Builder, value: Value) -> Assigned:
    return Assigned(
        value, b.placeholder(), b.loc, b.source_variables, b.loop_depth, b.rules.unifier
    )


def merged(b: Builder, home: Home, type_set: TypeSet) -> Merged:
    binding = Merged(home, type_set, b.loc)
    home.cover(b.draft)
    if type_set.declares_buffers:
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
    cells = {key: home.cell(key, type_) for key, type_ in binding.type_set.slots().items()}
    slots = {key: b.let(Load(cell), cell.name) for key, cell in cells.items()}
    return binding.type_set.unpack(b, slots, home.name)


def type_set_of(binding: Binding | None) -> TypeSet:
    return binding.type_set if binding else TypeSet.of(UNBOUND)


def read(b: Builder, name: str, value: Value, exception: type[NameError]) -> Value:
    """Return a variable's value, after a check that it has one."""
    bound = tuple(case for case in cases(value) if case[1] != UNBOUND)
    if len(bound) == len(cases(value)):
        return value
    unbound = next(when for when, case in cases(value) if case == UNBOUND)
    message = f"cannot access variable '{name}' where it is not associated with a value"
    b.check(expr_builders.not_(unbound), exception, message)
    return Union(bound) if len(bound) > 1 else bound[0][1]


def home_for(b: Builder, variable: Variable, bindings: Sequence[Binding | None]) -> Home:
    """Return the home that takes the fewest copies."""
    homes = [binding.home for binding in bindings if isinstance(binding, Merged)]
    home = b.loop_homes.get(variable) or next(iter(homes), None)
    if home is None:
        home = Home(variable.name, b.draft)
        b.homes.append(home)
    home.cover(b.draft)
    return home


def move_home(
    b: Builder, binding: Binding | None, home: Home, type_set: TypeSet, edge: Draft
) -> None:
    """Make the home hold the variable, laid out by this type set, when control reaches the edge."""
    # What only matters once a loop is left is stored then, and not by every iteration.
    if isinstance(binding, Assigned) and binding.loop_depth <= b.loop_depth:
        with b.inside(binding.place):
            b.loc, b.source_variables = binding.loc, binding.source_variables
            _store(b, binding.value, home, type_set, binding.stored)
        return
    with b.inside(edge):
        b.source_variables = ()
        current: set[Buffer] = set()
        if isinstance(binding, Merged) and binding.home is home:
            current = {home.cell(key, type_) for key, type_ in binding.type_set.slots().items()}
        _store(b, value_of(b, binding), home, type_set, current)


def _store(b: Builder, value: Value, home: Home, type_set: TypeSet, current: set[Buffer]) -> None:
    slots = type_set.pack(value)
    home.partial |= len(slots) < len(type_set.slots())
    home.cover(b.draft)
    for key, expr in slots.items():
        cell = home.cell(key, expr.type)
        if cell not in current:
            current.add(cell)
            b.emit(Store(cell, (), expr))
