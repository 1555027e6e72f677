"""The process's open devices: at most one for each GPU target."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tilery.errors import DeviceError
from tilery.runtime.device.interface import Device, DeviceLostError
from tilery.targets.gpu import GpuTarget

_lock = threading.RLock()
_devices: dict[str, Device] = {}  # The key is the target's name.


@contextmanager
def exclusive(target: GpuTarget) -> Iterator[Device]:
    """Lend the target's device to one thread at a time. A lost one is opened again next time."""
    with _lock:
        if target.name not in _devices:
            _devices[target.name] = target.open_device()
        device = _devices[target.name]
        try:
            yield device
        except DeviceLostError:
            _devices.pop(target.name, None)
            raise
        except KeyboardInterrupt:
            device.queue.cancel()
            raise


def _forget_devices() -> None:
    """Start afresh in a child process, since a driver's threads do not survive a fork."""
    global _devices, _lock
    _devices, _lock = {}, threading.RLock()


@atexit.register
def _drain_devices() -> None:
    """Wait for running dispatches, since a driver that is unloaded during one may crash."""
    if _devices and _lock.acquire(blocking=False):
        for device in _devices.values():
            with suppress(DeviceError, KeyboardInterrupt):
                device.queue.cancel()
                device.queue.finish()


os.register_at_fork(after_in_child=_forget_devices)
