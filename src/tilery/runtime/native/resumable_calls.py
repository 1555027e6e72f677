"""Calls that run their entry again and again, on the same inputs, shadows and heap.

Such a call gives Python a capsule. Each run then returns a tuple of one item, or None to end the
call. The shadows are written back only at the end, or when the capsule is dropped.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import RUNNING, Holdings
from tilery.runtime.native.calls import (
    MATCH_WORDS,
    RETURNED,
    VOID,
    Match,
    begin_run,
    drop_match,
    match_call,
    raise_error,
    release_outputs,
    run_entry,
    unify_maps,
)
from tilery.runtime.native.heap import adopt_chunks
from tilery.runtime.native.memory import end_memory, free_spares
from tilery.runtime.native.records import INTERRUPTED, EntryPoint, Invocation, Thread
from tilery.runtime.native.shadows import Graph


class PausedCall(Record):
    """Its `Match` follows this record."""

    paused_entry: EntryPoint  # It is 0 once the call has ended.
    paused_heap: int
    held_values: int  # This tuple has the arguments, and what keeps the entry alive.
    is_running: int


MATCH = PausedCall.WORDS * WORD


def start_resumable(entry: EntryPoint, args: Words, result: Words) -> int:
    """Return whether the arguments and the captures match. If so, the result is a capsule."""
    words = PausedCall.WORDS + MATCH_WORDS + entry.input_words + entry.capture_count
    paused = PausedCall(c.calloc(words, WORD))
    result[0] = 0
    if not paused:
        c.PyErr_NoMemory()
        return True
    match = Match(paused + MATCH)
    matches = match_call(match, entry, args)
    values = matches and unify_maps(entry, Holdings(match)) and _held_values(entry, args)
    result[0] = values and c.PyCapsule_New(paused, 0, _drop_paused)
    if not result[0]:
        c.Py_DecRef(values)
        drop_match(match, entry, matches)
        c.free(paused)
        return matches
    paused.paused_entry = entry
    paused.held_values = values
    thread = Thread(machine.stack(Thread.WORDS))
    _continue(paused, Invocation(machine.stack(Invocation.WORDS)), thread)
    graph = Graph(match.graph)
    if graph.plan.build_twins(thread, graph, graph.first_shadow):
        _pause(paused, thread)
    else:
        _end_paused(paused, thread)
        c.Py_DecRef(result[0])
        result[0] = 0
    return True


def _held_values(entry: EntryPoint, args: Words) -> Any:
    values = c.PyTuple_New(entry.argument_count + 1)
    for index in range(entry.argument_count + 1 if values else 0):
        value = args[index] if index < entry.argument_count else entry.entry_object
        c.Py_IncRef(value)
        c.PyTuple_SetItem(values, index, value)
    return values


def next_item(table: int, args: Words, count: int, keywords: int) -> Any:
    """Run the call in a capsule once more. This is a builtin.

    Its table has a class and a message for a run that is void, and for one that is under way.
    """
    paused = PausedCall(c.PyCapsule_GetPointer(args[0], 0))
    entry = paused.paused_entry
    if entry and paused.is_running:
        c.PyErr_SetObject(c.PyTuple_GetItem(table, 2), c.PyTuple_GetItem(table, 3))
        return 0
    if not entry:
        c.PyErr_SetNone(Words(c.PyExc_StopIteration)[0])
        return 0
    call = Invocation(machine.stack(Invocation.WORDS))
    thread = Thread(machine.stack(Thread.WORDS))
    outputs = machine.stack(entry.output_words)
    _continue(paused, call, thread)
    outcome = run_entry(entry, thread, outputs)
    succeeded = outcome == RETURNED
    result = succeeded and entry.result.box(entry.result, outputs, RUNNING)
    if succeeded:
        release_outputs(entry, thread, outputs)
    if result and result != c._Py_NoneStruct:
        _pause(paused, thread)
        item = c.PyTuple_GetItem(result, 0)
        c.Py_IncRef(item)
        c.Py_DecRef(result)
        return item
    c.Py_DecRef(result)
    graph = Graph(Match(paused + MATCH).graph)
    if not (c.PyErr_Occurred() or outcome == VOID):
        graph.plan.write_changes(thread, graph)
    _end_paused(paused, thread)
    if not succeeded:
        raise_error(call)
    if outcome == VOID and call.stopped != INTERRUPTED:  # Python cannot make the call again.
        c.PyErr_SetObject(c.PyTuple_GetItem(table, 0), c.PyTuple_GetItem(table, 1))
    elif not c.PyErr_Occurred():
        c.PyErr_SetNone(Words(c.PyExc_StopIteration)[0])
    return 0


def _continue(paused: PausedCall, call: Invocation, thread: Thread) -> None:
    begin_run(call, thread, paused.paused_entry, Match(paused + MATCH))
    thread.heap = paused.paused_heap
    paused.is_running = True


def _pause(paused: PausedCall, thread: Thread) -> None:
    adopt_chunks(thread)
    free_spares(thread)
    paused.paused_heap = thread.heap
    paused.is_running = False


def _end_paused(paused: PausedCall, thread: Thread) -> None:
    entry = paused.paused_entry
    match = Match(paused + MATCH)
    paused.paused_entry = EntryPoint(0)
    Graph(match.graph).plan.release_twins(thread, Graph(match.graph))
    end_memory(thread)
    drop_match(match, entry, True)
    c.Py_DecRef(paused.held_values)


def _drop_paused(capsule: int) -> None:
    paused = PausedCall(c.PyCapsule_GetPointer(capsule, 0))
    if paused.paused_entry:
        error = machine.stack(3)
        c.PyErr_Fetch(error, error + WORD, error + 2 * WORD)
        thread = Thread(machine.stack(Thread.WORDS))
        _continue(paused, Invocation(machine.stack(Invocation.WORDS)), thread)
        graph = Graph(Match(paused + MATCH).graph)
        if not graph.plan.write_changes(thread, graph):
            c.PyErr_WriteUnraisable(0)
        _end_paused(paused, thread)
        c.PyErr_Restore(error[0], error[1], error[2])
    c.free(paused)
