"""Calls a GPU kernel with no Python, if all its arrays are on the device and need no ordering."""

from __future__ import annotations

from typing import Any

from tilery.abi.models.arrays import C_CONTIGUOUS, WRITEABLE
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Array, Object
from tilery.runtime.device.native.launches import catch_up, flush_commands
from tilery.runtime.device.native.records import (
    Borrowing,
    DeviceGate,
    Mirror,
    SessionState,
    View,
    device_runtime,
)
from tilery.runtime.device.native.sessions import borrowing_at, close_session, open_session
from tilery.runtime.device.native.spares import has_surplus
from tilery.runtime.device.native.views import (
    MAX_RANK,
    borrow_all,
    device_array_of,
    leased_mirror,
    read_interface,
)
from tilery.runtime.native.calls import try_entries

# An instance of a class holds no array; or is a `DeviceArray`; or has a CUDA Array Interface; or
# follows DLPack, and is read by `imports.view_if_in_order`.
PLAIN, RESIDENT, INTERFACED, EXPORTED = 1, 2, 3, 4
USUAL_FLAGS = C_CONTIGUOUS | WRITEABLE  # Any library can take such a result.
MAX_ARRAYS, MAX_DEPTH = 24, 4
VIEW_WORDS = View.WORDS + 2 * MAX_RANK
# The views that are read from interfaces follow the borrowings.
BORROWING_WORDS = MAX_ARRAYS * Borrowing.WORDS
ROOM = BORROWING_WORDS + MAX_ARRAYS * VIEW_WORDS


def enter_device(gate: DeviceGate, entries: Words, args: Words, count: int, result: Words) -> int:
    """Do as `calls.try_entries`. Return 0 to leave the call to `DeviceCall`."""
    session = SessionState(machine.stack(SessionState.WORDS))
    c.memset(session, 0, SessionState.WORDS * WORD)
    session.device_gate = gate
    session.borrowings = machine.stack(ROOM)
    is_usual: int = True
    for index in range(count):
        is_usual = is_usual and _gather(session, args[index], 0)
    state = session.device_state
    result[0] = 0
    if is_usual and state and state.target_name == gate.gate_target:
        done = _run_locked(session, entries, args, count, result)
    else:
        done = _is_interrupted()
    for index in range(session.borrowing_count):
        c.Py_DecRef(borrowing_at(session, index).view_keeper)
    return done


def _run_locked(
    session: SessionState, entries: Words, args: Words, count: int, result: Words
) -> int:
    runtime = device_runtime()
    state = session.device_state
    release = runtime.release_lock
    acquired = c.PyObject_CallNoArgs(runtime.acquire_lock)
    c.Py_DecRef(acquired)
    if not acquired:
        return True
    done = 0
    queue = state.native_queue
    entered = queue.enter_queue(queue) if state.is_ready and not runtime.active_session else -1
    if entered >= 0:
        open_session(session)
        done = not borrow_all(session) or _run_borrowed(session, entries, args, count, result)
        close_session(session)
        queue.leave_queue(queue, entered)
    error = machine.stack(3)
    c.PyErr_Fetch(error, error + WORD, error + 2 * WORD)
    c.Py_DecRef(c.PyObject_CallNoArgs(release))
    c.PyErr_Restore(error[0], error[1], error[2])
    return done


def _is_interrupted() -> int:
    """Drop an error that Python will meet again, and return whether one remains, such as Ctrl-C."""
    if c.PyErr_Occurred() and machine.int32(c.PyErr_ExceptionMatches(Words(c.PyExc_Exception)[0])):
        c.PyErr_Clear()
    error: int = c.PyErr_Occurred()
    return error


def _code_of(value: Object) -> Any:
    known = c.PyDict_GetItem(device_runtime().known_classes, value.ob_type)
    return known and c.PyLong_AsLongLong(c.PyTuple_GetItem(known, 0))


def _gather(session: SessionState, value: Object, depth: int) -> int:
    """Note the arrays in an argument, and return whether it is a usual one."""
    if value.ob_type == c.PyTuple_Type:
        is_usual: int = depth < MAX_DEPTH
        for index in range(c.PyTuple_Size(value)):
            is_usual = is_usual and _gather(session, c.PyTuple_GetItem(value, index), depth + 1)
        return is_usual
    code = _code_of(value)
    if code == PLAIN or _borrowing_of(session, value):
        return True
    if not code or session.borrowing_count == MAX_ARRAYS:
        return False
    known = c.PyDict_GetItem(device_runtime().known_classes, value.ob_type)
    borrowing = borrowing_at(session, session.borrowing_count)
    borrowing.argument = value
    borrowing.memory_keeper = value
    borrowing.stand_in = 0
    borrowing.view_keeper = _exported(session, value, known) if code == EXPORTED else 0
    resident = Object(value if code == RESIDENT else borrowing.view_keeper)
    if code == INTERFACED:
        view = _interface_view(session, value)
    else:
        view = View(resident and _code_of(resident) == RESIDENT and _own_view(resident))
    session.borrowing_count += 1
    if not view or (session.device_state and session.device_state != view.view_home):
        return False
    session.device_state = view.view_home
    borrowing.view = view
    if resident:
        borrowing.memory_keeper = c.PyObject_GetAttr(resident, device_runtime().keeper_name)
        c.Py_DecRef(borrowing.memory_keeper)  # The array still holds it.
    make = c.PyTuple_GetItem(known, 1)
    session.make_result = session.make_result or (make if make != c._Py_NoneStruct else 0)
    return True


