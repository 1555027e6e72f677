"""Finds the arrays on a device among a call's arguments, with no Python.

A function that gives up may leave a Python error set. Python then takes the call.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, c, machine
from tilery.abi.native.records import Descr, Object
from tilery.runtime.device.native.records import (
    OWN_STREAM,
    Borrowing,
    Kind,
    SessionState,
    View,
    device_runtime,
)
from tilery.runtime.device.native.sessions import borrowing_at
from tilery.runtime.device.native.views import extents_of, strides_of
from tilery.runtime.dlpack import HALF, IS_COPIED, READ_ONLY, DLTensor, ManagedVersioned

# An instance of a class holds no array; or is a `DeviceArray`; or has a CUDA Array Interface; or
# is exported by DLPack's `ExchangeApi`.
PLAIN, RESIDENT, INTERFACED, EXCHANGED = 1, 2, 3, 4
MAX_ARRAYS, MAX_DEPTH, MAX_RANK = 24, 4, 8
VIEW_WORDS = View.WORDS + 2 * MAX_RANK
# The views of other libraries' arrays follow the borrowings.
BORROWING_WORDS = MAX_ARRAYS * Borrowing.WORDS
ROOM = BORROWING_WORDS + MAX_ARRAYS * VIEW_WORDS


def gather(session: SessionState, value: Object, depth: int) -> int:
    """Note the arrays in an argument, and return whether it is a usual one."""
    if value.ob_type == c.PyTuple_Type:
        is_usual: int = depth < MAX_DEPTH
        for index in range(c.PyTuple_Size(value)):
            is_usual = is_usual and gather(session, c.PyTuple_GetItem(value, index), depth + 1)
        return is_usual
    if is_plain(value) or borrowing_of(session, value):
        return True
    kind = _kind_of(value)
    if not kind or session.borrowing_count == MAX_ARRAYS:
        return False
    view = own_view(value) if kind.protocol == RESIDENT else _foreign_view(session, value, kind)
    if not view or (session.device_state and session.device_state != view.view_home):
        return False
    borrowing = borrowing_at(session, session.borrowing_count)
    borrowing.view = view
    borrowing.argument = value
    borrowing.memory_keeper = keeper_of(value) if kind.protocol == RESIDENT else value
    borrowing.stand_in = 0
    session.borrowing_count += 1
    session.device_state = view.view_home
    if kind.make_result and not session.result_kind:
        session.result_kind = kind
    return True


def is_plain(value: Object) -> int:
    kind = _kind_of(value)
    return kind and kind.protocol == PLAIN


def _kind_of(value: Object) -> Kind:
    known = c.PyDict_GetItem(device_runtime().known_classes, value.ob_type)
    return Kind(known and c.PyLong_AsLongLong(known))


def borrowing_of(session: SessionState, value: int) -> Borrowing:
    """Return the borrowing that has this argument or this stand-in, or 0."""
    for index in range(session.borrowing_count):
        borrowing = borrowing_at(session, index)
        if borrowing.argument == value or borrowing.stand_in == value:
            return borrowing
    return Borrowing(0)


def own_view(array: Object) -> View:
    """Return the view of a `DeviceArray`, or 0 if that has yet to choose its device."""
    packed = c.PyObject_GetAttr(array, device_runtime().view_name)
    view = View(packed and c.PyBytes_AsString(packed))
    c.Py_DecRef(packed)  # The array still holds it.
    return view if view and not view.is_movable else View(0)


def keeper_of(array: Object) -> Object:
    keeper = Object(c.PyObject_GetAttr(array, device_runtime().keeper_name))
    c.Py_DecRef(keeper)  # The array still holds it.
    return keeper


def _foreign_view(session: SessionState, array: Object, kind: Kind) -> View:
    """Return the view of an array that is where the last such one was, and note its stream."""
    state = device_runtime().latest_sharing
    if not (state and state.is_ready) or _is_objected_to(array, kind):
        return View(0)
    view = View(
        session.borrowings + (BORROWING_WORDS + session.borrowing_count * VIEW_WORDS) * WORD
    )
    view.view_home = state
    stream = _exchange(view, array, kind) if kind.protocol == EXCHANGED else _interface(view, array)
    if stream <= 0 or c.PyErr_Occurred():
        return View(0)
    if stream == OWN_STREAM:
        return view
    session.caller_stream = session.caller_stream or stream
    return view if stream == session.caller_stream else View(0)


def _is_objected_to(array: Object, kind: Kind) -> int:
    for index in range(c.PyTuple_Size(kind.objections)):
        answer = c.PyObject_CallOneArg(c.PyTuple_GetItem(kind.objections, index), array)
        c.Py_DecRef(answer)
        if answer != c._Py_FalseStruct:
            return True
    return False


def _interface(view: View, array: Object) -> int:
    """Fill a view from a CUDA Array Interface. Return its stream, or 0."""
    interface = Object(c.PyObject_GetAttr(array, device_runtime().interface_name))
    is_read = interface and interface.ob_type == c.PyDict_Type and _read_interface(view, interface)
    given = is_read and c.PyDict_GetItem(interface, device_runtime().stream_key)
    stream: int = given and c.PyLong_AsLongLong(given)
    c.Py_DecRef(interface)
    queue = view.view_home.native_queue
    return stream if stream and queue.holds_address(queue, view.view_data) else 0


def _read_interface(view: View, interface: Object) -> int:
    runtime = device_runtime()
    mask = c.PyDict_GetItem(interface, runtime.mask_key) or c._Py_NoneStruct
    data = c.PyDict_GetItem(interface, runtime.data_key)
    shape = c.PyDict_GetItem(interface, runtime.shape_key)
    typestr = c.PyDict_GetItem(interface, runtime.typestr_key)
    view.view_dtype = typestr and c.PyDict_GetItem(runtime.known_dtypes, typestr)
    if not (data and shape and view.view_dtype) or mask != c._Py_NoneStruct:
        return False
    rank = c.PyTuple_Size(shape)
    strides = c.PyDict_GetItem(interface, runtime.strides_key) or c._Py_NoneStruct
    is_dense = strides == c._Py_NoneStruct
    if rank < 0 or rank > MAX_RANK or not (is_dense or c.PyTuple_Size(strides) == rank):
        return False
    if c.PyTuple_Size(data) != 2:
        return False
    view.view_rank = rank
    view.view_data = c.PyLong_AsLongLong(c.PyTuple_GetItem(data, 0))
    flag: int = c.PyTuple_GetItem(data, 1)
    view.is_writeable = flag == c._Py_FalseStruct
    for axis in range(rank):
        extents_of(view)[axis] = c.PyLong_AsLongLong(c.PyTuple_GetItem(shape, axis))
        strides_of(view)[axis] = is_dense or c.PyLong_AsLongLong(c.PyTuple_GetItem(strides, axis))
    if is_dense:
        _set_dense_strides(view)
    is_read_only: int = flag == c._Py_TrueStruct
    return view.is_writeable or is_read_only


def _exchange(view: View, array: Object, kind: Kind) -> int:
    """Fill a view through DLPack's `ExchangeApi`. Return its library's current stream, or 0."""
    api = kind.exchange_api
    answer = machine.stack(1)
    if machine.int32(api.tensor_from_object(array, answer)):
        return 0
    managed = ManagedVersioned(answer[0])
    tensor = DLTensor(managed + ManagedVersioned.WORDS * WORD)
    is_read = not managed.dl_flags & (READ_ONLY | IS_COPIED) and _read_tensor(view, tensor)
    if managed.versioned_deleter:  # The array keeps the memory.
        managed.versioned_deleter(managed)
    place = view.view_home.dlpack_device
    if not is_read or machine.int32(
        api.current_stream(machine.int32(place), place >> HALF, answer)
    ):
        return 0
    stream: int = answer[0] or OWN_STREAM
    return stream


def _read_tensor(view: View, tensor: DLTensor) -> int:
    rank = machine.int32(tensor.dl_rank_and_type)
    key = c.PyLong_FromLongLong(tensor.dl_rank_and_type - rank)
    view.view_dtype = key and c.PyDict_GetItem(device_runtime().known_dtypes, key)
    c.Py_DecRef(key)
    is_here = tensor.dl_data and tensor.dl_device == view.view_home.dlpack_device
    if not (is_here and view.view_dtype) or rank > MAX_RANK:
        return False
    view.view_rank = rank
    view.view_data = tensor.dl_data + tensor.dl_offset
    view.is_writeable = True
    item_size = Descr(view.view_dtype).element_size
    for axis in range(rank):
        extents_of(view)[axis] = tensor.dl_shape[axis]
        strides_of(view)[axis] = tensor.dl_strides and tensor.dl_strides[axis] * item_size
    if not tensor.dl_strides:
        _set_dense_strides(view)
    return True


def _set_dense_strides(view: View) -> None:
    step = Descr(view.view_dtype).element_size
    for position in range(view.view_rank):
        axis = view.view_rank - 1 - position
        strides_of(view)[axis] = step
        step *= extents_of(view)[axis] or 1
