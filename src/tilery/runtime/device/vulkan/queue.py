"""Gather dispatches and copies into batches. One batch runs while the next is gathered."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tilery.runtime.artifact import Failure
from tilery.runtime.device.interface import Allocation, Bytes, Shader
from tilery.runtime.device.vulkan.adapters import Adapter
from tilery.runtime.device.vulkan.allocator import PoolAllocator
from tilery.runtime.device.vulkan.api import translated_errors, vulkan
from tilery.runtime.device.vulkan.layout import PUSH_FORMAT, STATUS_WORDS, WORD

MAX_BATCH = 256  # A batch has at most this many commands.
STAGING_BYTES = 16 << 20
_PARAMETER_BYTES = 256 << 10
_STATUS_BYTES = STATUS_WORDS * WORD
_CONTROL_BYTES = _STATUS_BYTES + _PARAMETER_BYTES  # The cancel flag follows the host's copy.
_WAIT_NANOSECONDS = 50_000_000  # A wait looks for Ctrl-C this often.


class _Dispatch(NamedTuple):
    shader: Shader
    pipeline: Any
    groups: tuple[int, ...]
    parameters: bytes


class _Copy(NamedTuple):
    source: Allocation
    start: int
    target: Allocation
    to: int
    size: int


class _Clear(NamedTuple):
    allocation: Allocation


class BatchingQueue:
    """Implements `interface.Queue`."""

    def __init__(self, adapter: Adapter, device: Any, layout: Any) -> None:
        vk, family = vulkan(), adapter.compute_family
        self.allocator = PoolAllocator(adapter, device, self.finish)
        self.counts: Counter[str] = Counter()
        self.failure: tuple[Failure, list[int]] | None = None
        self.may_fail = False
        self._device, self._layout, self._max_groups = device, layout, adapter.max_groups
        self._queue = vk.vkGetDeviceQueue(device, family, 0)
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=family)
        one = vk.VkCommandBufferAllocateInfo(
            commandPool=vk.vkCreateCommandPool(device, pool, None), commandBufferCount=1
        )
        self._commands = vk.vkAllocateCommandBuffers(device, one)[0]
        self._fence = vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)
        self._control = self.allocator.allocate(_CONTROL_BYTES)
        self._host_control, self._host_bytes = self.allocator.mapped(_CONTROL_BYTES + WORD)
        self._staging, self._staged = self.allocator.mapped(STAGING_BYTES)
        self._staged_size = self._parameter_size = 0
        self._waiting: list[_Dispatch | _Copy | _Clear] = []
        self._running: list[_Dispatch] | None = None

    def dispatch(
        self, shader: Shader, loaded: Any, groups: tuple[int, ...], parameters: bytes
    ) -> None:
        if self._parameter_size + len(parameters) > _PARAMETER_BYTES:
            self._submit()
        self._parameter_size += len(parameters)
        self._add(_Dispatch(shader, loaded, groups, parameters))
        self.may_fail |= bool(shader.failures)

    def clear(self, allocation: Allocation) -> None:
        self._add(_Clear(allocation))

    def copy(self, source: Allocation, target: Allocation, size: int) -> None:
        self._add(_Copy(source, 0, target, 0, size))

    def upload(self, source: Bytes, allocation: Allocation, offset: int) -> None:
        for start in range(0, source.size, STAGING_BYTES):
            part = source[start : start + STAGING_BYTES]
            if self._staged_size + part.size > STAGING_BYTES:
                self._submit()
            self._wait()
            place = self._staged_size
            self._staged[place : place + part.size] = part
            self._staged_size += part.size
            self._add(_Copy(self._staging, place, allocation, offset + start, part.size))
        self.counts["bytes in"] += source.size

    def download(self, allocation: Allocation, offset: int, target: Bytes) -> None:
        for start in range(0, target.size, STAGING_BYTES):
            part = target[start : start + STAGING_BYTES]
            self._add(_Copy(allocation, offset + start, self._staging, 0, part.size))
            self.finish()
            part[:] = self._staged[: part.size]
        self.counts["bytes out"] += target.size

    def finish(self) -> None:
        self._submit()
        self._wait()
        self.may_fail = False

    def cancel(self) -> None:
        self._drop_dispatches()
        self._host_bytes[_CONTROL_BYTES] = 1
        self._running = None if self._running is None else []

    def _drop_dispatches(self) -> None:
        self._waiting = [command for command in self._waiting if not isinstance(command, _Dispatch)]

    def _add(self, command: _Dispatch | _Copy | _Clear) -> None:
        self._waiting.append(command)
        if len(self._waiting) >= MAX_BATCH:
            self._submit()

    def _wait(self) -> None:
        vk = vulkan()
        while self._running is not None:
            with translated_errors("running a kernel"), suppress(vk.VkTimeout):
                vk.vkWaitForFences(self._device, 1, [self._fence], True, _WAIT_NANOSECONDS)
                ended, self._running = self._running, None
                serial, number, *values = self._host_bytes[:_STATUS_BYTES].view(np.uint64).tolist()
                if serial and ended:
                    self.failure = ended[serial - 1].shader.failures[number], values

    def _submit(self) -> None:
        if not self._waiting:
            return
        self._wait()
        if self.failure:
            self._drop_dispatches()
        vk, runs = vulkan(), [x for x in self._waiting if isinstance(x, _Dispatch)]
        control = bytes(_STATUS_BYTES) + b"".join(run.parameters for run in runs)
        self._host_bytes[: len(control)] = np.frombuffer(control, np.uint8)
        self._host_bytes[_CONTROL_BYTES:] = 0
        first = _Copy(self._host_control, 0, self._control, 0, len(control))
        last = _Copy(self._control, 0, self._host_control, 0, _STATUS_BYTES)
        with translated_errors("starting a kernel"):
            self._record([first, *self._waiting, last])
            vk.vkResetFences(self._device, 1, [self._fence])
            batch = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
            try:
                self._waiting, self._staged_size, self._parameter_size = [], 0, 0
                vk.vkQueueSubmit(self._queue, 1, [batch], self._fence)
                self._running = runs
            # The driver may have the batch, or the fence may never be set.
            except KeyboardInterrupt:
                self.cancel()
                vk.vkQueueWaitIdle(self._queue)
                raise
        self.counts["batches"] += 1

    def _record(self, batch: list[_Dispatch | _Copy | _Clear]) -> None:
        """Record a batch through the C library: the package's wrappers take ten times as long."""
        vk, commands = vulkan(), self._commands
        lib, null = vk.lib, vk.ffi.NULL
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        seen_by = stages | vk.VK_PIPELINE_STAGE_HOST_BIT
        barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )
        ordering = (stages, seen_by, 0, 1, vk.ffi.addressof(barrier), 0, null, 0, null)
        once = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        vk.vkResetCommandBuffer(commands, 0)
        vk.vkBeginCommandBuffer(commands, once)
        serial, parameters = 0, self._control.address + _STATUS_BYTES
        for command in batch:
            match command:
                case _Copy(source, start, target, to, size):
                    region = vk.ffi.new("VkBufferCopy*", (start, to, size))
                    lib.vkCmdCopyBuffer(
                        commands, source.handle.buffer, target.handle.buffer, 1, region
                    )
                case _Clear(allocation):
                    lib.vkCmdFillBuffer(
                        commands, allocation.handle.buffer, 0, allocation.size // 4 * 4, 0
                    )
                case _Dispatch():
                    serial += 1
                    self._record_dispatch(command, serial, parameters)
                    parameters += len(command.parameters)
            lib.vkCmdPipelineBarrier(commands, *ordering)
        vk.vkEndCommandBuffer(commands)

    def _record_dispatch(self, run: _Dispatch, serial: int, parameters: int) -> None:
        """Record one grid, as several dispatches if it is too large for one."""
        vk, commands = vulkan(), self._commands
        lib, stage = vk.lib, vk.VK_SHADER_STAGE_COMPUTE_BIT
        lib.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, run.pipeline)
        places = parameters, self._control.address, self._host_control.address + _CONTROL_BYTES
        for first in product(*map(range, (0, 0, 0), run.groups, self._max_groups)):
            pushed = PUSH_FORMAT.pack(*places, serial, *first)
            lib.vkCmdPushConstants(commands, self._layout, stage, 0, len(pushed), pushed)
            left = (count - done for count, done in zip(run.groups, first, strict=True))
            lib.vkCmdDispatch(commands, *map(min, left, self._max_groups))
            self.counts["dispatches"] += 1
