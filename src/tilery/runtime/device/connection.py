"""The process's open devices, and the lock by which threads take turns on them."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tilery.abi.native.writer import fields_of
from tilery.errors import DeviceError
from tilery.runtime import dlpack
from tilery.runtime.artifact import Failure
from tilery.runtime.device.interface import Device, DeviceLostError, Shader
from tilery.runtime.device.native import launches
from tilery.runtime.device.native.records import DeviceState
from tilery.runtime.device.pool import Pool
from tilery.runtime.device.routines import blocking, kept, native, runtime
from tilery.targets.gpu import GpuTarget

_lock = threading.RLock()
# The key is a target's name and a device's number, or None for the target's own choice.
_devices: dict[tuple[str, int | None], Connection] = {}


class Connection:
    """An open device, with what the common run time keeps for it."""

    def __init__(self, target: GpuTarget, device: Device) -> None:
        self.target, self.device, self.queue = target, device, device.queue
        self.is_lost = False
        self.place = target.dlpack_types[0], device.number  # DLPack knows it by these.
        # The commands of a cancelled call may still use these arrays.
        self.abandoned: list[object] = []
        self.state = fields_of(DeviceState)(
            native_queue=ctypes.addressof(device.queue.native),
            connection=kept(self),  # Its arrays may be freed at any later time.
            target_name=kept(sys.intern(target.name)),
            dlpack_device=dlpack.device_word(*self.place),
            is_ready=True,
        )
        self.address = ctypes.addressof(self.state)
        self.pool = Pool(device, self.state)
        self._numbers: dict[tuple[Failure, ...], int] = {}
        self._failures: list[tuple[Failure, ...]] = []

    def __str__(self) -> str:
        return f"{self.target.name}:{self.device.number}"

    def number_of(self, shader: Shader) -> int:
        """Return the number by which a shader's failure is reported."""
        if shader.failures not in self._numbers:
            self._failures.append(shader.failures)
            self._numbers[shader.failures] = len(self._failures) - 1
        return self._numbers[shader.failures]

    def check_driver(self) -> None:
        """Raise whatever the driver has answered to native code."""
        code, self.state.driver_code = self.state.driver_code, 0
        if code:
            self.queue.check(code)

    def flush(self) -> None:
        """Start whatever is queued."""
        self.check_driver()
        while not blocking(launches.flush_commands)(self.address):
            self.check_driver()

    def order(self, routine: Callable[..., int], stream: int, *more: int) -> None:
        """Call a routine of `native/streams.py`. The device need not be held."""
        with _lock:
            if code := native(routine)(self.address, stream, *more):
                self.queue.check(code)

    def wait(self) -> tuple[Failure, list[int]] | None:
        """Wait for the device. Return the first check that has failed, and its values."""
        self.check_driver()
        self.queue.finish()
        self.abandoned.clear()
        found = self.queue.take_failure()
        self.state.must_wait, self.state.is_ready = False, True
        return found and (self._failures[found.shader][found.failure], found.words)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Leave the device fit for the next call, whatever ends this one."""
        try:
            yield
        except DeviceLostError:
            self.forget()
            raise
        except (DeviceError, KeyboardInterrupt):
            self.cancel()
            raise

    def cancel(self) -> None:
        self.state.is_ready, self.state.driver_code = False, 0
        self.queue.cancel()

    def forget(self) -> None:
        self.is_lost, self.state.is_ready = True, False
        for key in [key for key, found in _devices.items() if found is self]:
            del _devices[key]


def connection_to(target: GpuTarget, number: int | None = None) -> Connection:
    """Return a target's device, which is opened if need be. A lost one is opened again."""
    if found := _devices.get((target.name, number)):
        return found
    shared = runtime()  # This may compile, which must not be done under the lock.
    with _lock:
        if (target.name, number) not in _devices:
            shared.acquire_lock, shared.release_lock = kept(_lock.acquire), kept(_lock.release)
            device = target.open_device(number)
            key = target.name, device.number
            _devices[key] = _devices.get(key) or Connection(target, device)
            _devices[target.name, number] = _devices[key]
        return _devices[target.name, number]


def open_targets() -> list[GpuTarget]:
    return [found.target for found in list(_devices.values())]


@contextmanager
def holding(connection: Connection) -> Iterator[None]:
    """Lend a device to one thread at a time."""
    with _lock:
        if connection.is_lost:
            raise DeviceError(
                "this array is on a device that has been lost, or that is the parent process's"
            )
        with connection.device.context, connection.guarded():
            if not connection.state.is_ready:
                connection.wait()
            yield


@contextmanager
def exclusive(target: GpuTarget) -> Iterator[Device]:
    """Lend the device that a target chooses."""
    connection = connection_to(target)
    with holding(connection):
        yield connection.device


def _forget_devices() -> None:
    """Start afresh in a child process, since a driver's threads do not survive a fork."""
    global _lock
    _lock = threading.RLock()
    for connection in list(_devices.values()):
        connection.forget()
        runtime().active_session = 0


@atexit.register
def _drain_devices() -> None:
    """Wait for running dispatches, since a driver that is unloaded during one may crash."""
    if _devices and _lock.acquire(blocking=False):
        for connection in set(_devices.values()):
            with suppress(DeviceError, KeyboardInterrupt), connection.device.context:
                connection.queue.finish()


os.register_at_fork(after_in_child=_forget_devices)
