"""Takes other libraries' arrays on a GPU, with no copy, in order with their streams.

The array offers             Before the call             After it
an interface with a stream   the queue waits for that    that stream waits for the queue
DLPack                       its producer sees to it     its library's stream does, or the host
an interface of version 3    nothing need wait           the host waits
an older interface           the host waits for all      the host waits
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tilery.runtime import dlpack
from tilery.runtime.device.array import DeviceArray, Layout
from tilery.runtime.device.connection import Connection, connection_to, holding
from tilery.runtime.device.native import streams
from tilery.runtime.device.native.records import OWN_STREAM
from tilery.runtime.dlpack import DeviceType
from tilery.runtime.foreign_arrays import (
    INTERFACE,
    is_writeable,
    maker_of,
    mixed_devices,
)
from tilery.targets.gpu import GpuTarget

_WITH_STREAMS = 3  # The interface has streams from this version on.


class Imported(NamedTuple):
    array: DeviceArray
    # The producer goes on in this stream. If that is not known, the call must wait for the device.
    stream: int | None
    is_interfaced: bool = False  # Its interface has told all of this.


def connection_of(arrays: Iterable[Any], target: GpuTarget) -> Connection:
    """Return the device of a call's arrays. Raises DeviceError unless they are on one of its."""
    found: dict[Connection, object] = {}
    for array in arrays:
        if isinstance(array, DeviceArray):
            if not array._is_movable:
                found[array._connection] = array
        elif (number := _number_of(array, target)) is not None:
            found[connection_to(target, number)] = array
    if len(found) > 1 and not (lost := [x for x in found if x.is_lost]):
        raise mixed_devices((str(connection), array) for connection, array in found.items())
    return lost[0] if len(found) > 1 else next(iter(found), None) or connection_to(target)


def _number_of(array: Any, target: GpuTarget) -> int | None:
    """Return the number of an array's device, or None if it has no memory that would tell."""
    type_, number = array.__dlpack_device__() if hasattr(array, "__dlpack__") else (None, 0)
    if type_ not in (None, DeviceType.CUDA_MANAGED):
        return int(number)
    interface = getattr(array, INTERFACE, None)
    if interface and not all(interface["shape"]):
        return None
    return target.device_at(interface["data"][0]) if interface else int(number)


def imported(array: Any, connection: Connection) -> Imported:
    """Return a view of an array, which the queue may use from now on. The device must be held."""
    if isinstance(array, DeviceArray):
        array._settle(connection)
        return Imported(array, OWN_STREAM)
    assert connection.device.sharing
    has_dlpack = hasattr(array, "__dlpack__")
    try:
        interface = getattr(array, INTERFACE)
    except Exception:
        if not has_dlpack:
            raise
        interface = {}
    stream = interface.get("stream")
    if has_dlpack and stream is None:
        view = _from_dlpack(array, connection)
        return Imported(view, _stream_of(array, view))
    layout = _layout_of(interface, type(array).__name__)
    if stream is not None:
        if type(stream) is not int or stream <= 0:
            raise ValueError(f"a {type(array).__name__} gives {stream!r} for its CUDA stream")
        if stream != OWN_STREAM:
            connection.order(streams.follow_stream, stream)
    elif interface.get("version", 0) < _WITH_STREAMS:
        connection.device.sharing.finish_all()
    return Imported(DeviceArray._of(connection, layout, array), stream, stream is not None)


def hand_back(connection: Connection, others: Iterable[int | None]) -> None:
    """Make the streams in which producers go on wait for the queue, as far as they are known."""
    for stream in others:
        if stream and stream != OWN_STREAM:
            connection.order(streams.precede_stream, stream)


def view_of(array: Any, target: GpuTarget) -> DeviceArray:
    """Return a `DeviceArray` over another library's array, to be copied or described."""
    if isinstance(array, DeviceArray):
        return array
    with holding(connection := connection_of([array], target)):
        return imported(array, connection).array


def _layout_of(interface: Mapping[str, Any], name: str) -> Layout:
    if interface.get("mask") is not None:
        raise TypeError(f"a {name} with a mask cannot be passed to a kernel")
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    if dlpack.type_word(dtype) is None:
        raise TypeError(f"a {name} of {dtype} cannot be passed to a kernel")
    given = interface.get("strides")
    strides = dlpack.dense_strides(shape, dtype.itemsize) if given is None else tuple(given)
    if len(strides) != len(shape) or min(shape, default=0) < 0:
        raise ValueError(f"a {name} gives the shape {shape} and the strides {strides}")
    address, is_read_only = interface["data"]
    return Layout(address or 0, dtype, shape, strides, not is_read_only)


def _from_dlpack(array: Any, connection: Connection) -> DeviceArray:
    capsule = dlpack.capsule_of(array, stream=OWN_STREAM)
    try:
        address, dtype, shape, strides, flags = dlpack.read_capsule(capsule)
    except BufferError as error:
        raise TypeError(f"a {type(array).__name__} cannot be passed to a kernel: {error}") from None
    layout = Layout(address, dtype, shape, strides, is_writeable(array, flags))
    return DeviceArray._of(connection, layout, (capsule, array))


class _StreamNamed(Exception):
    """Ends a call of `from_dlpack` that has told its stream."""


class _Probe:
    """DLPack names only a consumer's stream. So a library is offered this, to learn its stream."""

    def __init__(self, place: tuple[int, int]) -> None:
        self._place = place
        self.stream: object = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place

    def __dlpack__(self, *, stream: object = None, **keywords: object) -> object:
        self.stream = stream
        raise _StreamNamed


def _stream_of(array: Any, view: DeviceArray) -> int | None:
    """Return the current stream of an array's library, if that is known."""
    # A library of immutable arrays schedules its own streams, and reuses what nothing there holds.
    if not (view._layout.is_writeable and (make := maker_of(array))):
        return None
    probe = _Probe(view.__dlpack_device__())
    with suppress(Exception):
        make(probe)
    return probe.stream if type(probe.stream) is int and probe.stream > 0 else None
