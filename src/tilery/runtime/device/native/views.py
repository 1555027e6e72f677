"""Gives compiled code a NumPy array for each array on the device, and turns results back."""

from __future__ import annotations

from typing import Any

from tilery.abi.models.arrays import WRITEABLE, new_array
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Array, Descr
from tilery.runtime.device.native.records import (
    ALIGNMENT,
    Borrowing,
    DeviceState,
    Mirror,
    SessionState,
    View,
    device_runtime,
)
from tilery.runtime.device.native.sessions import add_mirror, borrowing_at, with_lease
from tilery.runtime.device.native.spares import is_lease, lease_name, take_mirror

VIEW_BYTES = View.WORDS * WORD


def extents_of(view: View) -> Words:
    return Words(view + VIEW_BYTES)


def strides_of(view: View) -> Words:
    return Words(view + VIEW_BYTES + view.view_rank * WORD)


def borrow_all(session: SessionState) -> int:
    """Make the stand-ins, which overlap just as their arrays do. Return 0 with an error set."""
    for index in range(session.borrowing_count):
        _find_bounds(borrowing_at(session, index))
    for index in range(session.borrowing_count):
        borrowing = borrowing_at(session, index)
        if not borrowing.stand_in and not _borrow_around(session, borrowing):
            return False
    return True


def _find_bounds(borrowing: Borrowing) -> None:
    view = borrowing.view
    low = view.view_data
    high = low + Descr(view.view_dtype).element_size
    is_empty = False
    for axis in range(view.view_rank):
        is_empty = is_empty or extents_of(view)[axis] <= 0
        reach = (extents_of(view)[axis] - 1) * strides_of(view)[axis]
        low += reach if reach < 0 else 0
        high += reach if reach > 0 else 0
    borrowing.lowest_byte = 0 if is_empty else low
    borrowing.end_byte = 0 if is_empty else high


def _borrow_around(session: SessionState, first: Borrowing) -> int:
    """Give one mirror to an array and to all that overlap it, however indirectly."""
    low = first.lowest_byte
    high = first.end_byte
    index = 0
    while index < session.borrowing_count:
        other = borrowing_at(session, index)
        index += 1
        if _overlaps(other, low, high) and (other.lowest_byte < low or other.end_byte > high):
            low = other.lowest_byte if other.lowest_byte < low else low
            high = other.end_byte if other.end_byte > high else high
            index = 0
    mirror = take_mirror(session.device_state, high - low + ALIGNMENT, True)
    if mirror:
        mirror.start += low & (ALIGNMENT - 1)
        mirror.size = high - low
        mirror.device_start = low
        mirror.is_on_host = low == high
    if not (mirror and add_mirror(session, mirror)):
        c.PyErr_NoMemory()
        return False
    for index in range(session.borrowing_count):
        other = borrowing_at(session, index)
        if other == first or _overlaps(other, low, high):
            view = other.view
            data = mirror.start + (view.view_data - low if high else 0)
            flags = view.is_writeable and WRITEABLE
            rank = view.view_rank
            array = new_array(
                view.view_dtype, rank, extents_of(view), strides_of(view), data, flags
            )
            other.stand_in = with_lease(array, mirror, other.memory_keeper)
            if not other.stand_in:
                return False
    return True


def _overlaps(borrowing: Borrowing, low: int, high: int) -> int:
    return borrowing.lowest_byte < high and low < borrowing.end_byte


def lease_of(array: Array) -> int:
    """Return the lease on the memory of an array, or 0 if that is not a mirror's."""
    base = Array(array.base)
    while base and base.ob_type == c.PyArray_Type:
        base = Array(base.base)
    return base if base and is_lease(base) else 0


def leased_mirror(array: Array) -> Mirror:
    lease = lease_of(array)
    return Mirror(lease and c.PyCapsule_GetPointer(lease, lease_name()))


def device_array_of(state: DeviceState, array: Array) -> Any:
    """Return the `DeviceArray` for an array that is empty, or whose mirror is on the device."""
    rank = machine.int32(array.nd)
    packed = c.PyBytes_FromStringAndSize(0, VIEW_BYTES + 2 * rank * WORD)
    if not packed:
        return 0
    mirror = leased_mirror(array)
    view = View(c.PyBytes_AsString(packed))
    view.view_home = state
    view.is_movable = False
    view.view_data = mirror and mirror.size and mirror.device_start + array.data - mirror.start
    view.view_dtype = array.descr
    view.is_writeable = array.flags & WRITEABLE != 0
    view.view_rank = rank
    c.memcpy(extents_of(view), array.dimensions, rank * WORD)
    c.memcpy(strides_of(view), array.strides, rank * WORD)
    args = machine.stack(4)
    args[0] = state.connection
    args[1] = packed
    args[2] = array.descr
    args[3] = lease_of(array) or c._Py_NoneStruct
    if mirror and mirror.is_borrowed:
        args[3] = c.PyCapsule_GetContext(args[3])
    result = c.PyObject_Vectorcall(device_runtime().array_class, args, 4, 0)
    c.Py_DecRef(packed)
    return result
