"""Lets other threads and signal handlers run during a long call."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import Words, c, machine
from tilery.runtime.native.handover import (
    nanoseconds,
    offer_gil,
    stop,
    write_back,
)
from tilery.runtime.native.records import (
    INTERRUPTED,
    NEVER_HELD,
    Invocation,
    Thread,
)
from tilery.runtime.native.shadows import Graph
from tilery.runtime.native.state import settings

# This is in nanoseconds. Taking the GIL from a busy thread costs 5 ms.
SIGNAL_INTERVAL = 80_000_000
LONGEST_HOLD = 5_000_000_000  # Signals wait no longer, in case a step never ends.
CALLS_PER_POLL = 128  # These are calls of functions and parallel loops.

HELD, MISSED = 1, 2
WATCHED, PENDING = 1, 2
UNINSPECTED, HANDLERS_WAIT = 1, 2


def poll(thread: Thread) -> int:
    """Return whether the kernel may go on. Let other threads and signal handlers run first."""
    if thread.call.is_crossing:
        return True
    if thread.call.released_gil == NEVER_HELD:
        return not machine.load(thread.call.stopped)
    offer_gil(thread)
    switches = thread.switch_handler or thread.link_count or _is_main_thread()
    if switches or thread.call.shadows:
        now = nanoseconds()
        due = thread.signals_due
        if thread.holds_signals and due and due < now and now < due + LONGEST_HOLD:
            thread.holds_signals = MISSED
        elif now > due:
            if due and not machine.load(thread.call.stopped):
                thread.call.is_refresh_due = thread.call.shadows
                if switches:
                    _switch(thread)
                now = nanoseconds()
            thread.signals_due = now + SIGNAL_INTERVAL
    return not machine.load(thread.call.stopped)


def _is_main_thread() -> Any:
    return c.pthread_self() == settings().main_thread


def _switch(thread: Thread) -> None:
    """Run Python's signal handlers, and then see what they and other threads have changed."""
    gil = c.PyGILState_Ensure()
    thread.call.has_run_python = True
    write_back(thread, True)
    may_go_on = not (_puts_off_handlers(thread.call) or machine.int32(c.PyErr_CheckSignals()))
    if may_go_on and thread.switch_handler:
        inputs = c.PyLong_FromLongLong(thread.call.inputs)
        c.Py_DecRef(inputs and c.PyObject_CallOneArg(thread.switch_handler, inputs))
        c.Py_DecRef(inputs)
    if c.PyErr_Occurred() and not keep_interrupt(thread):
        stop(thread.call, INTERRUPTED)
    c.PyGILState_Release(gil)


def _puts_off_handlers(call: Invocation) -> int:
    """Return whether signals wait until the call has ended, lest an update of an object be lost.

    Ctrl-C never waits, and the others come with it.
    """
    if call.guards_objects == UNINSPECTED:
        graph = Graph(call.shadows)
        call.guards_objects = graph and graph.plan.meets_handler(graph) and HANDLERS_WAIT
    if call.guards_objects and machine.int32(c.PyOS_InterruptOccurred()):
        c.PyErr_SetInterrupt()
        return False
    return call.guards_objects


def keep_interrupt(thread: Thread) -> int:
    """Keep a first KeyboardInterrupt for a handler that watches for it. Return whether one does."""
    if thread.interrupts != WATCHED or c.PyErr_Occurred() != Words(c.PyExc_KeyboardInterrupt)[0]:
        return False
    c.PyErr_Clear()
    thread.interrupts = PENDING
    return True


def watch_interrupts(thread: Thread, watches: int) -> None:
    """Begin or end a `try` that sees Ctrl-C. One that it has not taken comes again."""
    if thread.interrupts == PENDING:
        c.PyErr_SetInterrupt()
    thread.interrupts = watches and WATCHED
