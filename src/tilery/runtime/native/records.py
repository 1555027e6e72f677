"""The structures that describe a kernel, and one call of it, to the run-time library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.native.language import Record, Words
from tilery.abi.native.records import Converter, Object, Owner

# A call stops for an exception that its own code raises, or for one from outside, as by a signal.
RAISED, INTERRUPTED = 1, 2
DECLINED = 3  # It may also stop for its sizes, with no exception. See `CallDeclined`.
# This input is set once a flag has changed in a way that the compiled code cannot follow.
OUTDATED_SLOT = -1
NEVER_HELD = -1  # This is the `released_gil` of a call from C, which leaves the GIL as it is.


class Invocation(Record):
    """One call of a kernel from Python, shared by all of its threads."""

    stopped: int  # Once it is set, every thread leaves as soon as it can. It says why.
    error_type: int
    error_value: int
    error_traceback: int
    sites: Words
    threads: int
    released_gil: int  # This is the caller's thread state, once it has let go of the GIL.
    company: int  # This says whether others may be writing its arrays. See `handover`.
    undo_log: int  # This is the `UndoLog` of the whole call.
    inputs: Words  # These are the slots of the arguments and the captures.
    is_crossing: int  # It serves the crossing function, which keeps the GIL. See `shadows`.
    writes_objects: int  # It has shadows that it may change. See `handover`.
    shadows: int  # This is their `Graph`, if it has any.
    is_refresh_due: int  # A loop that waits should call `refresh_shadows`.
    can_undo: int
    keeps_random: int  # It shares `random` with no thread until it ends. See `handover`.
    guards_objects: int  # It is 0, `polls.UNINSPECTED` or `polls.HANDLERS_WAIT`.
    has_run_python: int  # Other code may have changed the originals of its shadows.
    wants_gil: int  # A worker is waiting for the GIL.
    left_chunks: int  # Workers have left blocks in these. See `heap`.


class Thread(Record):
    """A thread's share in a call: the first argument of all compiled functions."""

    call: Invocation
    in_task: int
    thread_number: int
    spare: Owner  # This is a list of freed blocks.
    spare_count: int
    null_count: int  # It stays 0. Compiled code takes it for the count of a null reference.
    heap: int  # This is its `Heap`, once it has needed one.
    exports: int  # This is the `Graph` of the objects that it is giving to Python, if any.
    stack_floor: int
    calls_to_poll: int
    # This is when to look for signals next, in nanoseconds. It is 0 before the first poll.
    signals_due: int
    holds_signals: int  # It is 0, or `polls.HELD`, or `polls.MISSED` once a poll has had to wait.
    interrupts: int  # It is 0, or `polls.WATCHED`, or `polls.PENDING` once Ctrl-C has come.
    # The rest concerns only the calling thread. See `handover`.
    switch_handler: int  # This is the entry's `on_switch`.
    turn_ends: int  # It keeps the GIL until this time, unless that is 0.
    random_state: int  # This is the address of CPython's state, while its mirror is in use.
    random_mirror: int
    random_watch: Words
    links: int
    link_count: int


class Link(Record):
    """A row of a journal: a number that a loop assigns, and where else it belongs, if anywhere."""

    # This is a position in `journal.CLASSES` plus one, or 0 for no number. See `WRITTEN_BACK`.
    noted_class: int
    first_slot: int
    second_slot: int
    staleness: int
    # This list has a value that the holder had, the last that the loop then stored, and so on.
    history: int
    note_count: int  # The loop had made so many notes, in all rows, with the latest in this.
    note_counts: int  # This list has that count for each of the loop's values in the history.
    getter: Callable[[int, int], int]
    setter: Any  # It is 0 if the loop only reads the number.
    holder: int
    held_key: int
    number_converters: Words  # There is one for each class, and then 0.


class Shortcut(Record):
    """Native code that may stand in for a site's handler. It needs no GIL."""

    # It takes the site's slots too, and returns whether it has done all that the handler would.
    take_shortcut: Callable[[Thread, Shortcut, Words], int]


class Gate(Record):
    """Native code that surrounds each call of a kernel's entries. See `entries.Surround`."""

    # It takes the arguments of `calls.try_entries` too, and gives what that does.
    enter_gate: Callable[[Gate, Words, Words, int, Words], int]


class HostSite(Record):
    """A place where a kernel calls Python."""

    handler: int  # It takes a tuple, and returns an exception or None.
    values: Converter
    undoes_call: int
    declines_call: int
    raises: int  # It ends the call with an exception, which may hold the call's objects.
    only_prints: int  # The kernel may go on although it was cut short.
    delegate_site: int  # It is 0 unless the site's function is a `Delegate`.
    pure_function: int  # It is 0 unless the site's function is a `PureCall`.
    pure_result: Converter
    shortcut: Shortcut


class Step(Record):
    """One look-up on the way to a captured value."""

    look_up: Callable[[int, int], int]
    key: int
    next_step: Step


class Dict(Object):
    """CPython's PyDictObject, up to version 3.13."""

    ma_used: int
    ma_version_tag: int  # Each change gives it a value that no dict has had.
    ma_keys: int
    ma_values: int


class CapturePath(Record):
    """Where a capture is found, and what it must match."""

    root: int  # If it is 0, the root is an argument.
    root_position: int
    first_step: Step
    expected: Converter
    # If this is not 0, the first step looks only in the root, which is a dict, and in this one.
    outer_scope: Dict
    root_version: int
    outer_version: int
    last_found: int  # The first step gave this while the dicts had those versions. They own it.
    kept_constant: int  # If the first step gives this, which the entry owns, the capture matches.


class EntryPoint(Record):
    """One specialisation of a kernel."""

    run: Callable[[Thread, Words, Words], int]
    argument_count: int
    arguments: Words
    capture_count: int
    captures: Words
    generator_count: int
    generator_paths: Words  # These lead to the bit generators whose states are captured.
    holder_count: int
    holder_paths: Words  # These lead to the instances whose fields are captured.
    result: Converter
    input_words: int
    output_words: int
    owner_count: int
    owner_slots: Words  # These are the positions of the outputs that hold references.
    entry_sites: Words
    handled_errors: int  # It serves only while `np.errstate` handles just these `FloatErrors`.
    undone: int  # This is the class `CallUndone`.
    on_switch: int  # If it is not 0, a long call passes its inputs to this now and then.
    find_shifts: int  # This is `file_maps.shifts_of`, or a device's function like it.
    moves_lone_array: int  # It is asked about a single array too.
    crossing_plan: int  # This is its `Plan`, if it takes or gives mutable objects.
    is_undoable: int  # Python makes the call again after a limit.
    must_keep_random: int  # It may be undone, and never waits for another thread.
    must_guard_objects: int  # It changes some, cannot give way, and never waits for other code.
    was_surprised: int  # Some call's objects have held what it does not accept.
    shadows_made: int  # Its calls have copied so many objects in all.
    has_declined: int  # Some call has matched it, but for its sizes.
    is_retired: int  # An object that it points to has been freed.
    # If this is not 0, it takes the entry's calls, and may keep the `Entry`. See `resumable_calls`.
    start_run: Any
    entry_object: int
