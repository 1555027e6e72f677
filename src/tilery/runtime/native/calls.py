"""Calls from Python into a kernel, and from a kernel back."""

from __future__ import annotations

import sys
from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import FINAL, RUNNING, Converter, Holdings, Object, Owner, keep
from tilery.runtime.native.captures import is_unchanged_constant, look_up_defaults, read_capture
from tilery.runtime.native.delegates import DelegateSite, call_delegate
from tilery.runtime.native.handover import (
    ACCOMPANIED,
    UNCOUNTED,
    ensure_gil,
    stop,
    take_back_links,
    take_gil,
    write_back,
)
from tilery.runtime.native.loans import run_on_loan
from tilery.runtime.native.memory import end_memory, free_spares, release
from tilery.runtime.native.polls import CALLS_PER_POLL, UNINSPECTED, keep_interrupt
from tilery.runtime.native.pure_calls import call_pure
from tilery.runtime.native.records import (
    DECLINED,
    INTERRUPTED,
    OUTDATED_SLOT,
    RAISED,
    CapturePath,
    EntryPoint,
    Gate,
    HostSite,
    Invocation,
    Thread,
)
from tilery.runtime.native.shadows import FIRST_ARENA_WORDS, Graph, Plan
from tilery.runtime.native.stack_limits import STACK_RESERVE, stack_room
from tilery.runtime.native.state import handled_errors, thread_limit
from tilery.runtime.native.undo import SavedBox, UndoLog, forget_saved, roll_back

# CPython counts the call of `dispatch`. From 3.12 it counts C's calls apart, and entering the
# interpreter is one of them.
OWN_LEVELS = 1 if sys.version_info < (3, 12) else 3

RETURNED, THREW, VOID = range(3)  # A run that is void must leave no trace.


class Match(Holdings):
    """What a call has made of its inputs. A graph, its arena, the slots and the captures follow."""

    input_slots: Words
    held_captures: Words  # They are held to the end, since another thread may rebind them.
    held_count: int


# So many words come ahead of the slots. The last is `OUTDATED_SLOT`.
MATCH_WORDS = Match.WORDS + Graph.WORDS + FIRST_ARENA_WORDS + 1


def dispatch(table: int, args: Words, count: int, keywords: int) -> Any:
    """Run the first entry that matches. This is a METH_FASTCALL | METH_KEYWORDS function.

    `table` is a tuple: the addresses of the `Terms` and the `Gate`, if any, and of the entries, as
    bytes that end in 0; what to call otherwise; for
    calls with keywords or defaults, the Python function and its parameters' names; what to
    call in place of a call that is undone, or None to raise `CallUndone`; the class `Redirect`; and
    the class and the message of the error for a full stack.
    """
    addresses = Words(c.PyBytes_AsString(c.PyTuple_GetItem(table, 0)))
    entries = Words(addresses + 2 * WORD)
    wanted = entries[0] and EntryPoint(entries[0]).argument_count
    values = args
    defaults = 0
    if keywords or count != wanted:
        names = c.PyTuple_GetItem(table, 3)
        values = machine.stack(wanted)
        if c.PyTuple_Size(names) == wanted and count < wanted:
            defaults = look_up_defaults(c.PyTuple_GetItem(table, 2))
            values = _bind(values, names, defaults, args, count, keywords)
        else:
            values = Words(0)
    result = machine.stack(1)
    done = 0
    if entries[0] and (values or not (wanted or count or keywords)):
        if addresses[0]:
            done = run_on_loan(addresses[0], entries, try_entries, entries, values, wanted, result)
        elif addresses[1]:
            done = Gate(addresses[1]).enter_gate(
                Gate(addresses[1]), entries, values, wanted, result
            )
        else:
            done = try_entries(entries, values, wanted, result)
    if done and not result[0]:
        again = c.PyTuple_GetItem(table, 4)
        if again != c._Py_NoneStruct and c.PyErr_Occurred() == EntryPoint(entries[0]).undone:
            c.PyErr_Clear()
            result[0] = _call_instead(table, again, values, wanted, 0)
    if defaults:
        c.Py_DecRef(defaults)
    if done:
        return result[0]
    answer = _call_instead(table, c.PyTuple_GetItem(table, 1), args, count, keywords)
    if not answer or Object(answer).ob_type != c.PyTuple_GetItem(table, 5):
        return answer
    result[0] = _call_instead(table, c.PyTuple_GetItem(answer, 0), args, count, keywords)
    c.Py_DecRef(answer)
    return result[0]


