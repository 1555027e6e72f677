"""Globals, cells, and attributes of classes and modules, as objects that can get shadows."""

from __future__ import annotations

from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

from tilery.abi.crossing import OuterVariable
from tilery.abi.lookup_log import peek
from tilery.abi.references import Lookup, Reference


def variable_at(reference: Reference) -> OuterVariable | None:
    """Return the variable in which a reference ends, or None if it ends in an instance's field."""
    function, name = reference.source, reference.name
    if reference.attributes:
        *path, name = reference.attributes
        holder = peek(replace(reference, attributes=tuple(path)))
        if isinstance(holder, ModuleType):
            return OuterVariable((vars(holder), name))
        return OuterVariable((holder, name)) if isinstance(holder, type) else None
    if isinstance(function, FunctionType) and reference.kind is Lookup.GLOBAL:
        return OuterVariable((function.__globals__, name))
    if isinstance(function, FunctionType) and reference.kind is Lookup.CELL:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return OuterVariable((cell, "cell_contents"))
    return None


def variable_of(source: Any, kind: str, name: str, attributes: tuple[str, ...]) -> object:
    """Return the variable of the reference that has these parts."""
    return variable_at(Reference(source, Lookup[kind], name, attributes))
