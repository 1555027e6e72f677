"""Makes Python values from slots. Each function gives a new reference, or 0 with an error set.

`final` says that the kernel has ended, so that its memory no longer changes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.values import WRITEABLE
from tilery.runtime.native.arguments import has_dtype
from tilery.runtime.native.language import WORD, Words, c, machine
from tilery.runtime.native.memory import new_array
from tilery.runtime.native.records import Array, Owner, Plan

NPY_UBYTE = np.dtype(np.ubyte).num
NPY_KEEPORDER = 2


def box_bool(plan: Plan, slots: Words, final: int) -> Any:
    return c.PyBool_FromLong(slots[plan.slot] & 0xFF)


def box_int(plan: Plan, slots: Words, final: int) -> Any:
    return c.PyLong_FromLongLong(slots[plan.slot])


def box_float(plan: Plan, slots: Words, final: int) -> Any:
    return c.PyFloat_FromDouble(machine.double(slots[plan.slot]))


def box_complex(plan: Plan, slots: Words, final: int) -> Any:
    real = slots[plan.slot]
    return c.PyComplex_FromDoubles(machine.double(real), machine.double(slots[plan.slot + 1]))


def box_scalar(plan: Plan, slots: Words, final: int) -> Any:
    value = machine.address(slots[plan.slot])
    if plan.count == 2 and plan.item_size == WORD:
        packed = machine.stack(1)
        packed[0] = (slots[plan.slot] & 0xFFFFFFFF) | (slots[plan.slot + 1] << 32)
        value = packed
    return c.PyArray_Scalar(value, plan.constant, 0)


def box_constant(plan: Plan, slots: Words, final: int) -> Any:
    c.Py_IncRef(plan.constant)
    return plan.constant


def box_choice(plan: Plan, slots: Words, final: int) -> Any:
    option = Plan(plan.items[slots[plan.slot]])
    return option.box(option, slots, final)


def box_tuple(plan: Plan, slots: Words, final: int) -> Any:
    """For a named tuple, the plan's constant is the class's `_make`."""
    items = c.PyTuple_New(plan.count)
    if not items:
        return 0
    for index in range(plan.count):
        item = Plan(plan.items[index])
        value = item.box(item, slots, final)
        if not value:
            c.Py_DecRef(items)
            return 0
        c.PyTuple_SetItem(items, index, value)
    if not plan.constant:
        return items
    named = c.PyObject_CallOneArg(plan.constant, items)
    c.Py_DecRef(items)
    return named


def box_list(plan: Plan, slots: Words, final: int) -> Any:
    item = Plan(plan.items[0])
    count = slots[plan.slot + 3]
    items = c.PyList_New(count)
    if not items:
        return 0
    for index in range(count):
        value = item.box(item, Words(slots[plan.slot + 2] + index * plan.item_size), final)
        if not value:
            c.Py_DecRef(items)
            return 0
        c.PyList_SetItem(items, index, value)
    return items


def box_array(plan: Plan, slots: Words, final: int) -> Any:
    owner = Owner(slots[plan.slot])
    data = slots[plan.slot + 1]
    shape = Words(machine.address(slots[plan.slot + 2]))
    strides = Words(shape + plan.count * WORD)
    if not owner or not (owner.array or final):
        return _copy(plan, data, shape, strides)
    if not owner.array and not _hand_to_numpy(owner, plan, data, shape, strides):
        return 0
    base = owner.array
    data += base.data - owner.start
    c.Py_IncRef(base)
    if _is_whole(base, plan, data, shape, strides):
        return base
    view = new_array(plan.constant, plan.count, shape, strides, data, plan.writeable & base.flags)
    if not view:
        c.Py_DecRef(base)
    elif machine.int32(c.PyArray_SetBaseObject(view, base)) < 0:
        c.Py_DecRef(view)
        return 0
    return view


def _copy(plan: Plan, data: int, shape: Words, strides: Words) -> Any:
    view = new_array(plan.constant, plan.count, shape, strides, data, 0)
    if not view:
        return 0
    copy = c.PyArray_NewCopy(view, NPY_KEEPORDER)
    c.Py_DecRef(view)
    return copy


def _hand_to_numpy(owner: Owner, plan: Plan, data: int, shape: Words, strides: Words) -> int:
    """Copies a block into an array of NumPy's: of this very shape, if that is the whole block."""
    if data == owner.start and _dense_size(plan, shape, strides) == owner.size:
        array = new_array(plan.constant, plan.count, shape, strides if owner.size else 0, 0, 0)
    else:
        dtype = c.PyArray_DescrFromType(NPY_UBYTE)
        array = new_array(dtype, 1, machine.address(owner.size), 0, 0, 0)
        c.Py_DecRef(dtype)
    if array:
        c.memcpy(array.data, owner.start, owner.size)
        owner.array = array
    return array


def _dense_size(plan: Plan, shape: Words, strides: Words) -> int:
    """The bytes that a view takes, if it has no gaps or repeats and runs forward; or else -1."""
    size = plan.item_size
    span = size
    for axis in range(plan.count):
        if shape[axis] == 0:
            return 0
    for axis in range(plan.count):
        if shape[axis] > 1 and strides[axis] <= 0:
            return -1
        size *= shape[axis]
        span += (shape[axis] - 1) * strides[axis]
    return size if size == span else -1


def _is_whole(array: Array, plan: Plan, data: int, shape: Words, strides: Words) -> int:
    if data != array.data or machine.int32(array.nd) != plan.count:
        return False
    same_strides = True
    empty = False
    for axis in range(plan.count):
        if array.dimensions[axis] != shape[axis]:
            return False
        empty = empty or shape[axis] == 0
        same_strides = same_strides and (shape[axis] == 1 or array.strides[axis] == strides[axis])
    if array.flags & WRITEABLE and not plan.writeable:
        return False
    return (same_strides or empty) and has_dtype(array, plan)