def call_on_loan(table: int, args: Words, count: int, keywords: int) -> Any:
    """Call a function while generators are lent. This is a builtin like `dispatch`.

    Its table has the same addresses, and then the function, which takes no keywords.
    """
    addresses = Words(c.PyBytes_AsString(c.PyTuple_GetItem(table, 0)))
    function = c.PyTuple_GetItem(table, 1)
    result = machine.stack(1)
    run_on_loan(
        addresses[0], Words(addresses + 2 * WORD), _call_function, function, args, count, result
    )
    return result[0]


def _call_function(function: int, args: Words, count: int, result: Words) -> int:
    result[0] = c.PyObject_Vectorcall(function, args, count, 0)
    return True


def try_entries(entries: Words, args: Words, count: int, result: Words) -> int:
    """Run the first entry that matches, and return whether there is one."""
    errors = handled_errors()
    while entries[0]:
        entry = EntryPoint(entries[0])
        attempt = entry.start_run or _try_entry
        if entry.handled_errors == errors and attempt(entry, args, result):
            return True
        entries = Words(entries + WORD)
    return False


def _call_instead(table: int, function: int, args: Words, count: int, keywords: int) -> Any:
    """Call a Python function in a kernel's place, at the depth of recursion of a direct call.

    CPython then no longer guards the C stack, of which a direct call would take none.
    """
    room = stack_room()
    if room > 0 and room < STACK_RESERVE // 2:
        c.PyErr_SetObject(c.PyTuple_GetItem(table, 6), c.PyTuple_GetItem(table, 7))
        return 0
    for _ in range(OWN_LEVELS):
        c.Py_LeaveRecursiveCall()
    result = c.PyObject_Vectorcall(function, args, count, keywords)
    no_text = machine.static(1)
    for _ in range(OWN_LEVELS):
        # This fails only if the limit has been lowered meanwhile.
        if machine.int32(c.Py_EnterRecursiveCall(no_text)):
            c.Py_DecRef(result)
            result = 0
    return result


def _bind(
    values: Words, names: int, defaults: int, args: Words, count: int, keywords: int
) -> Words:
    """Fill in a value for each name. Return 0 to leave the call to Python."""
    wanted = c.PyTuple_Size(names)
    given = c.PyTuple_Size(keywords) if keywords else 0
    required = wanted - (c.PyTuple_Size(defaults) if defaults else 0)
    used = 0
    for index in range(wanted):
        values[index] = args[index] if index < count else 0
        for key in range(given if index >= count else 0):
            if c.PyTuple_GetItem(keywords, key) == c.PyTuple_GetItem(names, index):
                values[index] = args[count + key]
                used += 1
        if not values[index]:
            if index < required:
                return Words(0)
            values[index] = c.PyTuple_GetItem(defaults, index - required)
    return values if used == given else Words(0)


def _try_entry(entry: EntryPoint, args: Words, result: Words) -> int:
    """Run the entry if the arguments and its captures match it, and return whether they did."""
    match = Match(machine.stack(MATCH_WORDS + entry.input_words + entry.capture_count))
    matches = match_call(match, entry, args)
    if matches:
        result[0] = unify_maps(entry, match) and _run(entry, match)
        if result[0] == DECLINED:  # No object has this address.
            entry.has_declined |= not match.is_surprised
            result[0] = 0
            matches = False
    drop_match(match, entry, matches)
    return matches


def match_call(kept: Match, entry: EntryPoint, args: Words) -> int:
    """Return whether the arguments and the captures match. `drop_match` must follow either way."""
    inputs = Words(kept + MATCH_WORDS * WORD)
    inputs[OUTDATED_SLOT] = False
    kept.input_slots = inputs
    kept.held_captures = Words(inputs + entry.input_words * WORD)
    kept.held_count = 0
    kept.kept_objects = 0
    kept.mapped = Owner(0)
    kept.graph = 0
    kept.is_surprised = False
    plan = Plan(entry.crossing_plan)
    if plan:
        kept.graph = kept + Match.WORDS * WORD
        plan.open_graph(Graph(kept.graph), plan, kept.graph + Graph.WORDS * WORD)
        Graph(kept.graph).served_entry = entry
        Graph(kept.graph).holdings = kept
    matches: int = not entry.is_retired
    index = 0
    while matches and index < entry.argument_count:
        converter = Converter(entry.arguments[index])
        matches = converter.match(converter, args[index], inputs, kept)
        index += 1
    index = 0
    while matches and index < entry.capture_count:
        path = CapturePath(entry.captures[index])
        index += 1
        if not is_unchanged_constant(path):
            value = read_capture(path, args)
            kept.held_captures[kept.held_count] = value
            kept.held_count += 1
            matches = value and path.expected.match(path.expected, value, inputs, kept)
    matches = matches and (not kept.graph or plan.read_objects(Graph(kept.graph)))
    for index in range(entry.holder_count if matches else 0):
        holder = read_capture(CapturePath(entry.holder_paths[index]), args)
        matches = matches and holder and plan.claim_namespace(Graph(kept.graph), holder, False)
        c.Py_DecRef(holder)
    return matches


