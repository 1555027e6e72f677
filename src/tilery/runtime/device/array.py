"""Arrays that stay on the device between calls."""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.layouts import is_text
from tilery.abi.models.device_arrays import OnDevice
from tilery.abi.native.language import WORD
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.errors import DeviceError
from tilery.runtime import dlpack
from tilery.runtime.device.connection import Connection, connection_to, holding, open_targets
from tilery.runtime.device.interface import Elements
from tilery.runtime.device.mirrors import Array
from tilery.runtime.device.native import spares, streams, tensors
from tilery.runtime.device.native.records import ALIGNMENT, ANY_STREAM, OWN_STREAM, View
from tilery.runtime.device.routines import kept, library, native
from tilery.runtime.foreign_arrays import is_foreign, numpy_view, target_of
from tilery.targets import TARGETS, named_target
from tilery.targets.gpu import GpuTarget
from tilery.targets.target import CPU

_type_word = cache(dlpack.type_word)


class Layout(NamedTuple):
    """Where an array's elements are on its device."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_writeable: bool = True

    @property
    def span(self) -> tuple[int, int]:
        """The bytes that lie before the first element, and all that the array spans."""
        if not all(self.shape):
            return 0, 0
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return -sum(min(x, 0) for x in reaches), sum(map(abs, reaches)) + self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it is in C order, with no gaps."""
        dense = dlpack.dense_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, dense, strict=True)
        return all(extent == 1 or stride == step for extent, stride, step in axes)

    def over(self, memory: Any, start: int = 0) -> Array:
        """Return a NumPy array with this layout, whose lowest byte is at a place in a buffer."""
        return np.ndarray(self.shape, self.dtype, memory, start + self.span[0], self.strides)


