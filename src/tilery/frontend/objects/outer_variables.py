"""Assigns to a global, a cell of the code around the kernel, or an attribute of a class or module.

Such a variable is then no capture but the field of a shadow, and is written back like any other.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tilery.abi.outer_variables import variable_at, variable_of
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import Value
from tilery.frontend.objects.object_attributes import or_else
from tilery.frontend.objects.structs import Struct


def assign_outer(b: Builder, reference: Reference, value: Value) -> None:
    """Emit the assignment. Raise Restart if the variable has so far been taken for a capture."""
    translation, variable = b.translation, variable_at(reference)
    assert variable
    if known := translation.shadows.variables.get(variable.identity):
        _shadow(b, known[0]).store(b, "value", value)
        return
    parts = reference.source, reference.kind.name, reference.name, reference.attributes
    place = Reference(Query(variable_of, parts), Lookup.QUERY, reference.spelling)
    translation.shadows.variables[variable.identity] = place, partial(_read, place)
    translation.texts.trusts_tables = False
    for stale in [x for x in translation.captures if _passes_variable(b, x)]:
        del translation.captures[stale]
        translation.watched.captures.pop(stale, None)
    raise Restart


def _shadow(b: Builder, place: Reference) -> Struct:
    found = capture(b, place)
    assert isinstance(found, Struct)
    return found


def _read(place: Reference, b: Builder) -> Value:
    error = AttributeError if "." in place.name else NameError
    field = _shadow(b, place).get(b, "value")
    return or_else(b, field, lambda: b.fail(error, f"name '{place.name}' is not defined"))


def _passes_variable(b: Builder, reference: Reference) -> bool:
    depths = range(len(reference.attributes) + 1)
    paths = (replace(reference, attributes=reference.attributes[:depth]) for depth in depths)
    return any(map(b.translation.shadows.reader_of, paths))


def check_captures(b: Builder) -> None:
    """Raise CompileError if the program has also captured a variable that it assigns."""
    for reference in b.translation.captures if b.translation.shadows.variables else ():
        if _passes_variable(b, reference):
            b.refuse(
                f"'{reference.spelling}' is needed at compile time, but the program assigns to it",
                "Copy it to a local variable, and assign to the global outside the kernel.",
            )
