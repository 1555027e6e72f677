"""The function through which CPython calls a kernel. See `runtime.vectorcall`."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import Words, c
from tilery.abi.native.records import Object
from tilery.runtime.native.stack_limits import STACK_RESERVE, stack_room

_COUNT = 2**63 - 1  # The top bit of a vectorcall's count is a flag.


class KernelObject(Object):
    vectorcall: int
    call_name: int  # This is the string "__call__".
    call_slot: int  # This and the next are the class's `__slots__`.
    without_arrays: int


def call_kernel(kernel: KernelObject, args: Words, flagged_count: int, keywords: int) -> Any:
    target = kernel.without_arrays
    if target != c._Py_NoneStruct and _is_plain_call(args, flagged_count & _COUNT, keywords):
        c.Py_IncRef(target)
    else:
        target = c.PyObject_GetAttr(kernel, kernel.call_name)  # A tool may have replaced the slot.
    result = target and c.PyObject_Vectorcall(target, args, flagged_count, keywords)
    c.Py_DecRef(target)
    return result


def _is_plain_call(args: Words, count: int, keywords: int) -> Any:
    """Return whether no argument is an array, and the stack has room."""
    for index in range(count + (keywords and c.PyTuple_Size(keywords))):
        if Object(args[index]).ob_type == c.PyArray_Type:
            return False
    return stack_room() > STACK_RESERVE