class DeviceArray(OnDevice):
    """What `tilery.to_device` gives. Pass it to kernels; `np.asarray` copies it back."""

    __module__ = "tilery"
    __slots__ = ("__weakref__", "_connection", "_dtype", "_keeper", "_view")

    def __init__(
        self, connection: Connection, view: bytes, dtype: np.dtype[Any], keeper: object
    ) -> None:
        """Native code calls this too. `view` is a packed `View`, and `keeper` holds the memory."""
        self._connection = connection
        self._view = view
        self._dtype = dtype
        self._keeper = keeper

    @classmethod
    def _of(
        cls, connection: Connection, layout: Layout, keeper: object, *, is_movable: bool = False
    ) -> DeviceArray:
        address, dtype, shape, strides, is_writeable = layout
        head = connection.address, is_movable, address, id(dtype), is_writeable, len(shape)
        view = struct.pack(f"{View.WORDS + 2 * len(shape)}q", *head, *shape, *strides)
        return cls(connection, view, dtype, keeper)

    @property
    def _layout(self) -> Layout:
        _, _, address, _, is_writeable, rank, *axes = memoryview(self._view).cast("q")
        shape, strides = tuple(axes[:rank]), tuple(axes[rank:])
        return Layout(address, self._dtype, shape, strides, bool(is_writeable))

    @property
    def _target(self) -> GpuTarget:
        return self._connection.target

    @property
    def _is_movable(self) -> bool:
        return bool(self._view[WORD])

    dtype = property(lambda self: self._dtype)
    shape = property(lambda self: self._layout.shape)
    strides = property(lambda self: self._layout.strides)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: prod(self.shape))
    nbytes = property(lambda self: self.size * self._dtype.itemsize)

    def __len__(self) -> int:
        if not (shape := self._layout.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __repr__(self) -> str:
        return f"<tilery.DeviceArray of shape {self.shape} and dtype {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (np.asarray(self), None if self._is_movable else self._target.name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the device cannot be given to NumPy without a copy")
        layout = self._layout
        before, size = layout.span
        if not size:
            return np.empty(layout.shape, dtype or layout.dtype)
        image = np.empty(size, np.uint8)
        with holding(self._connection):
            self._connection.queue.download(layout.address - before, image)
        is_dense = size == self.nbytes and not before
        return np.array(layout.over(image), dtype, copy=None if is_dense else True)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._connection.place

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export it as the array API specifies. `stream` then waits for the work on it."""
        connection = self._connection
        if dl_device is not None and dl_device != connection.place:
            if dl_device != (dlpack.DeviceType.CPU, 0) or copy is False:
                raise BufferError(f"an array on {connection} can only be copied to the CPU")
            return np.asarray(self).__dlpack__(max_version=max_version)
        if not connection.device.sharing or connection.is_lost:
            raise BufferError(f"{connection} cannot share this array; copy it with np.asarray")
        if copy:
            return dense_copy(self).__dlpack__(stream=stream, max_version=max_version)
        is_versioned = max_version is not None and max_version[0] >= 1
        if (type_ := _type_word(self._dtype)) is None:
            raise BufferError(f"DLPack has no type for {self._dtype}")
        if not (is_versioned or self._layout.is_writeable):
            raise BufferError("a read-only array can be exported only with DLPack 1.0 or later")
        if self._view[WORD]:
            self._settle(connection)
        if stream is not None and stream != OWN_STREAM:
            if type(stream) is not int or not (stream > 0 or stream == ANY_STREAM):
                raise ValueError(f"{stream!r} is not one of DLPack's numbers for a stream")
            connection.order(streams.lend_to_stream, stream, id(self._keeper))
        capsule = _exporter()(self._keeper, self._view, type_, is_versioned)
        if capsule is False:
            raise BufferError("DLPack cannot describe strides that are not whole elements")
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        connection, layout = self._connection, self._layout
        if not connection.device.sharing or connection.is_lost:
            raise AttributeError(f"{connection} cannot share this array; copy it with np.asarray")
        self._settle(connection)
        # The consumer does not say in which stream it will go on.
        connection.order(streams.lend_to_stream, ANY_STREAM, id(self._keeper))
        return {
            "version": 3,
            "shape": layout.shape,
            "typestr": layout.dtype.str,
            "descr": layout.dtype.descr,
            "strides": None if layout.is_dense else layout.strides,
            "data": (layout.address if self.size else 0, not layout.is_writeable),
            "stream": OWN_STREAM,
        }

    def _settle(self, connection: Connection) -> None:
        """If it was made for no target, put it on this device for good."""
        if self._is_movable:
            placed = self if connection is self._connection else upload(self, connection)
            self._connection, self._keeper = connection, placed._keeper
            self._view = self._of(connection, placed._layout, None)._view

    def _stand_in(self) -> Array:
        layout = self._layout
        start = (layout.address - layout.span[0]) % ALIGNMENT
        flags = spares.ANONYMOUS | spares.NO_RESERVE
        memory = np.frombuffer(mmap.mmap(-1, start + layout.span[1] + 1, flags), np.uint8)
        array = layout.over(memory, start)
        array.flags.writeable = layout.is_writeable
        return array


@cache
def _exporter() -> Callable[..., object]:
    kept(names := dlpack.CAPSULE_NAMES)
    return library().builtin(tensors.export_tensor, names)


def to_device(array: Any, /, target: str | None = None) -> DeviceArray:
    """Copy an array to a GPU, where kernels use it without more copies.

    With no `target`, it goes to the first device that can be opened, and moves to that of the first
    kernel that it is given to. A `DeviceArray` that is on that GPU already is not copied.
    """
    wanted = None if target is None else named_target(target)
    if not (wanted is None or isinstance(wanted, GpuTarget)):
        raise ValueError(f"{target!r} is not a GPU target")
    place = target_of([array]) if is_foreign(array) else None
    if isinstance(array, DeviceArray) and target in (None, array._target.name):
        return array
    if isinstance(place, GpuTarget):
        from tilery.runtime.device.imports import view_of

        array = view_of(array, place)
    elif place is CPU:
        array = numpy_view(array)
    source = np.asanyarray(array)
    try:
        sig_of(source)
    except UnsupportedTypeError as error:
        raise TypeError(f"the array is {error.description}. {error.hint}") from None
    if is_text(source.dtype):
        raise TypeError(f"the array is of {source.dtype}, which no GPU kernel takes. Pass numbers.")
    connection = connection_to(wanted) if wanted else _first_connection()
    return upload(source, connection, is_movable=not wanted)


def _unpickled(array: Array, target: str | None) -> DeviceArray:
    return to_device(array, target)


def _first_connection() -> Connection:
    """Return a device that is open, or else one whose arrays other libraries can share."""
    gpus: Sequence[GpuTarget] = [x for x in TARGETS.values() if isinstance(x, GpuTarget)]
    errors = []
    for target in open_targets() or sorted(gpus, key=lambda x: not x.shares_memory):
        try:
            return connection_to(target)
        except DeviceError as error:
            errors.append(f"{target.name}: {error}")
    raise DeviceError("\n".join(["no GPU can be opened.", *errors]))


def upload(array: Any, connection: Connection, *, is_movable: bool = False) -> DeviceArray:
    """Return a copy of an array on a device, with its axes in the same order and no gaps."""
    source = np.asarray(array)
    if not (source.flags.c_contiguous or source.flags.f_contiguous):
        source = np.array(source)
    with holding(connection):
        address, keeper = _allocate(connection, source.nbytes)
        if source.size:
            connection.queue.upload(source.ravel("K").view(np.uint8), address)
            connection.flush()
    layout = Layout(address, source.dtype, source.shape, source.strides)
    return DeviceArray._of(connection, layout, keeper, is_movable=is_movable)


def dense_copy(array: DeviceArray) -> DeviceArray:
    """Return a copy in C order, on a device that has `sharing`."""
    connection, (source, dtype, shape, strides, _) = array._connection, array._layout
    dense = dlpack.dense_strides(shape, dtype.itemsize)
    with holding(connection):
        address, keeper = _allocate(connection, array.nbytes)
        sharing = connection.device.sharing
        assert sharing
        ends = Elements(source, strides), Elements(address, dense)
        sharing.copy_elements(shape, dtype.itemsize, *ends)
    return DeviceArray._of(connection, Layout(address, dtype, shape, dense), keeper)


def _allocate(connection: Connection, size: int) -> tuple[int, object]:
    """Return the address of so many bytes on a device that is held, and what keeps them."""
    if not size:
        return 0, None
    mirror = connection.pool.take(size)
    keeper = native(spares.new_lease, gives_object=True)(ctypes.addressof(mirror), 0)
    native(spares.drop_lease)(ctypes.addressof(mirror))
    connection.pool.place(mirror)
    return mirror.device_start, keeper
