"""The process's one open device."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tilery.errors import DeviceError
from tilery.runtime.device import adapters
from tilery.runtime.device.api import DeviceLostError, translated_errors, vulkan
from tilery.runtime.device.pipelines import Pipelines
from tilery.runtime.device.queue import Queue


class Device:
    def __init__(self) -> None:
        vk = vulkan()
        self.adapter = adapter = adapters.choose(adapters.adapters(adapters.open_instance()))
        with translated_errors(f"opening {adapter.name}"):
            extensions = vk.vkEnumerateDeviceExtensionProperties(adapter.handle, None)
            obligatory = {x.extensionName for x in extensions} & {"VK_KHR_portability_subset"}
            features = adapters.feature_chain(adapter.abilities)
            one_queue = vk.VkDeviceQueueCreateInfo(
                queueFamilyIndex=adapter.compute_family, queueCount=1, pQueuePriorities=[1.0]
            )
            info = vk.VkDeviceCreateInfo(
                pNext=features[""],
                pQueueCreateInfos=[one_queue],
                ppEnabledExtensionNames=list(obligatory),
            )
            handle = vk.vkCreateDevice(adapter.handle, info, None)
            self.pipelines = Pipelines(adapter, handle)
            self.queue = Queue(adapter, handle, self.pipelines.layout)


_lock = threading.RLock()
_device: Device | None = None


@contextmanager
def exclusive() -> Iterator[Device]:
    """Threads take turns. A lost device is dropped, so that the next turn opens a new one."""
    global _device
    with _lock:
        _device = device = _device or Device()
        try:
            yield device
        except DeviceLostError:
            _device = None
            raise
        except KeyboardInterrupt:
            device.queue.cancel()
            raise


def _forget() -> None:
    """A driver's threads and mappings do not survive a fork."""
    global _device, _lock
    _device, _lock = None, threading.RLock()


@atexit.register
def _let_it_end() -> None:
    """A driver that is unloaded in the middle of a dispatch may crash."""
    if _device and _lock.acquire(blocking=False):
        with suppress(DeviceError, KeyboardInterrupt):
            _device.queue.cancel()
            _device.queue.finish()


os.register_at_fork(after_in_child=_forget)
