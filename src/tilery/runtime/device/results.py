"""Gives the caller of a GPU kernel its results, and its arguments back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tilery.runtime.device.array import DeviceArray, dense_copy
from tilery.runtime.device.mirrors import ArgumentMirror, Array
from tilery.runtime.device.native import views
from tilery.runtime.device.routines import native
from tilery.runtime.device.session import Session
from tilery.runtime.dlpack import type_word
from tilery.runtime.foreign_arrays import ArrayChanger, can_hold, maker_of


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
    """Return an array as one of the first argument's kind that is another library's."""
    model = next((x for x in arguments if not isinstance(x, DeviceArray) and maker_of(x)), None)
    layout, make = array._layout, maker_of(model)
    if not make or type_word(layout.dtype) is None:
        return array
    facts = layout.address, layout.shape, layout.strides, layout.is_dense
    return make(array if layout.is_writeable and can_hold(model, *facts) else dense_copy(array))
