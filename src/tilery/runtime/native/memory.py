"""Allocation and reference counts. Only memory that NumPy holds needs the GIL."""

from __future__ import annotations

from tilery.abi.models.arrays import new_array, own_dtype
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import EXTERNAL, Array, ExternalOwner, Owner
from tilery.runtime.native.cycles import find_garbage
from tilery.runtime.native.handover import ensure_gil, keeps_gil, write_back
from tilery.runtime.native.heap import (
    FIRST_ALLOWANCE,
    HEADER,
    LINUX,
    PAGE,
    SMALL,
    Heap,
    adopt_chunks,
    ask_for_huge_pages,
    count_leaks,
    cut_block,
    free_heap,
    give_back,
    has_live_blocks,
    take_free,
)
from tilery.runtime.native.records import Thread

ALIGNMENT = 64
LARGE = 1 << 20  # Spare blocks go before so much is allocated, so they never add to the peak.
IMPOSSIBLE = 1 << 56
MAX_SPARES = 16
WORTH_THE_GIL = 16 << 10  # A smaller result is quicker to copy than the GIL is to take.
MAPPED = 32 << 20  # From this size on, `calloc` always takes fresh pages and fills none.
SAMPLES = 8  # They lie at the odd sixteenths of a block.
CONTIGUITY = 3  # These are NumPy's flags for C order and F order.


def allocate(thread: Thread, size: int, zeroed: int) -> Owner:
    """Return a block with one reference, or 0."""
    if size < 0 or size > SMALL:
        return allocate_alone(thread, size, zeroed)
    return allocate_in_heap(thread, size, zeroed)


def allocate_in_heap(thread: Thread, size: int, zeroed: int) -> Owner:
    """Allocate a small block, or a struct's."""
    owner = Owner(thread.heap and size <= SMALL and take_free(Heap(thread.heap), size))
    if not owner:
        _collect_if_due(thread, 0)
        owner = cut_block(thread, size)
        if not owner:
            return owner
    if zeroed and size:
        words = Words(owner + HEADER)
        words[0] = 0
        words[1] = 0
        if size > 2 * WORD:
            c.memset(words + 2 * WORD, 0, size - 2 * WORD)
    return _started(owner, size)


def allocate_alone(thread: Thread, size: int, zeroed: int) -> Owner:
    """Allocate a block that has memory of its own, and so may outlive a worker's task."""
    if size < 0 or size > IMPOSSIBLE:
        return Owner(0)
    owner = _take_spare(thread, size)
    if LINUX and zeroed and size >= MAPPED and owner and _is_barely_used(owner, size):
        c.free(owner.allocation)
        owner = Owner(0)
    if not owner:
        _collect_if_due(thread, size)
        if size >= LARGE or thread.spare_count == MAX_SPARES:
            free_spares(thread)
        owner = _new_block(size, zeroed)
        if not owner:
            return owner
    elif zeroed:
        c.memset(owner + HEADER, 0, size)
    return _started(owner, size)


def _started(owner: Owner, size: int) -> Owner:
    owner.references = 1
    owner.array = Array(0)
    owner.start = owner + HEADER
    owner.size = size
    owner.held_owners = 0
    owner.next_spare = Owner(0)
    owner.returned_as = 0
    return owner


def _collect_if_due(thread: Thread, fresh_bytes: int) -> None:
    """Look for cycles so seldom that it takes a fixed share of the time, however much is alive."""
    heap = Heap(thread.heap)
    if heap and not thread.in_task:
        heap.allowance -= fresh_bytes
        if heap.allowance < 0:
            has_found = _collect(thread)
            heap.allowance = FIRST_ALLOWANCE + heap.chunk_bytes * (0 if has_found else 3)
            heap.allowance += heap.chunk_bytes >> 2


def _collect(thread: Thread) -> int:
    garbage = find_garbage(Heap(thread.heap))
    has_found = garbage != 0
    while garbage:
        owner = garbage
        garbage = owner.next_spare
        destroy(thread, owner)
    return has_found


def end_memory(thread: Thread) -> None:
    """Free all that a call has left: its cycles, its chunks and its spare blocks."""
    adopt_chunks(thread)
    if thread.heap:
        if has_live_blocks(Heap(thread.heap)):
            _collect(thread)
            count_leaks(Heap(thread.heap))
        free_heap(thread)
    free_spares(thread)


def allocate_result(
    thread: Thread, size: int, zeroed: int, site: int, rank: int, shape: Words, strides: Words
) -> Owner:
    """Allocate an array that may be returned, and so had better be NumPy's."""
    if size < WORTH_THE_GIL and thread.call.released_gil:
        return allocate(thread, size, zeroed)
    return allocate_in_numpy(thread, size, zeroed, site, rank, shape, strides)


