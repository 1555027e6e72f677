"""Recognises Python values and takes them apart into slots. It agrees with `values.sig_of`."""

from __future__ import annotations

from tilery.abi.signature import MAX_EXTENT
from tilery.abi.values import WRITEABLE
from tilery.runtime.native.language import WORD, Words, c, machine
from tilery.runtime.native.records import C_CONTIGUOUS, Array, Hidden, Object, Owner, Plan

PAYLOAD = Object.WORDS * WORD  # where floats and NumPy's scalars keep their value
PY_EQ = 2
OUTERMOST = (1 << 63) - 1


def match_bool(plan: Plan, value: Object, slots: Words) -> int:
    slots[plan.slot] = value == plan.constant
    return value.ob_type == plan.cls


def match_int(plan: Plan, value: Object, slots: Words) -> int:
    if value.ob_type != plan.cls:
        return False
    overflow = machine.stack(1)
    slots[plan.slot] = c.PyLong_AsLongLongAndOverflow(value, overflow)
    return not machine.int32(overflow[0])


def match_scalar(plan: Plan, value: Object, slots: Words) -> int:
    if value.ob_type != plan.cls and value.ob_type != plan.other_cls:
        return False
    payload = Words(value + PAYLOAD)
    slots[plan.slot] = payload[0]
    if plan.count == 2:
        slots[plan.slot + 1] = payload[1] if plan.item_size > WORD else payload[0] >> 32
    return True


def match_identical(plan: Plan, value: Object, slots: Words) -> int:
    return value == plan.constant


def match_equal(plan: Plan, value: Object, slots: Words) -> int:
    if value.ob_type != plan.cls:
        return False
    equal = machine.int32(c.PyObject_RichCompareBool(value, plan.constant, PY_EQ))
    if equal < 0:
        c.PyErr_Clear()
    return equal > 0


def match_tuple(plan: Plan, value: Object, slots: Words) -> int:
    if value.ob_type != plan.cls or c.PyTuple_Size(value) != plan.count:
        return False
    for index in range(plan.count):
        item = Plan(plan.items[index])
        if not item.match(item, c.PyTuple_GetItem(value, index), slots):
            return False
    return True


def match_array(plan: Plan, value: Object, slots: Words) -> int:
    if value.ob_type != plan.cls and value.ob_type != plan.other_cls:
        return False
    array = Array(value)
    rank = plan.count
    if machine.int32(array.nd) != rank or array.flags & WRITEABLE != plan.writeable:
        return False
    if not has_dtype(array, plan) or not _has_layout(array, plan):
        return False
    owner = Owner(machine.address(slots[plan.owner_slot]))
    owner.references = -1
    owner.array = array
    owner.start = array.data
    slots[plan.slot] = owner
    slots[plan.slot + 1] = array.data
    size = 1
    for axis in range(rank):
        extent = array.dimensions[axis]
        if extent > MAX_EXTENT or (plan.short_axes and plan.short_axes[axis] != (extent == 1)):
            return False
        size *= extent
        slots[plan.slot + 2 + axis] = extent
        slots[plan.slot + 2 + rank + axis] = array.strides[axis]
    return size <= MAX_EXTENT


def has_dtype(array: Array, plan: Plan) -> int:
    return array.descr == plan.constant or c.PyArray_EquivTypes(array.descr, plan.constant) & 0xFF


def _has_layout(array: Array, plan: Plan) -> int:
    rank = plan.count
    order = plan.items
    contiguous = array.flags & C_CONTIGUOUS
    if contiguous or _fits(array, 0, 1):
        for position in range(rank):
            if order[position] != position:
                return False
    elif _fits(array, rank - 1, -1):
        for position in range(rank):
            if order[position] != rank - 1 - position:
                return False
    else:
        for position in range(rank - 1):
            outer = _step(array, order[position]) or OUTERMOST
            inner = _step(array, order[position + 1]) or OUTERMOST
            if outer < inner or (outer == inner and order[position] > order[position + 1]):
                return False
    if contiguous:
        return plan.unit_stride
    last = order[rank - 1]
    unit_stride: int = array.dimensions[last] == 1 or array.strides[last] == plan.item_size
    return unit_stride == plan.unit_stride


def _fits(array: Array, first: int, direction: int) -> int:
    """Whether the steps never grow from axis to axis, leaving out those that do not move."""
    previous = OUTERMOST
    for position in range(machine.int32(array.nd)):
        step = _step(array, first + position * direction)
        if step > previous:
            return False
        previous = step or previous
    return True


def _step(array: Array, axis: int) -> int:
    stride: int = array.strides[axis] if array.dimensions[axis] > 1 else 0
    return stride if stride > 0 else -stride


def read_hidden(hidden: Hidden) -> Object:
    """A new reference to a capture's current value, or 0 if it has none."""
    value = hidden.root
    c.Py_IncRef(value)
    step = hidden.first_step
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
    """`scopes` is the pair of a function's globals and builtins."""
    value: int = c.PyDict_GetItemWithError(c.PyTuple_GetItem(scopes, 0), name)
    if not value:
        value = c.PyDict_GetItemWithError(c.PyTuple_GetItem(scopes, 1), name)
    c.Py_IncRef(value)
    return value