def drop_match(kept: Match, entry: EntryPoint, matches: int) -> None:
    for index in range(kept.held_count):
        c.Py_DecRef(kept.held_captures[index])
    graph = Graph(kept.graph)
    if graph:
        entry.was_surprised |= kept.is_surprised and not matches
        entry.shadows_made += graph.shadow_count
        graph.plan.close_graph(graph)
    if kept.kept_objects:
        c.Py_DecRef(kept.kept_objects)


def unify_maps(entry: EntryPoint, kept: Holdings) -> int:
    """Move arrays that overlap in a file to one map of it. Return 0 if a Python error is set."""
    has_maps = kept.mapped and (kept.mapped.next_spare or entry.moves_lone_array)
    return not has_maps or _move_arrays(entry, kept)


def _move_arrays(entry: EntryPoint, kept: Holdings) -> int:
    arrays = c.PyList_New(0)
    owner = kept.mapped
    while owner and arrays and not machine.int32(c.PyList_Append(arrays, owner.array)):
        owner = owner.next_spare
    shifts = 0 if owner else c.PyObject_CallOneArg(entry.find_shifts, arrays)
    c.Py_DecRef(arrays)
    if not shifts or shifts == c._Py_NoneStruct:
        c.Py_DecRef(shifts)
        return shifts
    if not keep(kept, shifts):
        c.PyErr_NoMemory()
        return 0
    owner = kept.mapped
    index = 0
    while owner:
        shift = c.PyLong_AsLongLong(c.PyList_GetItem(shifts, index))
        owner.start += shift
        Words(owner.allocation)[0] += shift
        owner = owner.next_spare
        index += 1
    return 1


def _run(entry: EntryPoint, match: Match) -> int:
    call = Invocation(machine.stack(Invocation.WORDS))
    thread = Thread(machine.stack(Thread.WORDS))
    begin_run(call, thread, entry, match)
    graph = Graph(match.graph)
    if graph and not graph.plan.build_twins(thread, graph, graph.first_shadow):
        graph.plan.release_twins(thread, graph)
        end_memory(thread)
        return 0
    outputs = machine.stack(entry.output_words)
    outcome = run_entry(entry, thread, outputs)
    succeeded = outcome == RETURNED
    is_written = outcome != VOID and (not graph or graph.plan.write_changes(thread, graph))
    result = succeeded and is_written and entry.result.box(entry.result, outputs, FINAL)
    if graph:
        graph.plan.release_twins(thread, graph)
    if succeeded:
        release_outputs(entry, thread, outputs)
    end_memory(thread)
    if call.stopped == DECLINED:
        return DECLINED
    if not succeeded:
        raise_error(call)
    return result


def begin_run(call: Invocation, thread: Thread, entry: EntryPoint, match: Match) -> None:
    start_call(call, thread, entry, match.input_slots)
    graph = Graph(match.graph)
    call.writes_objects = graph and graph.plan.has_writes
    call.shadows = graph and graph.shadow_count and graph
    call.company = ACCOMPANIED if match.mapped else UNCOUNTED
    thread.switch_handler = entry.on_switch


