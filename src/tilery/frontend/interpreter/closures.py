"""Makes a struct of an inner function that outlives the variables around it.

The struct has a copy of each variable that no longer changes, and the cell of each other. A call
passes them as further arguments.

    def counter(step):                    def bump(*, n_cell, step):
        n = 0                                 n_cell.n += step
        def bump():               ->
            nonlocal n                    def counter(step):
            n += step                         n_cell = Cell(n=0)
        return bump                           return Closure(bump, n_cell, step)
"""

from __future__ import annotations

import operator
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple

from tilery.frontend.core.boundary import cannot_send, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Value, constant
from tilery.frontend.core.variables import value_of
from tilery.frontend.interpreter.frame import Routine
from tilery.frontend.interpreter.namespaces import EMPTY, Reach, cell_name, reach_of
from tilery.frontend.objects.models import Object, family_of, models
from tilery.frontend.objects.struct_construction import new_struct
from tilery.syntax.closures import is_final, is_itself, lifted
from tilery.syntax.names import free_names


class Closure(Object):
    """Its family's variant is its `_Code`."""


@models(FunctionType, kind=Closure, constructs=False)
class _Function:
    """A function has no attribute that compiles."""


class _Code(NamedTuple):
    routine: Routine
    captured: tuple[str, ...]  # Each is a field, and a parameter of the routine.
    defaults: tuple[str, ...]  # These are fields too.
    own_name: str | None  # The closure itself is passed for this parameter.


class Detached(NamedTuple):
    routine: Routine
    arguments: dict[str, Value]  # These stand in for the variables around it.
    own_name: str | None


def detached(b: Builder, routine: Routine) -> Detached:
    """Return a routine that needs no variables around it. Raise Restart if some lack cells."""
    arguments, holders, own_name = {}, {}, None
    around, node = routine.enclosing, routine.node
    if around is None or around is EMPTY:
        return Detached(routine, {}, None)
    for name in sorted(free_names(node)):
        if (owner := around.owner(name)) is None:
            continue
        if name in owner.holders:
            holders[name] = cell_name(name)
            arguments[holders[name]] = owner.holder(b, name)
        elif is_itself(owner.scope, name, node):
            own_name = name
        elif is_final(owner.scope, name, node):
            arguments[name] = owner.get(b, name)
        elif reach_of(b.translation, node):
            b.refuse(f"a closure cannot keep '{name}' here", "Pass it as an argument.")
        else:
            b.translation.move_to_tier(node, Reach.DETACHED)
    alone = lifted(node, (*arguments, *filter(None, [own_name])))
    plain = Routine(alone, routine.function, routine.source, EMPTY, mode=routine.mode)
    routine = replace(plain, holders=(*holders.items(),))
    return Detached(routine, arguments, own_name)


def as_value(b: Builder, routine: Routine) -> Value:
    """Return an inner function that has just been defined, as a struct if it escapes."""
    assert routine.enclosing
    if reach_of(b.translation, routine.node) is not Reach.ESCAPES:
        routine.enclosing.make_cells(b, routine.node)
        return routine
    defaults = {name: value_of(b, b.bindings.pop(x)) for name, x in routine.defaults}
    alone, captured, own_name = detached(b, routine)
    code = _Code(alone, tuple(captured), tuple(defaults), own_name)
    with b.within(routine.node):
        return new_struct(b, replace(family_of(_Function), variant=code), **captured, **defaults)


@implements(operator.call, on=Closure, first=True, unions=True)
def _call(b: Builder, closure: Closure, /, *args: Value, **kwargs: Value) -> Value:
    code = closure.family.variant
    assert isinstance(code, _Code)
    a = code.routine.node.args
    for parameter in a.posonlyargs[len(args) :]:
        args += (closure.get(b, parameter.arg),) if parameter.arg in code.defaults else ()
    given = {parameter.arg for parameter in (*a.posonlyargs, *a.args)[: len(args)]}.union(kwargs)
    if taken := [name for name in (*code.captured, code.own_name) if name in kwargs]:
        b.refuse(f"a closure that uses '{taken[0]}' is given that keyword", "Rename one of them.")
    names = (*code.captured, *(name for name in code.defaults if name not in given))
    hidden = {name: closure.get(b, name) for name in names}
    hidden |= {code.own_name: closure} if code.own_name else {}
    return call(b, code.routine, *args, **kwargs, **hidden)


implements(callable, on=Closure)(lambda b, closure: constant(True))
sender(Closure)(lambda b, closure, exact, held: cannot_send(b, closure))
