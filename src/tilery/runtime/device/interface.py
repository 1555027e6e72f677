"""What the run time needs of a GPU's driver. Each GPU target implements it once."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tilery.errors import DeviceError
from tilery.runtime.artifact import Failure

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class DeviceLostError(DeviceError):
    """Nothing that was made on this device can be used again."""


@dataclass(frozen=True, eq=False)
class Shader:
    """A compiled dispatch. It is kept in the disk cache with its kernel."""

    code: bytes  # This is in the target's format, and not yet adapted to a device.
    name: str  # This gives the file and the line, for messages.
    abilities: frozenset[str]  # It needs these optional types, such as "float64".
    # There is one for each array. Their addresses are the first parameters.
    writes: tuple[bool, ...]
    failures: tuple[Failure, ...]  # There is one for each check in it.


@dataclass(frozen=True, eq=False)
class Allocation:
    """A block of the device's memory."""

    address: int  # This is on the device, and is a multiple of 16.
    size: int
    handle: Any  # This is the driver's own object.


class Allocator(Protocol):
    def allocate(self, size: int) -> Allocation:
        """Return at least `size` bytes. Raises DeviceMemoryError if the device is full."""

    def release(self, allocation: Allocation) -> None:
        """Take memory back. The garbage collector may call this at any moment, on any thread."""

    def trim(self) -> None:
        """Give surplus memory back to the driver. The device must be idle."""


class Queue(Protocol):
    """Runs commands in order. Only `download` and `finish` have to wait for them."""

    counts: Counter[str]  # This counts "dispatches", "batches", "bytes in" and "bytes out".
    # The first check that failed, and the words for its message. Until the caller clears it, no
    # dispatch runs, though copies do.
    failure: tuple[Failure, list[int]] | None
    may_fail: bool  # A dispatch with checks has not yet been seen to end.

    def dispatch(
        self, shader: Shader, loaded: Any, groups: tuple[int, ...], parameters: bytes
    ) -> None:
        """Run a shader that `Device.load` gave, with eight bytes for each parameter."""

    def clear(self, allocation: Allocation) -> None:
        """Fill memory with zeros."""

    def copy(self, source: Allocation, target: Allocation, size: int) -> None:
        """Copy the first bytes of one block to another."""

    def upload(self, source: Bytes, allocation: Allocation, offset: int) -> None:
        """Copy to the device. The caller may change `source` as soon as this returns."""

    def download(self, allocation: Allocation, offset: int, target: Bytes) -> None:
        """Copy from the device, and wait for the copy."""

    def finish(self) -> None:
        """Wait for all commands, so that `failure` is up to date."""

    def cancel(self) -> None:
        """Drop the dispatches that have not started, and end the `while` loops of the others."""


class Device(Protocol):
    """An open device. Any of its operations may raise DeviceError."""

    @property
    def allocator(self) -> Allocator: ...

    @property
    def queue(self) -> Queue: ...

    def load(self, shader: Shader, *, cache: bool) -> Any:
        """Return what the driver makes of a shader. With `cache`, that may be kept on disk."""
