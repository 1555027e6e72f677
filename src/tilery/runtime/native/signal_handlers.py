"""Tells whether a signal's handler must wait for the end of a call that cannot give way to it.

This does for handlers what `runtime.onlookers` does for files. It has to be native, since any
Python code would run the handlers that are pending.
"""

from __future__ import annotations

from opcode import opmap
from signal import NSIG
from typing import Any

from tilery.abi.native.language import Record, c, machine
from tilery.abi.native.records import Object
from tilery.runtime.native.shadows import Graph, Shadow

RAISE, OPCODE_MASK = opmap["RAISE_VARARGS"], 0xFF
MOST_VISITS = 10_000  # The search is breadth-first, and gives up in a handler's bulk data.


class Inspection(Record):
    """The C functions and the strings with which handlers are inspected."""

    get_handler: int  # This is `_signal.getsignal`.
    get_referents: int
    names_key: int  # This is the name of the attribute `co_names`.
    file_key: int
    library_mark: int  # The path of an installed package contains this.
    ending_names: int  # A function that uses one of this set may end the program.


def meets_handler(graph: Graph) -> int:
    """Return whether a handler leads to what the call changes, and is not there to end the call.

    This needs the GIL.
    """
    tools = Inspection(graph.plan.handler_inspection)
    pending = c.PyList_New(0)
    for number in range(1, NSIG if pending else 0):
        key = c.PyLong_FromLongLong(number)
        handler = key and c.PyObject_CallOneArg(tools.get_handler, key)
        if handler and machine.int32(c.PyCallable_Check(handler)) and not _may_end(tools, handler):
            c.PyList_Append(pending, handler)
        c.Py_DecRef(handler)
        c.Py_DecRef(key)
        c.PyErr_Clear()
    found = pending and _reaches_changes(tools, graph, pending)
    c.Py_DecRef(pending)
    c.PyErr_Clear()
    return found


def _may_end(tools: Inspection, handler: Object) -> Any:
    """Return whether a handler raises or exits, as that of a timeout does."""
    is_method = handler.ob_type == c.PyMethod_Type
    function = Object(c.PyMethod_Function(handler) if is_method else handler)
    if function.ob_type != c.PyFunction_Type:
        return handler.ob_type == c.PyCFunction_Type
    code = c.PyFunction_GetCode(function)
    names = c.PyObject_GetAttr(code, tools.names_key)
    ends = False
    for index in range(c.PyTuple_Size(names) if names else 0):
        name = c.PyTuple_GetItem(names, index)
        ends |= machine.int32(c.PySet_Contains(tools.ending_names, name)) > 0
    c.Py_DecRef(names)
    steps = names and c.PyCode_GetCode(code)
    step = machine.stack(1)
    for index in range(c.PyBytes_Size(steps) >> 1 if steps else 0):
        c.memcpy(step, c.PyBytes_AsString(steps) + 2 * index, 1)
        ends |= step[0] & OPCODE_MASK == RAISE
    c.Py_DecRef(steps)
    return ends


def _reaches_changes(tools: Inspection, graph: Graph, pending: int) -> int:
    reached = c.PySet_New(0)  # It has addresses, since hashing an object may run Python code.
    index = 0
    while reached and index < c.PyList_Size(pending) and index < MOST_VISITS:
        value = c.PyList_GetItem(pending, index)
        index += 1
        if _note_address(reached, value):
            _add_referents(tools, pending, value, reached)
    shadow = Shadow(reached and index and graph.first_shadow)
    while shadow and not _is_reached(shadow, reached):
        shadow = shadow.next_shadow
    c.Py_DecRef(reached)
    return shadow != 0


def _is_reached(shadow: Shadow, reached: int) -> Any:
    """An outer variable is a tuple of its holder and its name, and is known by the latter."""
    original = Object(shadow.original)
    if not (shadow.node.is_written or shadow.node.is_lazy):
        return False
    if machine.int32(c.PyType_IsSubtype(original.ob_type, c.PyTuple_Type)):
        name = c.PyTuple_GetItem(original, 1)
        if machine.int32(c.PySet_Contains(reached, name)) > 0:
            return True
        original = c.PyTuple_GetItem(original, 0)
    return not _note_address(reached, original)


def _note_address(reached: int, value: int) -> int:
    """Return whether it is new."""
    before = c.PySet_Size(reached)
    address = c.PyLong_FromLongLong(value)
    if address:
        c.PySet_Add(reached, address)
    c.Py_DecRef(address)
    return not address or c.PySet_Size(reached) > before


def _add_referents(tools: Inspection, pending: int, value: Object, reached: int) -> None:
    if value.ob_type == c.PyFunction_Type:
        _add_used(tools, pending, value, reached)
    elif not machine.int32(c.PyType_IsSubtype(value.ob_type, c.PyModule_Type)):
        found = c.PyObject_CallOneArg(tools.get_referents, value)
        if found:
            c.PyList_SetSlice(pending, c.PyList_Size(pending), c.PyList_Size(pending), found)
        c.Py_DecRef(found)


def _add_used(tools: Inspection, pending: int, function: int, reached: int) -> None:
    """Add the cells, defaults and globals that a function of the user's uses, and their names."""
    code = c.PyFunction_GetCode(function)
    file = c.PyObject_GetAttr(code, tools.file_key)
    is_users = file and not machine.int32(c.PyUnicode_Contains(file, tools.library_mark))
    names = is_users and c.PyObject_GetAttr(code, tools.names_key)
    if names:
        _add_if_any(pending, c.PyFunction_GetClosure(function))
        _add_if_any(pending, c.PyFunction_GetDefaults(function))
        _add_if_any(pending, c.PyFunction_GetKwDefaults(function))
        for index in range(c.PyTuple_Size(names)):
            name = c.PyTuple_GetItem(names, index)
            c.PySet_Add(reached, name)
            _add_if_any(pending, c.PyDict_GetItem(c.PyFunction_GetGlobals(function), name))
    c.Py_DecRef(names)
    c.Py_DecRef(file)


def _add_if_any(pending: int, value: int) -> None:
    if value:
        c.PyList_Append(pending, value)