def run_entry(entry: EntryPoint, thread: Thread, outputs: Words) -> int:
    """Run the compiled code, take the GIL back, and return the outcome."""
    log = UndoLog(machine.stack(UndoLog.WORDS))
    log.newest = SavedBox(0)
    log.unused_bytes = 0
    thread.call.undo_log = log
    call = thread.call
    succeeded = entry.run(thread, call.inputs, outputs)
    is_void: int = call.stopped == DECLINED or (not succeeded and call.error_type == entry.undone)
    if not is_void and call.writes_objects and call.shadows and call.has_run_python:
        take_gil(thread)
        is_void = Graph(call.shadows).plan.give_way(thread)
    if log.newest:
        if is_void:
            roll_back(thread, log)
        forget_saved(thread, log)
    free_spares(thread)
    take_gil(thread)
    write_back(thread, False)
    if is_void and succeeded:
        release_outputs(entry, thread, outputs)
    return VOID if is_void else RETURNED if succeeded else THREW


def release_outputs(entry: EntryPoint, thread: Thread, outputs: Words) -> None:
    for index in range(entry.owner_count):
        release(thread, outputs[entry.owner_slots[index]])


def raise_error(call: Invocation) -> None:
    """Raise the call's exception, unless a failure to write its changes back has raised another."""
    if c.PyErr_Occurred():
        c.Py_DecRef(call.error_type)
        c.Py_DecRef(call.error_value)
        c.Py_DecRef(call.error_traceback)
    else:
        c.PyErr_Restore(call.error_type, call.error_value, call.error_traceback)


def start_call(call: Invocation, thread: Thread, entry: EntryPoint, inputs: Words) -> None:
    """Begin a call that has no shadows, but for its `company` and its `undo_log`."""
    call.stopped = 0
    call.is_crossing = False
    call.writes_objects = False
    call.shadows = 0
    call.is_refresh_due = False
    call.wants_gil = False
    call.can_undo = entry.is_undoable
    call.keeps_random = entry.must_keep_random
    call.guards_objects = entry.must_guard_objects and UNINSPECTED
    call.has_run_python = False
    call.left_chunks = 0
    call.released_gil = 0
    call.sites = entry.entry_sites
    call.threads = thread_limit()
    call.inputs = inputs
    start_thread(thread)
    thread.call = call


def start_thread(thread: Thread) -> None:
    thread.in_task = 0
    thread.thread_number = 0
    thread.calls_to_poll = CALLS_PER_POLL
    thread.signals_due = 0
    thread.holds_signals = 0
    thread.interrupts = 0
    thread.switch_handler = 0
    thread.turn_ends = 0
    thread.random_state = 0
    thread.link_count = 0
    thread.spare = Owner(0)
    thread.spare_count = 0
    thread.heap = 0
    thread.null_count = 0
    thread.exports = 0


def call_host(thread: Thread, index: int, slots: Words) -> int:
    """Run a site's handler, and return whether the kernel may go on."""
    call = thread.call
    site = HostSite(call.sites[index])
    if site.shortcut and site.shortcut.take_shortcut(thread, site.shortcut, slots):
        return not machine.load(call.stopped)
    if site.declines_call:
        if machine.replace(call.stopped, 0, DECLINED):
            call.error_type = 0
            call.error_value = 0
            call.error_traceback = 0
        return False
    gil = ensure_gil(call)
    is_due: int = True
    while is_due and not call.stopped:
        is_due = False
        if site.undoes_call:
            take_back_links(thread)
        write_back(thread, True)
        graph = Graph(call.shadows)
        is_last = site.raises and graph and call.writes_objects and not thread.in_task
        is_void = is_last and graph.plan.give_way(thread)
        is_current = not is_void and (not is_last or graph.plan.write_changes(thread, graph))
        values = is_current and site.values.box(site.values, slots, RUNNING)
        may_be_seen = values and site.only_prints and graph and graph.plan.make_undone
        if may_be_seen and not graph.plan.check_onlookers(thread, values):
            error = 0
        elif values and site.delegate_site:
            error = call_delegate(DelegateSite(site.delegate_site), site.handler, values)
        elif values and site.pure_function:
            error = call_pure(site, values)
        else:
            error = values and c.PyObject_CallOneArg(site.handler, values)
        if error and error != c._Py_NoneStruct:
            c.PyErr_SetObject(Object(error).ob_type, error)
        is_pure = site.delegate_site or site.pure_function
        if c.PyErr_Occurred() and (is_pure or site.only_prints) and keep_interrupt(thread):
            is_due = is_pure  # The code that leads to the handler of Ctrl-C needs the result.
        elif c.PyErr_Occurred():
            stop(call, RAISED if error or not is_current else INTERRUPTED)
        c.Py_DecRef(error)
        c.Py_DecRef(values)
    c.PyGILState_Release(gil)
    return not machine.load(call.stopped)
