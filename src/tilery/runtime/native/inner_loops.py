"""Runs the inner loop of a ufunc over a stack of operands, on the pool where that pays.

A loop reports trouble in two ways: by the processor's floating-point flags, and by taking the GIL
to set an exception on its own thread. Both are gathered from all the threads into one status.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Object
from tilery.runtime.native.polls import poll
from tilery.runtime.native.pool import NAP_MICROSECONDS, note_crowding, run_parallel
from tilery.runtime.native.records import Thread

# A loop runs on the calling thread, or may be shared among threads, or starts threads of its own.
ON_CALLER, ON_POOL, ON_OWN_THREADS = range(3)
# A status is NumPy's mask of floating-point errors, or the address of an exception, or `STOPPED`.
MAX_FLAGS, STOPPED = 15, -1

LONG_WORK = 200_000  # From so many operations on, a call is worth the threads, and polls.
TASKS_PER_THREAD = 4
MAX_TASKS = 64  # OpenBLAS has buffers for only so many callers.
ROW_GROUP = 8  # An FFT takes up to so many rows at once.


class LoopSite(Record):
    loop_function: Callable[[Words, Words, Words, int], int]
    loop_data: int
    operand_count: int
    take_flags: Callable[[], int]  # It returns this thread's floating-point flags, and clears them.


class LoopCall(Record):
    """One call of a ufunc. Compiled code fills in all the fields up to `loop_site`."""

    placement: int
    item_work: int  # It is positive.
    size_count: int
    step_count: int
    stack_rank: int
    core_sizes: Words
    core_steps: Words
    stack_shape: Words
    stack_strides: Words  # For each axis, it has the stride of each operand.
    first_items: Words
    loop_site: LoopSite
    item_count: int
    items_per_task: int
    raised_flags: int
    raised_error: int


class LoopState(Record):
    error_word: int  # This word of a thread's state is not 0 while it has an exception.
    own_threads_busy: int


def _state() -> LoopState:
    return LoopState(machine.static(LoopState.WORDS))


def start_inner_loops(probe: Object) -> None:
    """Find where CPython keeps a thread's exception, since `PyErr_Occurred` needs the GIL.

    The probe is any exception. The child of a fork calls this again.
    """
    thread_state = Words(c.PyThreadState_Get())
    c.PyErr_SetObject(probe.ob_type, probe)
    index = 0
    while thread_state[index] != probe and thread_state[index] != probe.ob_type:
        index += 1
    c.PyErr_Clear()
    _state().error_word = index
    _state().own_threads_busy = 0


def run_inner_loop(thread: Thread, site: int, call: LoopCall) -> int:
    """Apply the loop to each item of a stack that has at least one axis. Return the status."""
    call.loop_site = LoopSite(thread.call.sites[site])
    call.raised_flags = 0
    call.raised_error = 0
    _merge_axes(call)
    count = 1
    for axis in range(call.stack_rank):
        count *= call.stack_shape[axis]
    call.item_count = count
    is_long = count > LONG_WORK // call.item_work
    if is_long and not poll(thread):
        return STOPPED
    if is_long and call.placement == ON_POOL and thread.call.threads > 1:
        tasks = thread.call.threads * TASKS_PER_THREAD
        share = (count - 1) // (tasks if tasks < MAX_TASKS else MAX_TASKS) + 1
        share = share if share < ROW_GROUP else (share + ROW_GROUP - 1) & -ROW_GROUP
        call.items_per_task = share
        if not run_parallel(thread, _loop_task, call, (count - 1) // share + 1, True):
            return STOPPED
    elif call.placement == ON_OWN_THREADS and thread.in_task:
        # The pool's threads take turns, so that they leave the cores to the library's.
        while not machine.replace(_state().own_threads_busy, 0, 1):
            c.usleep(NAP_MICROSECONDS)
        _run_items(call, 0, count)
        machine.store(_state().own_threads_busy, 0)
    else:
        _run_items(call, 0, count)
    if call.placement == ON_OWN_THREADS and is_long:
        note_crowding()
    return call.raised_error or call.raised_flags


def run_inner_loop_once(thread: Thread, site: int, operands: Words, steps: Words) -> int:
    """Apply a loop that has no core dimensions to one element. Return the status."""
    loop = LoopSite(thread.call.sites[site])
    count = machine.stack(1)
    count[0] = 1
    loop.take_flags()
    loop.loop_function(operands, count, steps, loop.loop_data)
    flags = loop.take_flags() & MAX_FLAGS
    return _take_error() or flags


def _merge_axes(call: LoopCall) -> None:
    """Make the stack's last axis as long as the strides allow."""
    operands = call.loop_site.operand_count
    while call.stack_rank > 1:
        last = call.stack_rank - 1
        length = call.stack_shape[last]
        inner = Words(call.stack_strides + last * operands * WORD)
        outer = Words(inner - operands * WORD)
        for operand in range(operands if length != 1 else 0):
            if call.stack_shape[last - 1] != 1 and outer[operand] != inner[operand] * length:
                return
        for operand in range(operands if length != 1 else 0):
            outer[operand] = inner[operand]
        call.stack_shape[last - 1] *= length
        call.stack_rank = last


