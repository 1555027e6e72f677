"""Saves the parts of its arguments that a call writes, so that the whole call can be undone.

Boxes go to the call's log until they outgrow their array. The array is then copied once, and
each later write only sets a mark. Only marked elements are put back, since another thread may
have written the others. So the time is bounded by the writes, and the memory by the arrays.
"""

from __future__ import annotations

from tilery.abi.models.arrays import STRUCTURED
from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Array, Descr
from tilery.runtime.native.memory import allocate_alone, release
from tilery.runtime.native.records import Thread
from tilery.runtime.native.undo import UndoLog, bytes_in, copy_box, push, save_box

BOX_COST = 256  # Logging a box takes as long as copying so many bytes.
LEAST_BUDGET = 8 * BOX_COST
# These are the states of an argument. `MARKING - n` has a mark for each 2**n bytes, up to 8.
# `LOGGING - n` has boxes in the log that have cost n bytes.
UNSAVED, COPYING, MARKING, LOGGING = -1, -2, -3, -7


class SavedArgument(Record):
    """Another view of an argument's `Owner`, which counts no references and has no block."""

    references: int  # This is its state.
    array: Array
    start: int
    size: int
    marks: int  # The mark of an address is the byte at `marks + (address >> n)`.
    capacity: int  # For records, no mark may stand for more bytes than this.


def save_for_call(
    thread: Thread,
    owner: SavedArgument,
    origin: int,
    item_size: int,
    rank: int,
    shape: Words,
    strides: Words,
) -> int:
    """Prepare for writes to a box of an argument. Return 0 if memory has run out.

    This overwrites the shape and the strides. Tasks may call it at once.
    """
    size = bytes_in(item_size, rank, shape)
    if not size:
        return 1
    state = machine.load(owner.references)
    if state == UNSAVED or state <= LOGGING:
        cost = 0 if state == UNSAVED else LOGGING - state
        cost += size if size > BOX_COST else BOX_COST
        if cost <= LEAST_BUDGET or cost <= _bytes_of(owner.array):
            machine.replace(owner.references, state, LOGGING - cost)
        elif machine.replace(owner.references, state, COPYING):
            if not _copy_whole(thread, owner, item_size):
                return 0
            state = owner.references
    if state <= LOGGING or state > MARKING:
        log = UndoLog(thread.call.undo_log)
        return save_box(thread, log, origin, item_size, rank, shape, strides)
    shift = MARKING - state
    # A narrower item marks each place where the element that holds it may start.
    slack = (1 << shift) - item_size
    if slack > 0:
        origin -= slack
    run = item_size
    for axis in range(rank):
        if strides[axis] == item_size and run == item_size:
            run *= shape[axis]
            shape[axis] = 1
    reach = run + (2 * slack if slack > 0 else 0) - (1 << shift)
    _mark(owner.marks, shift, origin, reach, rank, shape, strides)
    return 1


def _bytes_of(array: Array) -> int:
    return bytes_in(Descr(array.descr).element_size, machine.int32(array.nd), array.dimensions)


def _copy_whole(thread: Thread, owner: SavedArgument, item_size: int) -> int:
    """Add all of an array to the log, and start to mark it. Return 0 if memory has run out."""
    array = owner.array
    rank = machine.int32(array.nd)
    element_size = Descr(array.descr).element_size
    shape = machine.stack(rank)
    strides = machine.stack(rank)
    low = owner.start - WORD
    high = owner.start + element_size + WORD
    for axis in range(rank):
        shape[axis] = array.dimensions[axis]
        strides[axis] = array.strides[axis]
        reach = (shape[axis] - 1) * strides[axis]
        low += reach if reach < 0 else 0
        high += reach if reach > 0 else 0
    is_structured = Descr(array.descr).type_codes & 0xFF == STRUCTURED
    widest = owner.capacity if is_structured else item_size
    shift = 0
    while 2 << shift <= widest and 2 << shift <= element_size:
        shift += 1
    marks = allocate_alone(thread, ((high - low) >> shift) + 2 * WORD, True)
    if not marks:
        return 0
    log = UndoLog(thread.call.undo_log)
    box = copy_box(thread, log, owner.start, element_size, rank, shape, strides)
    if not box:
        release(thread, marks)
        return 0
    owner.marks = marks.start - (low >> shift)
    box.mark_block = marks
    box.mark_base = owner.marks
    box.mark_shift = shift
    push(log, box)
    machine.store(owner.references, MARKING - shift)
    return 1


def _mark(
    marks: int, shift: int, place: int, reach: int, rank: int, shape: Words, strides: Words
) -> None:
    """Mark the addresses up to `reach` bytes from each place of a box."""
    if not rank:
        c.memset(marks + (place >> shift), 1, ((place + reach) >> shift) - (place >> shift) + 1)
        return
    for index in range(shape[rank - 1]):
        _mark(marks, shift, place + index * strides[rank - 1], reach, rank - 1, shape, strides)