def allocate_in_numpy(
    thread: Thread, size: int, zeroed: int, site: int, rank: int, shape: Words, strides: Words
) -> Owner:
    if size > IMPOSSIBLE or size <= 0:
        return allocate(thread, size, zeroed)
    _collect_if_due(thread, size)
    if size >= LARGE:
        free_spares(thread)
    owner = allocate(thread, 0, 0) if thread.heap else allocate_alone(thread, 0, 0)
    if not owner:
        return owner
    gil = ensure_gil(thread.call)
    write_back(thread, False)  # NumPy may release the GIL.
    dtype = thread.call.sites[site]
    if zeroed and (size >= MAPPED or not keeps_gil(thread)):  # This releases the GIL.
        own = own_dtype(dtype)
        array = Array(own and c.PyArray_Zeros(rank, shape, own, 0))
        if array and rank > 1:  # Zeros have the same bytes in any order of the axes.
            c.memcpy(array.strides, strides, rank * WORD)
            c.PyArray_UpdateFlags(array, CONTIGUITY)
    else:
        array = new_array(dtype, rank, shape, strides, 0, 0)
        if array and zeroed:
            c.memset(array.data, 0, size)
    if not array:
        c.PyErr_Clear()
    c.PyGILState_Release(gil)
    if not array:
        release(thread, owner)
        return Owner(0)
    owner.array = array
    owner.start = array.data
    owner.size = size
    return owner


def copy_column(
    thread: Thread,
    items: Words,
    before: int,
    length: int,
    after: int,
    item_size: int,
    holds_owners: int,
    zeroed: int,
) -> Owner:
    """Return a block that has a list's items, between so many spare rows. Or return 0."""
    if after > IMPOSSIBLE:
        return Owner(0)
    owner = allocate(thread, (before + length + after) * item_size, zeroed)
    if owner and length:
        c.memcpy(owner.start + before * item_size, items, length * item_size)
    if owner and holds_owners:
        owner.held_owners = owner.size >> 3
        for index in range(length):
            retain(thread, items[index])
    return owner


def retain(thread: Thread, owner: Owner) -> None:
    """Add a reference. Only the tasks of one call share owners, so only they need atomics."""
    references = owner and machine.load(owner.references)
    if references > 0 and thread.in_task:
        machine.add(owner.references, 1)
    elif references > 0:
        owner.references = references + 1


def release(thread: Thread, owner: Owner) -> None:
    if _drop_reference(thread, owner):
        destroy(thread, owner)


def _drop_reference(thread: Thread, owner: Owner) -> int:
    """Return whether that was the last one."""
    references = owner and machine.load(owner.references)
    if references > 1 and not thread.in_task:
        owner.references = references - 1
        return False
    return references == 1 or (references > 1 and machine.add(owner.references, -1) == 1)


def destroy(thread: Thread, owner: Owner) -> None:
    """Free a block and all that only it holds. Recursion would overflow on a long linked list."""
    owner.next_spare = Owner(0)
    while owner:
        pending = owner.next_spare
        for index in range(owner.held_owners):
            held = Owner(Words(owner.start)[index])
            if _drop_reference(thread, held):
                if held.held_owners:
                    held.next_spare = pending
                    pending = held
                else:
                    _recycle(thread, held)
        _recycle(thread, owner)
        owner = pending


def _recycle(thread: Thread, owner: Owner) -> None:
    if owner.array or owner.returned_as:
        gil = ensure_gil(thread.call)
        c.Py_DecRef(owner.array)
        c.Py_DecRef(owner.returned_as)
        c.PyGILState_Release(gil)
    if not owner.allocation:
        give_back(thread, owner)
        return
    if owner.allocation == EXTERNAL:
        ExternalOwner(owner).recycle(thread, ExternalOwner(owner))
        return
    if thread.spare_count == MAX_SPARES:
        c.free(owner.allocation)
        return
    owner.next_spare = thread.spare
    thread.spare = owner
    thread.spare_count += 1


def assign(thread: Thread, place: Words, owner: Owner) -> None:
    """Make `place` hold a new reference instead of its old one."""
    retain(thread, owner)
    old = place[0]
    place[0] = owner
    release(thread, old)


def release_all(thread: Thread, owners: Words, count: int) -> None:
    for index in range(count):
        if owners[index]:
            release(thread, owners[index])
            owners[index] = 0


def free_spares(thread: Thread) -> None:
    while thread.spare:
        owner = thread.spare
        thread.spare = owner.next_spare
        c.free(owner.allocation)
    thread.spare_count = 0


def _take_spare(thread: Thread, size: int) -> Owner:
    link = Words(machine.address(thread.spare))
    while link[0]:
        owner = Owner(link[0])
        if size <= owner.capacity and owner.capacity <= 2 * size + PAGE:
            link[0] = owner.next_spare
            thread.spare_count -= 1
            return owner
        link = Words(machine.address(owner.next_spare))
    return Owner(0)


def _is_barely_used(owner: Owner, size: int) -> int:
    """Return whether most of a block's pages have never been touched, by a sample of them."""
    state = machine.stack(1)
    touched = 0
    for sample in range(SAMPLES):
        state[0] = 1
        c.mincore((owner + (2 * sample + 1) * (size >> 4)) & -PAGE, PAGE, state)
        touched += state[0] & 1
    return 2 * touched < SAMPLES


def _new_block(size: int, zeroed: int) -> Owner:
    capacity = (size + ALIGNMENT - 1) & -ALIGNMENT
    total = capacity + HEADER + ALIGNMENT
    allocation = c.calloc(total, 1) if zeroed else c.malloc(total)
    if not allocation:
        return Owner(0)
    ask_for_huge_pages(allocation, size)
    owner = Owner(((allocation + HEADER + ALIGNMENT - 1) & -ALIGNMENT) - HEADER)
    owner.allocation = allocation
    owner.capacity = capacity
    return owner
