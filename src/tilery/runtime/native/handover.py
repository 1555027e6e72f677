"""Hands the GIL over, and with it the state that only its holder may use.

That state is the generator behind `random`, and the attributes and variables that a loop assigns.
Compiled code works on copies. It takes the GIL before it reads one, and the copies are written back
whenever the GIL is released or Python code runs. So no other thread sees a stale value, and no
update is lost.
"""

from __future__ import annotations

import sys
from time import CLOCK_MONOTONIC
from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import FINAL, Converter, Holdings, Object
from tilery.runtime.native.records import INTERRUPTED, Invocation, Link, Thread
from tilery.runtime.native.state import settings

# This is in nanoseconds, and is twice the time after which CPython asks for the GIL.
TURN = 10_000_000
TURN_STARTS = 1  # The next poll reads the clock.
TWISTER_BYTES, POSITION_BYTES = 624 * 4, 4
# These are the words of a watch on `random`. Each draw changes the first word of its state.
LAST_SEEN, OTHERS_DREW = range(2)
LINK_BYTES = Link.WORDS * WORD

# A link's variable is up to date; or only its row is; or neither is.
CURRENT, FETCHED, STALE = range(3)
WRITTEN_BACK = 0x100  # This bit of a row's class says that its holder has had the value.
NO_CLASS = 0xFF  # No variable can be loaded from such a row, so the kernel fails.

# A call is alone if the process has no other thread but the pool's, and no argument is a map.
UNCOUNTED, ALONE, ACCOMPANIED = range(3)
HAS_GIL = "t" not in sys.abiflags  # Without it, the list of threads may change at any time.


def nanoseconds() -> int:
    clock = machine.stack(2)
    c.clock_gettime(CLOCK_MONOTONIC, clock)
    now: int = clock[0] * 1_000_000_000 + clock[1]
    return now


def count_company(thread: Thread) -> None:
    """Find out whether a call is alone. If so it stays alone, as nobody is there to start a thread.

    This needs the GIL.
    """
    others = -1 - settings().started_workers
    state = c.PyInterpreterState_ThreadHead(c.PyInterpreterState_Get()) if HAS_GIL else 0
    while state:
        others += 1
        state = c.PyThreadState_Next(state)
    thread.call.company = ACCOMPANIED if others else ALONE


def release_gil(thread: Thread) -> None:
    """Release the GIL. Short kernels never get here, and so never wait to get it back."""
    if not thread.call.released_gil:
        if thread.call.company == UNCOUNTED:
            count_company(thread)
        write_back(thread, False)
        thread.turn_ends = 0
        thread.call.has_run_python = True
        thread.call.released_gil = c.PyEval_SaveThread()


def keeps_gil(thread: Thread) -> int:
    """Return whether other threads must wait, since their updates of its shadows would be lost.

    Or else an undo could not give its numbers back to `random`.
    """
    call = thread.call
    keeps = call.writes_objects or (call.keeps_random and thread.turn_ends)
    if keeps and call.company == UNCOUNTED:
        count_company(thread)
    return keeps and call.company != ALONE and not machine.load(call.wants_gil)


def ensure_gil(call: Invocation) -> Any:
    """Do as `PyGILState_Ensure`. The calling thread may be keeping the GIL from its workers."""
    if not machine.int32(c.PyGILState_Check()):
        machine.store(call.wants_gil, True)
    machine.store(call.has_run_python, True)
    return c.PyGILState_Ensure()


def offer_gil(thread: Thread) -> None:
    """Release the GIL, unless the thread uses shared state and has not had its turn."""
    if keeps_gil(thread):
        return
    if not thread.turn_ends:
        release_gil(thread)
    elif thread.turn_ends == TURN_STARTS:
        thread.turn_ends = nanoseconds() + TURN
    elif nanoseconds() > thread.turn_ends:
        release_gil(thread)
        c.usleep(1)  # Otherwise it would take the GIL again before a waiting thread has woken.


def take_gil(thread: Thread) -> None:
    if thread.call.released_gil:
        c.PyEval_RestoreThread(thread.call.released_gil)
        thread.call.released_gil = 0
        thread.call.wants_gil = False


def stop(call: Invocation, reason: int) -> None:
    """End the call with this thread's Python error, unless another came first.

    This needs the GIL.
    """
    if not machine.replace(call.stopped, 0, reason):
        c.PyErr_Clear()
        return
    c.PyErr_Fetch(
        machine.address(call.error_type),
        machine.address(call.error_value),
        machine.address(call.error_traceback),
    )


def write_back(thread: Thread, reloads_all: int) -> None:
    """Give up the copies. Links that are only read stay current unless it `reloads_all`.

    This needs the GIL.
    """
    if thread.random_state:
        c.memcpy(thread.random_state + POSITION_BYTES, thread.random_mirror, TWISTER_BYTES)
        c.memcpy(thread.random_state, thread.random_mirror + TWISTER_BYTES, POSITION_BYTES)
        thread.random_watch[LAST_SEEN] = Words(thread.random_state)[0]
        thread.random_state = 0
    for index in range(thread.link_count):
        link = Link(thread.links + index * LINK_BYTES)
        if _is_pending(link):
            _store(link)
        if link.setter or reloads_all:
            link.staleness = STALE


