"""Gives the caller of a GPU kernel its results, and its arguments back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tilery.runtime import dlpack
from tilery.runtime.device import keep_alive
from tilery.runtime.device.array import DeviceArray, upload
from tilery.runtime.device.imports import Imported
from tilery.runtime.device.mirrors import ArgumentMirror, Array
from tilery.runtime.device.native import views
from tilery.runtime.device.routines import native
from tilery.runtime.device.session import Session
from tilery.runtime.foreign_arrays import (
    ArrayChanger,
    is_immutable,
    maker_of,
    runs_backward,
    takes_any_strides,
)


def delivered(session: Session, result: object, numpy_arguments: Iterable[Array]) -> Any:
    """Return a result with its arrays on the device, if any argument is there."""
    if not (originals := session.originals()):
        return result
    arguments = list(originals.values())
    originals |= {id(array): array for array in numpy_arguments}

    def on_device(array: Array) -> object:
        if id(array) in originals:
            return originals[id(array)]
        if array.size:
            mirror = session.mirror_at(array.ctypes.data)
            if not mirror or isinstance(mirror, ArgumentMirror):  # It is a view of a NumPy array.
                return array
            mirror.for_device()
        return of_callers_kind(resident(session.connection.address, array), arguments)

    result = (changer := ArrayChanger(on_device))(result)
    if changer.has_met_objects:
        for found in session.mirrors():  # The arrays in other objects are NumPy's.
            found.for_host()
    return result


def resident(device: int, array: Array) -> DeviceArray:
    """Return the array on a device that a NumPy array stands for."""
    made: DeviceArray = native(views.device_array_of, gives_object=True)(device, id(array))
    return made


def of_callers_kind(array: DeviceArray, arguments: Sequence[object]) -> object:
    """Return an array as one of the first argument's kind that is another library's.

    It is copied only if that kind could not hold it, as in `foreign_arrays.call_with_views`.
    """
    foreign = [x for x in arguments if not isinstance(x, DeviceArray)]
    make = next(filter(None, map(maker_of, foreign)), None)
    layout = array._layout
    if not make or dlpack.type_word(layout.dtype) is None:
        return array
    is_dense = layout.strides == dlpack.dense_strides(layout.shape, layout.dtype.itemsize)
    is_plain = layout.is_writeable and (is_dense or not all(map(is_immutable, foreign)))
    is_taken = takes_any_strides(foreign) or not runs_backward(layout.shape, layout.strides)
    return make(array if is_plain and is_taken else upload(array, array._connection, order="C"))


def hand_over(session: Session, imports: Sequence[Imported], *, may_wait: bool = True) -> None:
    """See that the arguments' producers go on only after the queued work."""
    if not (streams := session.connection.device.streams):
        return
    others = {found.stream for found in imports} - {streams.own}
    if None in others and may_wait:
        session.wait()
    elif others:
        for stream in filter(None, others):
            streams.order(streams.own, stream)
        keep_alive.hold(streams, [found.array for found in imports])
