"""Reads the current values of a kernel's globals, cells and defaults.

Without a GIL, another thread may free a value between a look-up and the taking of a reference. So
such a build of Python uses no function that returns a borrowed reference to a mutable place.
"""

from __future__ import annotations

import sys

from tilery.abi.native.language import Words, c, machine
from tilery.abi.native.records import Object
from tilery.runtime.native.records import CapturePath, Dict

FREE_THREADED = "t" in sys.abiflags
DICTS_HAVE_VERSIONS = sys.version_info < (3, 14) and not FREE_THREADED
ATTRIBUTES = ("__code__", "__defaults__")


def read_capture(path: CapturePath, args: Words) -> Object:
    """Return a new reference to a capture's current value, or 0 if it has none."""
    value = path.root or args[path.root_position]
    step = path.first_step
    if path.outer_scope:
        if not _is_current(path):
            _look_up_first(path)
        value = path.last_found
        step = step.next_step
    c.Py_IncRef(value)
    while step and value:
        found = step.look_up(value, step.key)
        c.Py_DecRef(value)
        if not found:
            c.PyErr_Clear()
            return Object(0)
        value = found
        step = step.next_step
    return Object(value)


def is_unchanged_constant(path: CapturePath) -> int:
    """Return whether the capture is known to match, and needs neither reading nor holding."""
    return path.kept_constant and path.last_found == path.kept_constant and _is_current(path)


def _is_current(path: CapturePath) -> int:
    return (
        Dict(path.root).ma_version_tag == path.root_version
        and path.outer_scope.ma_version_tag == path.outer_version
    )


def _look_up_first(path: CapturePath) -> None:
    """Take the first step, and note for how long its result will hold."""
    root = Dict(path.root)
    root_version = root.ma_version_tag
    outer_version = path.outer_scope.ma_version_tag
    found = path.first_step.look_up(root, path.first_step.key)
    c.Py_DecRef(found)
    if not found:
        c.PyErr_Clear()
    path.last_found = found
    # The values of an instance's dict can change behind its back.
    path.root_version = -1 if root.ma_values or path.outer_scope.ma_values else root_version
    path.outer_version = outer_version


def _attribute_names() -> Words:
    return machine.static(2)


def name_attributes(code: int, defaults: int) -> None:
    """Take the strings of `ATTRIBUTES`."""
    _attribute_names()[0] = code
    _attribute_names()[1] = defaults


def look_up_code(function: int, _: int) -> int:
    if FREE_THREADED:
        code: int = c.PyObject_GetAttr(function, _attribute_names()[0])
    else:
        code = c.PyFunction_GetCode(function)
        c.Py_IncRef(code)
    return code


def look_up_defaults(function: int) -> int:
    """Return a new reference to a function's tuple of defaults, or 0 if it has none."""
    if FREE_THREADED:
        defaults: int = c.PyObject_GetAttr(function, _attribute_names()[1])
        if not defaults or defaults == c._Py_NoneStruct:
            c.PyErr_Clear()
            return 0
    else:
        defaults = c.PyFunction_GetDefaults(function)
        c.Py_IncRef(defaults)
    return defaults


def look_up_global(scope: int, key: int) -> int:
    """Return a new reference to a global. `key` is the pair of its name and the builtins."""
    name = c.PyTuple_GetItem(key, 0)
    return _item(scope, name) or _item(c.PyTuple_GetItem(key, 1), name)


def _item(scope: int, name: int) -> int:
    value = machine.stack(1)
    if FREE_THREADED:
        c.PyDict_GetItemRef(scope, name, value)
    else:
        value[0] = c.PyDict_GetItemWithError(scope, name)
        c.Py_IncRef(value[0])
    found: int = value[0]
    return found
