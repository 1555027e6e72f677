"""Finds the variables on which closures, and structs whose fields are variables, depend."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Value
from tilery.frontend.interpreter.frame import Routine
from tilery.syntax.names import free_names


def enclosing_variables(b: Builder, values: Iterable[Value]) -> tuple[Variable, ...]:
    """Return the variables that the closures and structs among the values use, directly or not."""
    found: set[Variable] = set()
    pending = [fixed for value in values for fixed in TypeSet.of(value).singleton_types()]
    for fixed in pending:
        used: Iterable[Variable | None] = ()
        if fixed.frame is not None:
            used = [variable for variable in b.bindings if variable.frame == fixed.frame]
        elif isinstance(routine := fixed.value, Routine) and routine.enclosing:
            seen = map(routine.enclosing.find, sorted(free_names(routine.node)))
            used = (*seen, *(default for _, default in routine.defaults))
        for variable in used:
            if variable and variable not in found:
                found.add(variable)
                if binding := b.bindings.get(variable):
                    pending += binding.type_set.singleton_types()
    return tuple(sorted(found))
