"""Set up the batches of `commands.py`, move data through a staging buffer, and wait."""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tilery.abi.native.writer import RecordWriter, fields_of
from tilery.runtime.device.interface import Bytes, FailedCheck
from tilery.runtime.device.routines import blocking, library
from tilery.runtime.device.vulkan import commands
from tilery.runtime.device.vulkan.adapters import Adapter
from tilery.runtime.device.vulkan.allocator import BufferAllocator
from tilery.runtime.device.vulkan.api import translated_errors, vulkan, word_of
from tilery.runtime.device.vulkan.commands import (
    BATCHES,
    CANCEL_OFFSET,
    PARAMETER_BYTES,
    PARAMETERS_OFFSET,
    STATUS_BYTES,
    Batch,
    VulkanQueue,
)

STAGING_BYTES = 16 << 20


class BatchingQueue:
    """Implements `interface.Queue`."""

    def __init__(
        self, adapter: Adapter, device: Any, layout: Any, allocator: BufferAllocator
    ) -> None:
        vk, self._allocator = vulkan(), allocator
        self._moved: Counter[str] = Counter()
        self._writer = writer = RecordWriter(library().address)
        control = allocator.allocate(STATUS_BYTES + PARAMETER_BYTES)
        host, self._host_bytes = allocator.mapped(PARAMETERS_OFFSET + BATCHES * PARAMETER_BYTES)
        self._host_bytes[:PARAMETERS_OFFSET] = 0
        self._staging, self._staged = allocator.mapped(STAGING_BYTES)
        self._staged_size = 0
        self._recent = (ctypes.c_int64 * commands.RECENT)()
        self._batches = list(self._new_batches(adapter, device))
        barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )
        once = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        functions = (name for name in VulkanQueue.__annotations__ if name.startswith("vk"))
        self._address = writer.record(
            VulkanQueue,
            begin_launch=commands.begin_vulkan_launch,
            launch_part=commands.launch_vulkan_part,
            clear_block=commands.clear_vulkan_block,
            flush_queue=commands.flush_vulkan_queue,
            wait_briefly=commands.wait_briefly_for_vulkan,
            enter_queue=commands.do_nothing,
            leave_queue=commands.do_nothing,
            holds_address=commands.do_nothing,
            max_groups=writer.words(adapter.max_groups),
            failure_flag=self._host_bytes.ctypes.data,
            device_handle=word_of(device),
            queue_handle=word_of(vk.vkGetDeviceQueue(device, adapter.compute_family, 0)),
            layout_handle=word_of(layout),
            begin_info=self._kept(once),
            memory_barrier=self._kept(barrier),
            control_buffer=control.handle,
            control_address=control.address,
            host_buffer=host.handle,
            host_address=host.address,
            host_memory=self._host_bytes.ctypes.data,
            batch_ring=writer.words(map(ctypes.addressof, self._batches)),
            recent_shaders=ctypes.addressof(self._recent),
            **{name: word_of(getattr(vk.lib, name)) for name in functions},
        )
        self.native = fields_of(VulkanQueue).from_address(self._address)
        self._run(commands.clear_vulkan_buffer, control.handle, STATUS_BYTES)
        self.finish()

    def _new_batches(self, adapter: Adapter, device: Any) -> Iterable[Any]:
        vk, flags = vulkan(), vulkan().VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=adapter.compute_family)
        two = vk.VkCommandBufferAllocateInfo(
            commandPool=vk.vkCreateCommandPool(device, pool, None), commandBufferCount=2
        )
        for number in range(BATCHES):
            buffers = vk.vkAllocateCommandBuffers(device, two)
            yield fields_of(Batch)(
                head_commands=word_of(buffers[0]),
                body_commands=word_of(buffers[1]),
                batch_fence=word_of(vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)),
                submit_info=self._kept(vk.VkSubmitInfo(pCommandBuffers=[buffers[0], buffers[1]])),
                parameters_offset=PARAMETERS_OFFSET + number * PARAMETER_BYTES,
            )

    def _kept(self, structure: Any) -> int:
        self._writer.object(structure)
        return word_of(vulkan().ffi.addressof(structure))

    @property
    def counts(self) -> Counter[str]:
        queued = Counter(dispatches=self.native.dispatch_count, batches=self.native.batch_count)
        return self._moved + queued

    def check(self, code: int) -> None:
        if code == commands.SERIALS_SPENT:
            self.finish()
        elif code != commands.TIMEOUT:
            with translated_errors("running a kernel"):
                raise vulkan().exception_codes.get(code, vulkan().VkError)

    def copy(self, source: int, target: int, size: int) -> None:
        locate = self._allocator.locate
        self._run(commands.copy_vulkan_block, *locate(source), *locate(target), size)

    def upload(self, source: Bytes, target: int) -> None:
        buffer, offset = self._allocator.locate(target)
        for start in range(0, source.size, STAGING_BYTES):
            part = source[start : start + STAGING_BYTES]
            if self._staged_size + part.size > STAGING_BYTES:
                self.finish()
            place = self._staged_size
            self._staged[place : place + part.size] = part
            self._staged_size += part.size
            ends = self._staging.handle, place, buffer, offset + start
            self._run(commands.copy_vulkan_block, *ends, part.size)
        self._moved["bytes in"] += source.size

    def download(self, source: int, target: Bytes) -> None:
        buffer, offset = self._allocator.locate(source)
        for start in range(0, target.size, STAGING_BYTES):
            part = target[start : start + STAGING_BYTES]
            ends = buffer, offset + start, self._staging.handle, 0
            self._staged_size = STAGING_BYTES  # If the wait is interrupted, an upload waits too.
            self._run(commands.copy_vulkan_block, *ends, part.size)
            self.finish()
            part[:] = self._staged[: part.size]
        self._moved["bytes out"] += target.size

    def finish(self) -> None:
        self._run(commands.flush_vulkan_queue)
        for batch in self._batches:
            if batch.is_submitted:
                self._run(commands.wait_for_batch, ctypes.addressof(batch))
        self._staged_size = 0
        if not self._status()[0]:
            self.native.dispatch_serial = 0

    def cancel(self) -> None:
        self._host_bytes[CANCEL_OFFSET] = 1
        if address := self.native.open_batch:
            self.native.open_batch = 0
            vk, body = vulkan(), fields_of(Batch).from_address(address).body_commands
            vk.lib.vkResetCommandBuffer(vk.ffi.cast("VkCommandBuffer", body), 0)

    def take_failure(self) -> FailedCheck | None:
        status, was_cancelled = self._status(), self._host_bytes[CANCEL_OFFSET]
        found = None
        if status[0]:
            serial, number, *words = status.tolist()
            found = FailedCheck(self._recent[serial % commands.RECENT], number, words)
            self._run(commands.clear_vulkan_buffer, self.native.control_buffer, STATUS_BYTES)
            self.finish()
        self._host_bytes[CANCEL_OFFSET] = 0
        return None if was_cancelled else found

    def _status(self) -> np.ndarray[Any, np.dtype[np.uint64]]:
        return self._host_bytes[:STATUS_BYTES].view(np.uint64)

    def _run(self, routine: Callable[..., int], *words: int) -> None:
        while code := blocking(routine)(self._address, *words):
            self.check(code)
