"""Copies a mirror between the host and the device. `native.records.Mirror` says what one is."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tilery.abi.shared_memory import AddressRange
from tilery.errors import DeviceMemoryError
from tilery.runtime.device.connection import Connection
from tilery.runtime.device.interface import Bytes, Elements
from tilery.runtime.device.native import launches, sessions, spares
from tilery.runtime.device.native.records import ALIGNMENT, BEFORE_HOST
from tilery.runtime.device.pool import MirrorFields
from tilery.runtime.device.routines import blocking, native

Array = np.ndarray[Any, Any]


def bytes_at(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


def _may_be_shared(arrays: Sequence[Array]) -> bool:
    """Return whether another thread or process could be writing any of the arrays."""
    others = sum(not thread.name.startswith("tilery-") for thread in threading.enumerate()) - 1
    return any(others or not _is_numpys(array) for array in arrays)


def _is_numpys(array: object) -> bool:
    return isinstance(array, np.ndarray) and (array.base is None or _is_numpys(array.base))


class Mirror:
    """Python's hold on a mirror, of which somebody must have a lease."""

    def __init__(self, connection: Connection, fields: MirrorFields) -> None:
        self.fields, self.address = fields, ctypes.addressof(fields)
        self._connection, self._queue = connection, connection.queue

    def host(self) -> Bytes:
        return bytes_at(self.fields.start, self.fields.size)

    def for_device(self, *, write: bool = False) -> None:
        """Bring the device's copy up to date."""
        fields = self.fields
        self._connection.pool.place(fields)
        if not (fields.is_on_device or fields.is_zeros):
            self._upload()
            fields.is_on_device = True
        while not blocking(launches.make_ready)(self.address, False):
            self._connection.check_driver()

    def for_host(self, *, write: bool = False) -> None:
        """Bring the host's copy up to date."""
        fields = self.fields
        if not (fields.is_on_host or fields.is_zeros):
            fields.is_touched = True
            self._download()
            fields.is_on_host = True
        native(sessions.use_on_host)(self.address, write)

    def read(self, address: int, target: Bytes) -> None:
        """Fill `target` from whichever copy is current. The address is the host's."""
        fields = self.fields
        if fields.is_zeros:
            target.fill(0)
        elif fields.is_on_host:
            target[:] = bytes_at(address, target.size)
        else:
            self._queue.download(fields.device_start + address - fields.start, target)

    def snapshot(self) -> Bytes:
        """Return the current bytes of the whole range."""
        image = np.empty(self.fields.size, np.uint8)
        self.read(self.fields.start, image)
        return image

    def _download(self) -> None:
        self.read(self.fields.start, self.host())

    def _upload(self) -> None:
        self._queue.upload(self.host(), self.fields.device_start)


class BorrowedMirror(Mirror):
    """Arguments that live on the device, and overlap. Other streams may be writing between them."""

    _backup: MirrorFields | None = None
    _unwritten: Bytes | None = None  # The host's copy was so when it last matched the device's.

    def for_device(self, *, write: bool = False) -> None:
        self._back_up(write)
        super().for_device(write=write)

    def for_host(self, *, write: bool = False) -> None:
        self._back_up(write)
        super().for_host()
        if write and self.fields.is_on_device:
            self._unwritten = self.host().copy() if self._connection.device.sharing else None
            self.fields.is_on_device = False
        super().for_host(write=write)

    @property
    def can_be_restored(self) -> bool:
        return bool(self._backup or not self.fields.was_written)

    def restore(self, arrays: Iterable[Array]) -> None:
        """Give the first values back to those of some stand-ins that lie here."""
        fields, sharing = self.fields, self._connection.device.sharing
        if not self._backup:
            return
        fields.is_on_host, fields.is_on_device = False, True
        ends = self._backup.device_start, fields.device_start
        if not sharing:
            self._queue.copy(*ends, fields.size)
            return
        for array in arrays:
            if (
                array.flags.writeable
                and 0 <= (at := array.ctypes.data - fields.start) < fields.size
            ):
                places = (Elements(start + at, array.strides) for start in ends)
                sharing.copy_elements(array.shape, array.itemsize, *places)

    def drop_backup(self) -> None:
        backup, self._backup = self._backup, None
        if backup:
            native(spares.drop_lease)(ctypes.addressof(backup))

    def _upload(self) -> None:
        if (sharing := self._connection.device.sharing) and self._unwritten is not None:
            sharing.upload_changes(self._unwritten, self.host(), self.fields.device_start)
            self._unwritten = None
        else:
            super()._upload()

    def _back_up(self, write: bool) -> None:
        fields, pool = self.fields, self._connection.pool
        if write and fields.needs_backup:
            fields.needs_backup = 0
            self._backup = pool.take(fields.size)
            with suppress(DeviceMemoryError):  # Hardly any call will need the copy.
                pool.place(self._backup)
                self._queue.copy(fields.device_start, self._backup.device_start, fields.size)
                return
            self.drop_backup()


class ArgumentMirror(Mirror):
    """NumPy arguments that overlap. Only their own elements are written, never the gaps.

    If others may be writing them too, the host's code works on a copy, and only the elements that
    the call has changed are stored or undone.
    """

    def __init__(self, connection: Connection, span: AddressRange) -> None:
        size, offset = span.high - span.low, span.low % ALIGNMENT
        super().__init__(connection, fields := connection.pool.take(offset + size))
        self.span = span
        self._writeable = [np.asarray(array) for array in span.arrays if array.flags.writeable]
        self.is_moved = _may_be_shared(self._writeable)
        self._original: Bytes | None = None  # It is saved before the host's copy first changes.
        self._stored: Bytes | None = None  # A moved one has last put this in the arguments.
        fields.start, fields.size = fields.start + offset if self.is_moved else span.low, size
        fields.device_start += offset if fields.device_start else 0
        fields.is_on_device, fields.needs_backup = False, BEFORE_HOST
        if self.is_moved:
            fields.is_touched = True
            self.host()[:] = bytes_at(span.low, size)

    def for_host(self, *, write: bool = False) -> None:
        fields = self.fields
        if (write or not fields.is_on_host) and fields.needs_backup:
            self._original = self.host().copy() if self._writeable else None
            fields.needs_backup = 0
        super().for_host(write=write)

    def changes(self) -> Bytes | None:
        """Return what `store` is to be given, or None if the arguments are up to date."""
        is_due = self.fields.was_written and (self.is_moved or not self.fields.is_on_host)
        return self.snapshot() if is_due else None

    def store(self, image: Bytes) -> None:
        """Copy the arguments' elements from a snapshot into the arguments."""
        candidates = (self._stored, self._original, self.host()) if self.is_moved else ()
        before = next((x for x in candidates if x is not None), None)
        for array in self._writeable:
            raw = f"u{array.itemsize}" if array.itemsize in (1, 2, 4, 8) else f"V{array.itemsize}"
            offset = array.ctypes.data - self.span.low
            new, *old = (
                np.ndarray(array.shape, raw, x, offset, array.strides)
                for x in (image, before)
                if x is not None
            )
            np.copyto(array.view(raw), new, where=new != old[0] if old else True)
        self._stored = image if self.is_moved else None

    def undo(self) -> None:
        """Give the arguments the values that they had before the call."""
        if self._original is not None:
            self.store(self._original)

    def _download(self) -> None:
        if self.is_moved:
            super()._download()
        else:
            self.store(self.snapshot())
