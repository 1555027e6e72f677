"""Ranges of host memory that have a copy on the device, and which of the two copies is current.

Compiled code knows every array by its address on the host. An array that lives on the device has
such an address too, in memory that is never touched and so costs nothing.
"""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.interface import Allocation, Bytes, Device

Array = np.ndarray[Any, Any]
_ALIGNMENT = 16  # A device's address has the same remainder by this as the host's.


class Contents(IntEnum):
    """What the host's copy holds. Only data needs to be uploaded."""

    UNSET = 0
    ZEROS = 1
    DATA = 2


def bytes_at(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


def _may_be_shared(arrays: Sequence[Array]) -> bool:
    """Return whether another thread or process could be writing any of the arrays."""
    others = sum(not thread.name.startswith("tilery-") for thread in threading.enumerate()) - 1
    return any(others or not _is_numpys(array) for array in arrays)


def _is_numpys(array: object) -> bool:
    return isinstance(array, np.ndarray) and (array.base is None or _is_numpys(array.base))


class Mirror:
    """The host's addresses from `low` up to `high`, which Tilery allocated, and their copy."""

    def __init__(self, device: Device, low: int, high: int, contents: Contents) -> None:
        self.device, self.low, self.high = device, low, high
        self.is_on_host, self.is_on_device = True, False
        self._contents = contents
        self._offset = low % _ALIGNMENT  # `low` lies here in the allocation.
        self._allocation: Allocation | None = None
        self.writes = 0  # This counts the times that either copy was handed out to be written.
        self.wants_backup = False  # The device is to make a copy before the next write.
        self.backup: Allocation | None = None

    def for_device(self, address: int, write: bool) -> int:
        """Bring the device's copy up to date, and return the device's address for a host's."""
        allocator, queue = self.device.allocator, self.device.queue
        self._back_up(write)
        if not self._allocation:
            self._allocation = allocator.allocate(self._size)
            weakref.finalize(self, allocator.release, self._allocation)
        if not self.is_on_device:
            if self._contents is Contents.DATA:
                queue.upload(self._to_upload(), self._allocation, self._offset)
            elif self._contents is Contents.ZEROS:
                queue.clear(self._allocation)
            self.is_on_device = True
        self.is_on_host &= not write
        self.writes += write
        return self._allocation.address + self._offset + address - self.low

    def for_host(self, write: bool) -> None:
        """Bring the host's copy up to date."""
        self._back_up(write)
        if not self.is_on_host:
            self._download()
            self.is_on_host, self._contents = True, Contents.DATA
        if write:
            self.writes += 1
            self.is_on_device, self._contents = False, Contents.DATA

    def read(self, address: int, target: Bytes) -> None:
        """Fill `target` from whichever copy is current."""
        if self.is_on_host:
            target[:] = bytes_at(address, target.size)
        else:
            assert self._allocation
            self.device.queue.download(self._allocation, self._offset + address - self.low, target)

    def fill(self, source: Bytes) -> None:
        """Set all of the device's copy, without touching the host's."""
        self.for_device(self.low, write=True)
        assert self._allocation
        self.device.queue.upload(source, self._allocation, self._offset)

    def restore(self) -> None:
        """Give it the contents of its backup, if it has one."""
        if self.backup:
            assert self._allocation
            self.device.queue.copy(self.backup, self._allocation, self._size)
            self.is_on_host, self.is_on_device = False, True

    def drop_backup(self) -> None:
        backup, self.backup, self.wants_backup = self.backup, None, False
        if backup:
            self.device.allocator.release(backup)

    @property
    def _size(self) -> int:
        return self._offset + self.high - self.low

    def _back_up(self, write: bool) -> None:
        if write and self.wants_backup:
            self.wants_backup = False
            self.for_device(self.low, write=False)
            assert self._allocation
            with suppress(DeviceMemoryError):  # Hardly any call will need the copy.
                self.backup = self.device.allocator.allocate(self._size)
                self.device.queue.copy(self._allocation, self.backup, self._size)

    def _to_upload(self) -> Bytes:
        return self._host()

    def _host(self) -> Bytes:
        return bytes_at(self.low, self.high - self.low)

    def _download(self) -> None:
        self.read(self.low, self._host())


class ArgumentMirror(Mirror):
    """NumPy arguments that overlap. Only their own elements are written, never the gaps."""

    def __init__(self, device: Device, low: int, high: int, arrays: Sequence[Array]) -> None:
        super().__init__(device, low, high, Contents.DATA)
        self._writeable = [np.asarray(array) for array in arrays if array.flags.writeable]
        self._original: Bytes | None = None
        # If others may be writing too, only the elements that differ from this copy are stored.
        self._uploaded: Bytes | None = None
        self._is_shared = _may_be_shared(self._writeable)

    def for_device(self, address: int, write: bool) -> int:
        if self._is_shared and not self.is_on_device:
            self._uploaded = self._host().copy()
        return super().for_device(address, write)

    def _to_upload(self) -> Bytes:
        return self._host() if self._uploaded is None else self._uploaded

    def for_host(self, write: bool) -> None:
        if (write or not self.is_on_host) and self._writeable and self._original is None:
            self._original = self._host().copy()
        super().for_host(write)

    def snapshot(self) -> Bytes:
        """Return the current bytes of the whole range."""
        image = np.empty(self.high - self.low, np.uint8)
        self.read(self.low, image)
        return image

    def store(self, image: Bytes) -> None:
        """Copy the arguments' elements from a snapshot into the arguments."""
        for array in self._writeable:
            raw, offset = f"u{array.itemsize}".replace("u16", "V16"), array.ctypes.data - self.low
            new, *old = (
                np.ndarray(array.shape, raw, x, offset, array.strides)
                for x in (image, self._uploaded)
                if x is not None
            )
            np.copyto(array.view(raw), new, where=new != old[0] if old else True)
        if self._uploaded is not None:
            self._uploaded = image

    def undo(self) -> None:
        """Give the arguments the values that they had before the call."""
        if self._original is not None:
            if not self.is_on_device:  # The host has written since the upload.
                self._uploaded = None
            self.store(self._original)

    def _download(self) -> None:
        self.store(self.snapshot())
