"""The structures that describe a kernel, and one call of it, to the run-time library."""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.native.language import Record, Words
from tilery.abi.native.records import Converter, Owner

# A call stops for an exception that its own code raises, or for one from outside, as by a signal.
RAISED, INTERRUPTED = 1, 2


class Invocation(Record):
    """One call of a kernel from Python, shared by all of its threads."""

    stopped: int  # Once it is set, every thread leaves as soon as it can. It says why.
    error_type: int
    error_value: int
    error_traceback: int
    sites: Words
    threads: int
    released_gil: int  # This is the caller's thread state, once it has let go of the GIL.
    undo_log: int  # This is the `UndoLog` of the whole call.


class Thread(Record):
    """A thread's share in a call: the first argument of all compiled functions."""

    call: Invocation
    in_task: int
    spare: Owner  # This is a list of freed blocks.
    spare_count: int
    stack_floor: int
    calls_to_poll: int
    # This is when to look for signals next, in nanoseconds. It is 0 before the first poll.
    signals_due: int
    holds_signals: int  # It is 0, or `calls.HELD`, or `calls.MISSED` once a poll has had to wait.


class HostSite(Record):
    """A place where a kernel calls Python."""

    handler: int  # It takes a tuple, and returns an exception or None.
    values: Converter


class Step(Record):
    """One look-up on the way to a captured value."""

    look_up: Callable[[int, int], int]
    key: int
    next_step: Step


class CapturePath(Record):
    """Where a capture is found, and what it must match."""

    root: int
    first_step: Step
    expected: Converter


class EntryPoint(Record):
    """One specialisation of a kernel."""

    run: Callable[[Thread, Words, Words], int]
    argument_count: int
    arguments: Words
    capture_count: int
    captures: Words
    result: Converter
    input_words: int
    output_words: int
    owner_count: int
    owner_slots: Words  # These are the positions of the outputs that hold references.
    entry_sites: Words
    handled_errors: int  # It serves only while `np.errstate` handles just these `FloatErrors`.
    undone: int  # This is the class `CallUndone`.
