"""The mirrors that one call can reach, and those that it allocates."""

from __future__ import annotations

from tilery.abi.models.arrays import WRITEABLE, new_array
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Array, Owner
from tilery.runtime.device.native.records import (
    BEFORE_HOST,
    Borrowing,
    Mirror,
    SessionState,
    device_runtime,
)
from tilery.runtime.device.native.spares import drop_lease, new_lease, take_mirror
from tilery.runtime.native.memory import allocate
from tilery.runtime.native.records import Thread

BORROWING_BYTES = Borrowing.WORDS * WORD


def open_session(session: SessionState) -> None:
    """Make it the active one. The caller holds the lock of the devices."""
    session.outer_session = device_runtime().active_session
    device_runtime().active_session = session


def close_session(session: SessionState) -> None:
    device_runtime().active_session = session.outer_session
    for index in range(session.mirror_count):
        mirror = Mirror(session.mirror_table[index])
        c.Py_DecRef(machine.swap(mirror.result_array, 0))
        drop_lease(mirror)
    c.free(session.mirror_table)
    for index in range(session.borrowing_count):
        c.Py_DecRef(borrowing_at(session, index).stand_in)
    c.Py_DecRef(session.companion)


def borrowing_at(session: SessionState, index: int) -> Borrowing:
    return Borrowing(session.borrowings + index * BORROWING_BYTES)


def mirror_at(session: SessionState, address: int) -> Mirror:
    """Return the mirror that holds a host address. Only an empty array has none."""
    position = _count_up_to(session, address)
    mirror = Mirror(position and session.mirror_table[position - 1])
    return mirror if mirror and address < mirror.start + mirror.size else Mirror(0)


def _count_up_to(session: SessionState, address: int) -> int:
    low = 0
    high = session.mirror_count
    while low < high:
        middle = (low + high) >> 1
        if Mirror(session.mirror_table[middle]).start <= address:
            low = middle + 1
        else:
            high = middle
    return low


def add_mirror(session: SessionState, mirror: Mirror) -> Mirror:
    """Take over a mirror's lease, and return the mirror, or 0 if the host has no room."""
    if session.mirror_count == session.mirror_room:
        room = 2 * session.mirror_room + 16
        table = c.realloc(session.mirror_table, room * WORD)
        if not table:
            drop_lease(mirror)
            return Mirror(0)
        session.mirror_table = table
        session.mirror_room = room
    position = _count_up_to(session, mirror.start)
    place = session.mirror_table + position * WORD
    c.memmove(place + WORD, place, (session.mirror_count - position) * WORD)
    session.mirror_table[position] = mirror
    session.mirror_count += 1
    return mirror


def allocate_mirrored(thread: Thread, size: int, zeroed: int) -> Owner:
    """Do as `memory.allocate`, for an array that a shader may use."""
    if size <= 0:
        return allocate(thread, size, zeroed)
    session = _lock_table(thread)
    mirror = take_mirror(session.device_state, size, False)
    mirror = mirror and add_mirror(session, mirror)
    _unlock_table(thread, session)
    if mirror:
        mirror.recycle = _recycle_mirror
        mirror.make_array = _array_of_mirror
        mirror.is_zeros = zeroed
        mirror.is_on_host = not zeroed
        mirror.is_on_device = not zeroed
    return mirror


def _lock_table(thread: Thread) -> SessionState:
    session = device_runtime().active_session
    while thread.in_task and machine.swap(session.table_lock, True):
        machine.pause()
    return session


def _unlock_table(thread: Thread, session: SessionState) -> None:
    if thread.in_task:
        machine.store(session.table_lock, False)


def _recycle_mirror(thread: int, mirror: Mirror) -> None:
    """Give up an array of the kernel's. A result stays until the session is closed."""
    if mirror.leases == 1 and not mirror.result_array:
        session = _lock_table(Thread(thread))
        position = _count_up_to(session, mirror.start)
        place = session.mirror_table + position * WORD
        c.memmove(place - WORD, place, (session.mirror_count - position) * WORD)
        session.mirror_count -= 1
        _unlock_table(Thread(thread), session)
        drop_lease(mirror)


def _array_of_mirror(mirror: Mirror, dtype: int, rank: int, shape: int, strides: int) -> Array:
    """Return a result: one that stands for the device's copy, if any argument lives there."""
    if device_runtime().active_session.borrowing_count:
        array = new_array(dtype, rank, shape, strides, mirror.start, WRITEABLE)
        return with_lease(array, mirror, 0)
    array = new_array(dtype, rank, shape, strides, 0, 0)
    if array and mirror.is_on_host:
        c.memcpy(array.data, mirror.start, mirror.size)
    elif array:
        c.Py_IncRef(array)
        mirror.result_array = array
    return array


def with_lease(array: Array, mirror: Mirror, keeper: int) -> Array:
    """Give a new array a lease for its base. Return it, or 0 with a Python error set."""
    lease = array and new_lease(mirror, keeper)
    if lease and not machine.int32(c.PyArray_SetBaseObject(array, lease)):
        return array
    c.Py_DecRef(array)
    return Array(0)


def use_on_host(mirror: Mirror, write: int) -> int:
    """Hand out the host's copy. Return 0 if Python must first fetch it, or keep its old bytes."""
    if write and mirror.is_borrowed and mirror.is_on_device:
        return False
    if not (mirror.is_on_host or mirror.is_zeros) or (write and mirror.needs_backup & BEFORE_HOST):
        return False
    if not mirror.is_on_host:
        c.memset(mirror.start, 0, mirror.size)
        mirror.is_touched = True
        mirror.is_on_host = True
    if write:
        mirror.is_on_device = False
        mirror.is_zeros = False
        mirror.was_written = True
        mirror.is_touched = True
    return True


def adopt_shortcut(thread: Thread, site: int, slots: Words) -> int:
    """Do as `hooks.adopt`."""
    session = _lock_table(thread)
    mirror = mirror_at(session, slots[0])
    _unlock_table(thread, session)
    return not mirror or use_on_host(mirror, True)
