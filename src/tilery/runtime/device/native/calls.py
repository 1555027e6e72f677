"""Calls a GPU kernel with no Python, if all its arrays are on the device."""

from __future__ import annotations

from typing import Any

from tilery.abi.models.arrays import C_CONTIGUOUS, WRITEABLE
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Array, Object
from tilery.runtime.device.native.arguments import (
    MAX_ARRAYS,
    ROOM,
    borrowing_of,
    gather,
    is_plain,
    keeper_of,
    own_view,
)
from tilery.runtime.device.native.launches import catch_up, flush_commands
from tilery.runtime.device.native.records import DeviceGate, Mirror, SessionState, device_runtime
from tilery.runtime.device.native.sessions import close_session, open_session
from tilery.runtime.device.native.spares import has_surplus
from tilery.runtime.device.native.streams import expose, follow_stream, precede_stream
from tilery.runtime.device.native.tensors import new_tensor
from tilery.runtime.device.native.views import borrow_all, device_array_of, leased_mirror
from tilery.runtime.native.calls import try_entries

USUAL_FLAGS = C_CONTIGUOUS | WRITEABLE  # Any library of mutable arrays can take such a result.


def enter_device(gate: DeviceGate, entries: Words, args: Words, count: int, result: Words) -> int:
    """Do as `calls.try_entries`. Return 0 to leave the call to `DeviceCall`."""
    session = SessionState(machine.stack(SessionState.WORDS))
    c.memset(session, 0, SessionState.WORDS * WORD)
    session.device_gate = gate
    session.borrowings = machine.stack(ROOM)
    is_usual: int = True
    for index in range(count):
        is_usual = is_usual and gather(session, args[index], 0)
    state = session.device_state
    result[0] = 0
    if is_usual and state and state.target_name == gate.gate_target:
        return _run_locked(session, entries, args, count, result)
    return _is_interrupted()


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
        if not (session.caller_stream and follow_stream(state, session.caller_stream)):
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
        borrowing = borrowing_of(session, value)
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
    is_over: int = result and not (session.companion or state.must_wait or has_surplus(state))
    is_over = is_over and flush_commands(state)
    is_over = is_over and not (
        session.caller_stream and precede_stream(state, session.caller_stream)
    )
    outcome = is_over and _delivered(session, result)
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
    borrowing = borrowing_of(session, value)
    if borrowing or is_plain(value):
        same = borrowing.argument if borrowing else value
        c.Py_IncRef(same)
        return same
    mirror = leased_mirror(Array(value)) if value.ob_type == c.PyArray_Type else Mirror(0)
    if not (mirror and mirror.device_start and mirror.is_on_device):
        return 0
    kind = session.result_kind
    if kind and Array(value).flags & USUAL_FLAGS != USUAL_FLAGS:
        return 0
    array = device_array_of(session.device_state, Array(value))
    if not (array and kind):
        return array
    if kind.exchange_api:
        made = _exchanged(session, array)
    else:
        made = c.PyObject_CallOneArg(kind.make_result, array)
    c.Py_DecRef(array)
    return made


def _exchanged(session: SessionState, array: Object) -> Any:
    """Hand a `DeviceArray` to DLPack's `ExchangeApi`, whose stream already waits for the queue."""
    view = own_view(array)
    type_word = view and c.PyDict_GetItem(device_runtime().type_words, view.view_dtype)
    tensor = type_word and new_tensor(keeper_of(array), view, c.PyLong_AsLongLong(type_word), True)
    if not tensor:
        return 0
    if session.caller_stream:
        expose(keeper_of(array), session.caller_stream)
    made = machine.stack(1)
    has_failed = machine.int32(session.result_kind.exchange_api.tensor_to_object(tensor, made))
    return 0 if has_failed else made[0]