def _exported(session: SessionState, value: Object, known: int) -> Any:
    """Call a class's reader. Arrays of one class have one stream, so only the first is asked."""
    args = machine.stack(2)
    args[0] = value
    args[1] = c._Py_TrueStruct
    for index in range(session.borrowing_count):
        if Object(borrowing_at(session, index).argument).ob_type == value.ob_type:
            args[1] = c._Py_FalseStruct
    return c.PyObject_Vectorcall(c.PyTuple_GetItem(known, 2), args, 2, 0)


def _own_view(array: Object) -> View:
    packed = c.PyObject_GetAttr(array, device_runtime().view_name)
    view = View(packed and c.PyBytes_AsString(packed))
    c.Py_DecRef(packed)  # The array still holds it.
    return view if view and not view.is_movable else View(0)


def _interface_view(session: SessionState, array: Object) -> View:
    runtime = device_runtime()
    state = runtime.latest_sharing
    view = View(
        session.borrowings + (BORROWING_WORDS + session.borrowing_count * VIEW_WORDS) * WORD
    )
    interface = state and state.is_ready and c.PyObject_GetAttr(array, runtime.interface_name)
    is_read = interface and read_interface(view, Object(interface))
    c.Py_DecRef(interface)
    if not (is_read and state.native_queue.holds_address(state.native_queue, view.view_data)):
        return View(0)
    view.view_home = state
    return view


def _borrowing_of(session: SessionState, value: int) -> Borrowing:
    """Return the borrowing that has this argument or this stand-in, or 0."""
    for index in range(session.borrowing_count):
        borrowing = borrowing_at(session, index)
        if borrowing.argument == value or borrowing.stand_in == value:
            return borrowing
    return Borrowing(0)


def _run_borrowed(
    session: SessionState, entries: Words, args: Words, count: int, result: Words
) -> int:
    values = machine.stack(count)
    is_whole = True
    for index in range(count):
        values[index] = is_whole and _with_stand_ins(session, args[index])
        is_whole = values[index] != 0
    done = not is_whole or try_entries(entries, values, count, result)
    if done and is_whole:
        result[0] = _outcome(session, result[0])
    for index in range(count):
        c.Py_DecRef(values[index])
    return done


def _with_stand_ins(session: SessionState, value: Object) -> Any:
    if value.ob_type != c.PyTuple_Type:
        borrowing = _borrowing_of(session, value)
        given = borrowing.stand_in if borrowing else value
        c.Py_IncRef(given)
        return given
    items = c.PyTuple_New(c.PyTuple_Size(value))
    for index in range(c.PyTuple_Size(value) if items else 0):
        item = _with_stand_ins(session, c.PyTuple_GetItem(value, index))
        if not item:
            c.Py_DecRef(items)
            return 0
        c.PyTuple_SetItem(items, index, item)
    return items


def _outcome(session: SessionState, result: Object) -> Any:
    """Take over the compiled code's result, or 0 for an error, and return the caller's."""
    state = session.device_state
    if result and state.must_wait and not session.companion:
        saved = c.PyEval_SaveThread()
        catch_up(state)
        c.PyEval_RestoreThread(saved)
    is_over = result and not (session.companion or state.must_wait or has_surplus(state))
    outcome = is_over and flush_commands(state) and _delivered(session, result)
    if not outcome and not (result and _is_interrupted()):
        args = machine.stack(5)
        error = Words(args + 2 * WORD)
        c.PyErr_Fetch(error + WORD, error, error + 2 * WORD)
        c.PyErr_NormalizeException(error + WORD, error, error + 2 * WORD)
        if error[2]:
            c.PyException_SetTraceback(error[0], error[2])
        c.Py_DecRef(error[1])
        c.Py_DecRef(error[2])
        raised = error[0]
        args[0] = session.device_gate.device_call
        args[1] = result or c._Py_NoneStruct
        args[2] = raised or c._Py_NoneStruct
        outcome = c.PyObject_VectorcallMethod(device_runtime().conclude_name, args, 3, 0)
        c.Py_DecRef(raised)
    c.Py_DecRef(result)
    return outcome


def _delivered(session: SessionState, result: Object) -> Any:
    """Return the caller's form of a simple result, or 0."""
    if result.ob_type != c.PyTuple_Type:
        return _delivered_item(session, result)
    items = c.PyTuple_Size(result) <= MAX_ARRAYS and c.PyTuple_New(c.PyTuple_Size(result))
    for index in range(c.PyTuple_Size(result) if items else 0):
        first = 0
        while c.PyTuple_GetItem(result, first) != c.PyTuple_GetItem(result, index):
            first += 1
        if first < index:
            item = c.PyTuple_GetItem(items, first)
            c.Py_IncRef(item)
        else:
            item = _delivered_item(session, c.PyTuple_GetItem(result, index))
        if not item:
            c.Py_DecRef(items)
            return 0
        c.PyTuple_SetItem(items, index, item)
    return items


def _delivered_item(session: SessionState, value: Object) -> Any:
    borrowing = _borrowing_of(session, value)
    if borrowing or _code_of(value) == PLAIN:
        same = borrowing.argument if borrowing else value
        c.Py_IncRef(same)
        return same
    mirror = leased_mirror(Array(value)) if value.ob_type == c.PyArray_Type else Mirror(0)
    if not (mirror and mirror.device_start and mirror.is_on_device):
        return 0
    if session.make_result and Array(value).flags & USUAL_FLAGS != USUAL_FLAGS:
        return 0
    array = device_array_of(session.device_state, Array(value))
    if not (array and session.make_result):
        return array
    made = c.PyObject_CallOneArg(session.make_result, array)
    c.Py_DecRef(array)
    return made
