"""Stretches of host memory that have a copy on the device, and which of the two is current.

Compiled code knows every array by its address on the host. One that lives on the device has such
an address too, in memory that is never touched, and so costs nothing.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from tilery.runtime.device.blocks import Block, Bytes
from tilery.runtime.device.queue import Queue

Array = np.ndarray[Any, Any]
_ALIGNMENT = 16  # an address on the device has the host's remainder by this


class Contents(IntEnum):
    UNSET = 0
    ZEROS = 1
    DATA = 2


def bytes_at(address: int, size: int) -> Bytes:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


class Region:
    """Memory that Tilery allocated."""

    def __init__(self, queue: Queue, low: int, high: int, contents: Contents) -> None:
        self.queue, self.low, self.high = queue, low, high
        self.is_on_host, self.is_on_device = True, False
        self._contents = contents  # of the host's copy
        self._block: Block | None = None

    def for_device(self, address: int, write: bool) -> int:
        """Gives the address on the device."""
        offset = self.low % _ALIGNMENT
        if not self._block:
            self._block = self.queue.blocks.take(offset + self.high - self.low)
            weakref.finalize(self, self.queue.blocks.give_back, self._block)
        if not self.is_on_device:
            if self._contents is Contents.DATA:
                self.queue.upload(self._host(), self._block, offset)
            elif self._contents is Contents.ZEROS:
                self.queue.clear(self._block)
            self.is_on_device = True
        self.is_on_host &= not write
        return self._block.address + offset + address - self.low

    def for_host(self, write: bool) -> None:
        if not self.is_on_host:
            self._bring_back()
            self.is_on_host, self._contents = True, Contents.DATA
        if write:
            self.is_on_device, self._contents = False, Contents.DATA

    def read(self, address: int, target: Bytes) -> None:
        """From whichever copy is current."""
        if self.is_on_host:
            target[:] = bytes_at(address, target.size)
        else:
            assert self._block
            self.queue.download(self._block, self.low % _ALIGNMENT + address - self.low, target)

    def fill(self, source: Bytes) -> None:
        """Sets all of the device's copy, without touching the host's."""
        self.for_device(self.low, write=True)
        assert self._block
        self.queue.upload(source, self._block, self.low % _ALIGNMENT)

    def _host(self) -> Bytes:
        return bytes_at(self.low, self.high - self.low)

    def _bring_back(self) -> None:
        self.read(self.low, self._host())


class UserRegion(Region):
    """NumPy arguments that overlap. Only their own elements are ever written, never the gaps."""

    def __init__(self, queue: Queue, low: int, high: int, arrays: Sequence[Array]) -> None:
        super().__init__(queue, low, high, Contents.DATA)
        self._writeable = [np.asarray(array) for array in arrays if array.flags.writeable]
        self._original: Bytes | None = None

    def for_host(self, write: bool) -> None:
        if (write or not self.is_on_host) and self._writeable and self._original is None:
            self._original = self._host().copy()
        super().for_host(write)

    def fetched(self) -> Bytes:
        image = np.empty(self.high - self.low, np.uint8)
        self.read(self.low, image)
        return image

    def store(self, image: Bytes) -> None:
        for array in self._writeable:
            raw, offset = f"u{array.itemsize}".replace("u16", "V16"), array.ctypes.data - self.low
            np.copyto(array.view(raw), np.ndarray(array.shape, raw, image, offset, array.strides))

    def undo(self) -> None:
        if self._original is not None:
            self.store(self._original)

    def _bring_back(self) -> None:
        self.store(self.fetched())
