"""Finds what a function can reach by name: helpers, modules and global data."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

from tilery.abi.decorated import Decorated

_LIBRARIES = ("numpy", "tilery")


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the code's instructions, with those of its inner functions and comprehensions."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def attribute_names(function: FunctionType) -> list[str]:
    loads = ("LOAD_ATTR", "LOAD_METHOD")
    return sorted({i.argval for i in instructions(function.__code__) if i.opname in loads})


def free_values(function: FunctionType, *, stored: bool = False) -> dict[str, object]:
    """Return the globals and closure cells that a function reads, without builtins.

    With `stored`, the globals that it assigns are included.
    """
    uses = ("LOAD_GLOBAL", "STORE_GLOBAL") if stored else ("LOAD_GLOBAL",)
    names = [i.argval for i in instructions(function.__code__) if i.opname in uses]
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell may be empty.
            values[name] = cell.cell_contents
    return values


def is_library(value: object) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return not isinstance(value, Decorated) and str(module).partition(".")[0] in _LIBRARIES


def reachable(*roots: object) -> list[object]:
    """Return the roots and all that their code names. NumPy's own functions are not entered."""
    found: dict[int, object] = {}
    waiting: list[tuple[object, list[str]]] = [(root, []) for root in roots]
    while waiting:
        value, attributes = waiting.pop()
        if id(value) in found:
            continue
        found[id(value)] = value
        inner: list[object] = []
        if isinstance(value, Decorated):
            inner = [value.py_func]
        elif isinstance(value, FunctionType) and not is_library(value):
            attributes = attribute_names(value)
            inner = [*free_values(value).values(), *(value.__defaults__ or ())]
            inner += (value.__kwdefaults__ or {}).values()
        elif isinstance(value, tuple):
            inner = list(value)
        elif members := getattr(value, "__dict__", None):
            inner = [members[name] for name in attributes if name in members]
        waiting += [(item, attributes) for item in inner]
    return list(found.values())
