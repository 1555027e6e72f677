"""Keeps copies of memory that is about to be written, and puts them back after a failure."""

from __future__ import annotations

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Owner
from tilery.runtime.native.handover import ensure_gil
from tilery.runtime.native.memory import allocate_alone, release
from tilery.runtime.native.records import DECLINED, RAISED, Thread

CHUNK = 4096  # Smaller copies share a block of this size.


class SavedBox(Record):
    """Equal runs of adjacent bytes. Its extents, its strides and then the bytes follow it."""

    older: SavedBox
    held_block: Owner  # This holds it, unless it lies in an older one's block.
    is_from_task: int
    origin: int
    run_bytes: int
    outer_axes: int
    # With this block, only marked elements are put back. See `undo_call`.
    mark_block: Owner
    mark_base: int
    mark_shift: int


class UndoLog(Record):
    """The boxes that were saved. It starts as zeros."""

    newest: SavedBox
    unused: int  # This is the address of the room that is left in the latest chunk.
    unused_bytes: int


def save_box(
    thread: Thread,
    log: UndoLog,
    origin: int,
    item_size: int,
    rank: int,
    shape: Words,
    strides: Words,
) -> int:
    """Add a copy of some elements to a log, if there is one. Return 0 if memory has run out.

    This overwrites the shape and the strides. Tasks may share a log, even for boxes that overlap:
    each adds its copy before it writes, so the oldest copy of an element holds its first value.
    """
    if not log or not bytes_in(item_size, rank, shape):
        return 1
    box = copy_box(thread, log, origin, item_size, rank, shape, strides)
    if box:
        push(log, box)
    return box


def bytes_in(item_size: int, rank: int, shape: Words) -> int:
    size = item_size
    for axis in range(rank):
        size *= shape[axis] if shape[axis] > 0 else 0
    return size


def copy_box(
    thread: Thread,
    log: UndoLog,
    origin: int,
    item_size: int,
    rank: int,
    shape: Words,
    strides: Words,
) -> SavedBox:
    """Return a copy that is yet to be pushed on the log, or 0 if memory has run out."""
    size = bytes_in(item_size, rank, shape)
    for axis in range(rank):
        if strides[axis] < 0:
            origin += (shape[axis] - 1) * strides[axis]
            strides[axis] = -strides[axis]
    run = item_size
    axis = 0
    while axis < rank:
        if strides[axis] == run or shape[axis] == 1:
            run *= shape[axis]
            rank -= 1
            for later in range(axis, rank):
                shape[later] = shape[later + 1]
                strides[later] = strides[later + 1]
            axis = 0
        else:
            axis += 1
    box = _new_box(thread, log, (SavedBox.WORDS + 2 * rank) * WORD + size)
    if not box:
        return box
    box.mark_block = Owner(0)
    box.origin = origin
    box.run_bytes = run
    box.outer_axes = rank
    layout = Words(box + SavedBox.WORDS * WORD)
    for axis in range(rank):
        layout[axis] = shape[axis]
        layout[rank + axis] = strides[axis]
    _copy_box(box, False)
    return box


def push(log: UndoLog, box: SavedBox) -> None:
    box.older = machine.swap(log.newest, box)  # type: ignore[assignment]


def roll_back(thread: Thread, log: UndoLog) -> None:
    """Put back all that a log holds, and empty it. No task may be running."""
    box = log.newest
    while box:
        _copy_box(box, True)
        box = box.older
    forget_saved(thread, log)


def forget_saved(thread: Thread, log: UndoLog) -> None:
    """Empty a log, if there is one."""
    if not log:
        return
    while log.newest:
        box = log.newest
        log.newest = box.older
        release(thread, box.mark_block)
        if box.is_from_task:  # As a spare, it would be in another core's cache at its next use.
            c.free(box.held_block.allocation)
        else:
            release(thread, box.held_block)
    log.unused_bytes = 0


def recover(thread: Thread, log: UndoLog) -> int:
    """End an attempt that has failed. Return whether it is undone, so that the kernel may go on.

    A signal's exception stands. So does a failure in a task, since the other tasks have seen it.
    """
    call = thread.call
    if thread.in_task or (call.stopped != RAISED and call.stopped != DECLINED):
        forget_saved(thread, log)
        return 0
    if log:
        roll_back(thread, log)
    gil = ensure_gil(thread.call)
    c.Py_DecRef(call.error_type)
    c.Py_DecRef(call.error_value)
    c.Py_DecRef(call.error_traceback)
    c.PyGILState_Release(gil)
    call.stopped = 0
    thread.holds_signals = 0
    return 1


def _new_box(thread: Thread, log: UndoLog, size: int) -> SavedBox:
    size = (size + WORD - 1) & -WORD
    shares = size < CHUNK and not thread.in_task
    block = Owner(0)
    if shares and size <= log.unused_bytes:
        box = SavedBox(log.unused)
    else:
        block = allocate_alone(thread, CHUNK if shares else size, 0)
        if not block:
            return SavedBox(0)
        box = SavedBox(block.start)
        if shares:
            log.unused_bytes = CHUNK
    if shares:
        log.unused = box + size
        log.unused_bytes -= size
    box.held_block = block
    box.is_from_task = thread.in_task
    return box


def _copy_box(box: SavedBox, restores: int) -> None:
    _copy_runs(box, 0, box.origin, box + (SavedBox.WORDS + 2 * box.outer_axes) * WORD, restores)


def _copy_runs(box: SavedBox, axis: int, place: int, packed: int, restores: int) -> int:
    """Copy the runs along the axes from this one on. Return where the packed bytes end."""
    run = box.run_bytes
    if axis == box.outer_axes:
        if box.mark_block:
            _restore_marked(box, place, packed)
        else:
            c.memcpy(place if restores else packed, packed if restores else place, run)
        return packed + run
    layout = Words(box + SavedBox.WORDS * WORD)
    extent: int = layout[axis]
    stride = layout[box.outer_axes + axis]
    is_aligned = not (place | stride) & (WORD - 1)
    if axis + 1 == box.outer_axes and run == WORD and is_aligned and not restores:
        for index in range(extent):
            Words(packed)[index] = Words(place + index * stride)[0]
        return packed + extent * WORD
    for index in range(extent):
        packed = _copy_runs(box, axis + 1, place + index * stride, packed, restores)
    return packed


def _restore_marked(box: SavedBox, place: int, packed: int) -> None:
    shift = box.mark_shift
    for index in range(box.run_bytes >> shift):
        offset = index << shift
        if Words(box.mark_base + (place + offset >> shift))[0] & 0xFF:
            c.memcpy(place + offset, packed + offset, 1 << shift)