def _loop_task(thread: Thread, closure: int, counter: int) -> int:
    call = LoopCall(closure)
    if not counter:
        _run_items(call, 0, call.item_count)
        return True
    while True:
        first = machine.add(Words(counter)[0], 1) * call.items_per_task
        if first >= call.item_count:
            return True
        stop = first + call.items_per_task
        _run_items(call, first, stop if stop < call.item_count else call.item_count)


def _run_items(call: LoopCall, first: int, stop: int) -> None:
    """Run the items of a range, which are numbered in C order."""
    loop = call.loop_site
    operands = loop.operand_count
    last = call.stack_rank - 1
    items = machine.stack(operands)
    sizes = machine.stack(1 + call.size_count)
    steps = machine.stack(operands + call.step_count)
    c.memcpy(sizes + WORD, call.core_sizes, call.size_count * WORD)
    c.memcpy(steps, call.stack_strides + last * operands * WORD, operands * WORD)
    c.memcpy(steps + operands * WORD, call.core_steps, call.step_count * WORD)
    loop.take_flags()
    while first < stop and not machine.load(call.raised_error):
        _locate(call, first, items)
        length = call.stack_shape[last] - first % call.stack_shape[last]
        length = length if length < stop - first else stop - first
        sizes[0] = length
        loop.loop_function(items, sizes, steps, loop.loop_data)
        first += length
        error = _take_error()
        if error and not machine.replace(call.raised_error, 0, error):
            gil = c.PyGILState_Ensure()
            c.Py_DecRef(error)
            c.PyGILState_Release(gil)
    flags = loop.take_flags() & MAX_FLAGS
    known = 0
    while flags and not machine.replace(call.raised_flags, known, known | flags):
        known = machine.load(call.raised_flags)


def _locate(call: LoopCall, item: int, addresses: Words) -> None:
    """Find each operand's part of an item."""
    operands = call.loop_site.operand_count
    c.memcpy(addresses, call.first_items, operands * WORD)
    axis = call.stack_rank
    while item:
        axis -= 1
        index = item % call.stack_shape[axis]
        item //= call.stack_shape[axis]
        for operand in range(operands):
            addresses[operand] += index * call.stack_strides[axis * operands + operand]


def _take_error() -> int:
    """Return a reference to the exception that is set on this thread, and clear it, or else 0."""
    thread_state = Words(c.PyGILState_GetThisThreadState())
    if not thread_state[_state().error_word]:
        return 0
    gil = c.PyGILState_Ensure()
    parts = machine.stack(3)
    c.PyErr_Fetch(parts, parts + WORD, parts + 2 * WORD)
    c.PyErr_NormalizeException(parts, parts + WORD, parts + 2 * WORD)
    c.Py_DecRef(parts[0])
    c.Py_DecRef(parts[2])
    c.PyGILState_Release(gil)
    error: int = parts[1]
    return error
