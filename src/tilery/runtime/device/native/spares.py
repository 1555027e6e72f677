"""Keeps the mirrors that are not in use, with their memory, for the next request of their size.

Commands run in order, so a block may be reused while the device is still at work on it.
"""

from __future__ import annotations

import mmap
from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import EXTERNAL, Array, Object
from tilery.runtime.device.native.records import DeviceState, Mirror
from tilery.runtime.native.heap import LINUX
from tilery.runtime.native.memory import IMPOSSIBLE

LEAST_SHIFT, STEPS = 8, 16  # A capacity is up to 16 steps of a power of two, from 256 bytes on.
SIZE_CLASSES = STEPS * (IMPOSSIBLE.bit_length() - LEAST_SHIFT)
MAX_SPARE_MIRRORS = 256  # A driver need not allow more than 4,096 blocks in all.
MAPPED = 1 << 20  # From this size on, a reservation has pages of its own.
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
NO_RESERVE = 0x4000 if LINUX else 0  # A device may have more memory than its host.
DONT_NEED = mmap.MADV_DONTNEED


def take_mirror(state: DeviceState, size: int, is_borrowed: int) -> Mirror:
    """Return a mirror of so many unset bytes, with one lease. Return 0 if the host has no room."""
    if size > IMPOSSIBLE:
        return Mirror(0)
    collect_returned(state)
    shift = LEAST_SHIFT
    while size > STEPS << shift:
        shift += 1
    steps = (size + (1 << shift) - 1) >> shift
    size_class = (shift - LEAST_SHIFT) * STEPS + steps
    mirror = Mirror(0) if is_borrowed else _pop(state, 2 * size_class + 1)
    mirror = mirror or _pop(state, 2 * size_class)
    mirror = mirror or _new_mirror(state, size_class, steps << shift, is_borrowed)
    if mirror:
        mirror.references = 1
        mirror.array = Array(0)
        mirror.start = mirror.reservation
        mirror.size = size
        mirror.returned_as = 0
        mirror.device_start = mirror.own_block if size <= mirror.block_size else 0
        mirror.is_on_host = True
        mirror.is_on_device = True
        mirror.is_zeros = False
        mirror.was_written = False
        mirror.needs_backup = False
        mirror.is_borrowed = is_borrowed
        mirror.leases = 1
    return mirror


def _pop(state: DeviceState, position: int) -> Mirror:
    mirror = Mirror(state.spare_lists[position])
    if mirror:
        state.spare_lists[position] = mirror.next_mirror
        state.spare_mirrors -= 1
        state.spare_bytes -= mirror.block_size
    return mirror


def _new_mirror(state: DeviceState, size_class: int, capacity: int, is_borrowed: int) -> Mirror:
    mirror = Mirror(c.calloc(Mirror.WORDS, WORD))
    if not mirror:
        return mirror
    flags = ANONYMOUS | NO_RESERVE if is_borrowed else ANONYMOUS
    is_mapped = capacity >= MAPPED
    memory = c.mmap(0, capacity, READ_WRITE, flags, -1, 0) if is_mapped else c.malloc(capacity)
    if memory == 0 or memory == -1:
        c.free(mirror)
        return Mirror(0)
    mirror.allocation = EXTERNAL
    mirror.capacity = capacity
    mirror.home_device = state
    mirror.size_class = size_class
    mirror.reservation = memory
    return mirror


def drop_lease(mirror: Mirror) -> None:
    """Any thread may call this at any moment."""
    is_due = machine.add(mirror.leases, -1) == 1
    while is_due:
        mirror.next_mirror = machine.load(mirror.home_device.returned_mirrors)
        is_due = not machine.replace(
            mirror.home_device.returned_mirrors, mirror.next_mirror, mirror
        )


def new_lease(mirror: Mirror, keeper: int) -> Any:
    """Return a capsule that holds a lease, and the keeper unless that is 0."""
    capsule = c.PyCapsule_New(mirror, lease_name(), _end_lease)
    if capsule:
        machine.add(mirror.leases, 1)
        c.Py_IncRef(keeper)
        c.PyCapsule_SetContext(capsule, keeper)
    return capsule


def _end_lease(capsule: int) -> None:
    drop_lease(c.PyCapsule_GetPointer(capsule, lease_name()))
    c.Py_DecRef(c.PyCapsule_GetContext(capsule))


def lease_name() -> Words:
    """Return an empty string, whose address tells a lease from any other capsule."""
    return machine.static(1)


def is_lease(value: Object) -> int:
    is_capsule: int = value.ob_type == c.PyCapsule_Type
    return is_capsule and c.PyCapsule_GetName(value) == lease_name()


def collect_returned(state: DeviceState) -> None:
    returned = machine.load(state.returned_mirrors)
    following = Mirror(returned and machine.swap(state.returned_mirrors, 0))
    while following:
        mirror = following
        following = mirror.next_mirror
        if mirror.is_touched and mirror.capacity >= MAPPED:
            c.madvise(mirror.reservation, mirror.capacity, DONT_NEED)
        mirror.is_touched = False
        if mirror.exposed_to:
            mirror.next_mirror = state.exposed_mirrors
            state.exposed_mirrors = mirror
        else:
            keep_spare(state, mirror)


def keep_spare(state: DeviceState, mirror: Mirror) -> None:
    position = 2 * mirror.size_class + (mirror.own_block != 0)
    mirror.exposed_to = 0
    mirror.next_mirror = state.spare_lists[position]
    state.spare_lists[position] = mirror
    state.spare_mirrors += 1
    state.spare_bytes += mirror.block_size


def has_surplus(state: DeviceState) -> int:
    collect_returned(state)
    return state.spare_mirrors > MAX_SPARE_MIRRORS or state.spare_bytes > state.max_spare_bytes


def free_spare(state: DeviceState) -> int:
    """Free spare mirrors up to one that has a block. Return that block, or 0 if none is left."""
    for position in range(2 * SIZE_CLASSES):
        while state.spare_lists[position]:
            mirror = _pop(state, position)
            block = mirror.own_block
            if mirror.capacity >= MAPPED:
                c.munmap(mirror.reservation, mirror.capacity)
            else:
                c.free(mirror.reservation)
            c.free(mirror)
            if block:
                return block
    return 0