def hold_random(thread: Thread, state: int, mirror: int, watch: Words) -> None:
    """Copy CPython's Mersenne Twister to NumPy's, which has the position last and not first."""
    take_gil(thread)
    thread.turn_ends = thread.turn_ends or TURN_STARTS
    c.memcpy(mirror, state + POSITION_BYTES, TWISTER_BYTES)
    c.memcpy(mirror + TWISTER_BYTES, state, POSITION_BYTES)
    thread.random_state = state
    thread.random_mirror = mirror
    thread.random_watch = watch
    if watch[LAST_SEEN] != Words(state)[0]:
        watch[OTHERS_DREW] = True


def attach_links(thread: Thread, links: int, count: int) -> None:
    thread.links = links
    thread.link_count = count


def hold_link(thread: Thread, wanted: Link) -> None:
    """Bring a link's row up to date. The caller then loads its variable from the row."""
    if wanted.staleness == STALE:
        take_gil(thread)
        # Links whose getters run Python code come first, so no thread runs after the others.
        for index in range(thread.link_count):
            link = Link(thread.links + index * LINK_BYTES)
            if link.staleness == STALE and not _is_pending(link) and not _fetch(link):
                stop(thread.call, INTERRUPTED)
                write_back(thread, True)
                wanted.noted_class = WRITTEN_BACK | NO_CLASS
                return
            if link.staleness == STALE:
                link.staleness = FETCHED
            if link.setter:
                thread.turn_ends = thread.turn_ends or TURN_STARTS
    wanted.staleness = CURRENT


def take_back_links(thread: Thread) -> None:
    """Give the places their first values, unless another thread has assigned to one meanwhile.

    This needs the GIL. In Python, such a thread could come between the test and the store.
    """
    count = thread.link_count
    thread.link_count = 0
    for index in range(count):
        link = Link(thread.links + index * LINK_BYTES)
        if link.history and _last(link):
            value = link.getter(link.holder, link.held_key)
            c.PyErr_Clear()
            c.Py_DecRef(value)
            had_number = machine.int32(c.PyNumber_Check(c.PyList_GetItem(link.history, 0)))
            if _last(link) > 1 or value != c.PyList_GetItem(link.history, 1) or not had_number:
                return
    for index in range(count):
        link = Link(thread.links + index * LINK_BYTES)
        if link.history and _last(link):
            first = c.PyList_GetItem(link.history, 0)
            if machine.int32(link.setter(link.holder, link.held_key, first)):
                c.PyErr_WriteUnraisable(link.holder)
            c.PyList_SetSlice(link.history, 1, 2, 0)


def _is_pending(link: Link) -> int:
    return link.noted_class and not link.noted_class & WRITTEN_BACK


def _fetch(link: Link) -> int:
    """Read a link's place into its row. Return 0 if a Python error is set."""
    value = link.getter(link.holder, link.held_key)
    if not value:
        if link.getter == c.PyObject_CallObject:  # A signal handler has run within a test.
            return False
        c.PyErr_Clear()
    if value and link.history and value != c.PyList_GetItem(link.history, _last(link)):
        _record(link, value, False)
    link.noted_class = WRITTEN_BACK
    index = 0
    while value and link.number_converters[index] and link.noted_class == WRITTEN_BACK:
        converter = Converter(link.number_converters[index])
        index += 1
        if converter.match(converter, Object(value), Words(link), Holdings(0)):
            link.noted_class = WRITTEN_BACK | index
    c.Py_DecRef(value)
    return True


def _store(link: Link) -> None:
    converter = Converter(link.number_converters[link.noted_class - 1])
    value = converter.box(converter, Words(link), FINAL)
    if not value or machine.int32(link.setter(link.holder, link.held_key, value)):
        c.PyErr_WriteUnraisable(link.holder)
    else:
        _record(link, value, True)
        _record_count(link)
    c.Py_DecRef(value)
    link.noted_class |= WRITTEN_BACK


def _last(link: Link) -> int:
    size: int = c.PyList_Size(link.history)
    return size - 1


def _record(link: Link, value: int, is_own: int) -> None:
    """Add a value to a link's history, in place of the last if that came from the same side."""
    if _last(link) & 1 == is_own:
        c.Py_IncRef(value)
        c.PyList_SetItem(link.history, _last(link), value)
    elif machine.int32(c.PyList_Append(link.history, value)):
        c.PyErr_WriteUnraisable(link.holder)


def _record_count(link: Link) -> None:
    count = c.PyLong_FromLongLong(link.note_count)
    if not count or machine.int32(c.PyList_Append(link.note_counts, count)):
        c.PyErr_WriteUnraisable(link.holder)
    c.Py_DecRef(count)
    c.PyList_SetSlice(link.note_counts, _last(link) >> 1, c.PyList_Size(link.note_counts) - 1, 0)
