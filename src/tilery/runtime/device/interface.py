"""What the run time needs of a GPU's driver. Each GPU target implements it once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tilery.errors import DeviceError
from tilery.runtime.artifact import Failure

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class DeviceLostError(DeviceError):
    """Nothing that was made on this device can be used again."""


class ForkedError(DeviceError):
    """This process is a fork of one that has used the driver, and so cannot."""


@dataclass(frozen=True, eq=False)
class Shader:
    """A compiled dispatch. It is kept in the disk cache with its kernel."""

    code: bytes  # This is in the target's format, and not yet adapted to a device.
    name: str  # This gives the file and the line, for messages.
    abilities: frozenset[str]  # It needs these optional types, such as "float64".
    # There is one for each array. Their addresses are the first parameters.
    writes: tuple[bool, ...]
    failures: tuple[Failure, ...]  # There is one for each check in it.
    size: int  # A workgroup has this many invocations.


class Allocation(NamedTuple):
    """A block of the device's memory."""

    address: int  # This is on the device, and is a multiple of 16.
    handle: int = 0  # The native queue's `clear_block` may need this.


class Elements(NamedTuple):
    """Where an array's elements are on the device, given its shape."""

    address: int
    strides: Sequence[int]


class FailedCheck(NamedTuple):
    shader: int  # This is the `shader_number` of its launch.
    failure: int  # This is a position in the shader's `failures`.
    words: list[int]  # These begin with the values for its message.


class Allocator(Protocol):
    """Gets memory from the driver. The run time keeps blocks for reuse, so it may be slow."""

    @property
    def memory(self) -> int:
        """The device has so many bytes."""

    @property
    def largest(self) -> int:
        """One block may have so many."""

    def allocate(self, size: int) -> Allocation:
        """Return `size` bytes. Raises DeviceMemoryError if the device is full."""

    def free(self, address: int) -> None:
        """Give a block back. The queue is idle."""


class Queue(Protocol):
    """Runs commands in order. Launches and clears are the work of its native half.

    Addresses are the device's.
    """

    @property
    def native(self) -> Any:
        """The `fields_of` its `NativeQueue`."""

    @property
    def counts(self) -> Counter[str]:
        """The "dispatches", "batches", "bytes in" and "bytes out" so far."""

    def check(self, code: int) -> None:
        """Raise the error for a code from the native half, or return if that is to try again."""

    def copy(self, source: int, target: int, size: int) -> None: ...

    def upload(self, source: Bytes, target: int) -> None:
        """Copy to the device. The caller may change `source` as soon as this returns."""

    def download(self, source: int, target: Bytes) -> None:
        """Copy from the device, and wait for the copy."""

    def finish(self) -> None:
        """Wait for all commands."""

    def cancel(self) -> None:
        """Drop the commands that can be dropped, and end the `while` loops of the others."""

    def take_failure(self) -> FailedCheck | None:
        """Return the first check that has failed. The queue is idle.

        After a failure or a `cancel`, no launch is sure to run until this has been called.
        """


class Sharing(Protocol):
    """What it takes to share memory with other libraries, whose streams may write it at any time.

    The native queue orders those streams with its own.
    """

    def finish_all(self) -> None:
        """Wait for every stream of the device."""

    def copy_elements(
        self, shape: Sequence[int], item_size: int, source: Elements, target: Elements
    ) -> None:
        """Queue a copy that writes nothing between the target's elements."""

    def upload_changes(self, old: Bytes, new: Bytes, target: int) -> None:
        """Do as `Queue.upload`, but write only the bytes that differ from `old`."""


class Device(Protocol):
    """An open device. Any of its operations may raise DeviceError."""

    @property
    def number(self) -> int: ...

    @property
    def allocator(self) -> Allocator: ...

    @property
    def queue(self) -> Queue: ...

    @property
    def sharing(self) -> Sharing | None:
        """It is None if other libraries cannot share the device's memory."""

    @property
    def context(self) -> AbstractContextManager[object]:
        """It surrounds every use of the allocator, the queue, `sharing` and `load`."""

    def load(self, shader: Shader, *, cache: bool) -> int:
        """Return the driver's handle for a shader. With `cache`, its code may be kept on disk."""
