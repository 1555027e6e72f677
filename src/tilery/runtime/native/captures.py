"""Reads the current values of a kernel's globals, cells and defaults."""

from __future__ import annotations

from tilery.abi.native.language import c
from tilery.abi.native.records import Object
from tilery.runtime.native.records import CapturePath


def read_capture(path: CapturePath) -> Object:
    """Return a new reference to a capture's current value, or 0 if it has none."""
    value = path.root
    c.Py_IncRef(value)
    step = path.first_step
    while step:
        found = step.look_up(value, step.key)
        c.Py_DecRef(value)
        if not found:
            c.PyErr_Clear()
            return Object(0)
        value = found
        step = step.next_step
    return Object(value)


def look_up_code(function: int, _: int) -> int:
    code: int = c.PyFunction_GetCode(function)
    c.Py_IncRef(code)
    return code


def look_up_global(scopes: int, name: int) -> int:
    """Return a new reference to a global. `scopes` is the pair of the globals and the builtins."""
    value: int = c.PyDict_GetItemWithError(c.PyTuple_GetItem(scopes, 0), name)
    if not value:
        value = c.PyDict_GetItemWithError(c.PyTuple_GetItem(scopes, 1), name)
    c.Py_IncRef(value)
    return value
