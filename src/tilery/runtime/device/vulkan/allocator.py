"""Device memory. A block that is released is kept for the next request of its size."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.interface import Allocation, Bytes
from tilery.runtime.device.vulkan.adapters import Adapter
from tilery.runtime.device.vulkan.api import translated_errors, vulkan

_SMALLEST = 256
_MAX_SPARE_BLOCKS = 256  # A driver need not allow more than 4,096 in all.
_MAX_SPARE_SHARE = 1 / 4  # This is a share of the device's memory.


class Handle(NamedTuple):
    buffer: Any
    memory: Any


class PoolAllocator:
    """Commands run in order, so a block is reused at once. Only an idle one is destroyed."""

    def __init__(self, adapter: Adapter, device: Any, finish: Callable[[], None]) -> None:
        self._adapter, self._device, self._finish = adapter, device, finish
        self._spares: defaultdict[int, list[Allocation]] = defaultdict(list)
        self._returned: deque[Allocation] = deque()
        self.held = 0  # This counts bytes, those of spare blocks included.

    def allocate(self, size: int) -> Allocation:
        step = max(_SMALLEST, 1 << size.bit_length() >> 4)
        rounded = max(size, min(-(-size // step) * step, self._adapter.largest_allocation))
        self._collect()
        if self._spares[rounded]:
            return self._spares[rounded].pop()
        try:
            return self._new(rounded)
        except DeviceMemoryError:
            self._finish()
            self._destroy_spares()
            return self._new(rounded)

    def release(self, block: Allocation) -> None:
        self._returned.append(block)

    def mapped(self, size: int) -> tuple[Allocation, Bytes]:
        """Return a block that the host can read and write too. It is never released."""
        vk = vulkan()
        needs = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        with translated_errors("allocating memory for transfers"):
            block = self._create(size, needs, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
            memory = vk.vkMapMemory(self._device, block.handle.memory, 0, size, 0)
        return block, np.frombuffer(memory, np.uint8)

    def trim(self) -> None:
        self._collect()
        spares = [block.size for blocks in self._spares.values() for block in blocks]
        if len(spares) > _MAX_SPARE_BLOCKS or sum(spares) > self._adapter.memory * _MAX_SPARE_SHARE:
            self._destroy_spares()

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._spares[block.size].append(block)

    def _destroy_spares(self) -> None:
        vk = vulkan()
        self._collect()
        while self._spares:
            for block in self._spares.popitem()[1]:
                vk.vkDestroyBuffer(self._device, block.handle.buffer, None)
                vk.vkFreeMemory(self._device, block.handle.memory, None)
                self.held -= block.size

    def _new(self, size: int) -> Allocation:
        adapter = self._adapter
        if size > adapter.largest_allocation or self.held + size > adapter.memory:
            raise DeviceMemoryError(
                f"{adapter.name} has no room for an array of {size:,} bytes: {self.held:,} of its "
                f"{adapter.memory:,} are in use, and one array may take "
                f"{adapter.largest_allocation:,}"
            )
        with translated_errors(f"allocating {size:,} bytes"):
            block = self._create(size, 0, vulkan().VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        self.held += size
        return block

    def _create(self, size: int, needs: int, prefers: int) -> Allocation:
        vk, device = vulkan(), self._device
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        )
        buffer = vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=size, usage=usage), None)
        required = vk.vkGetBufferMemoryRequirements(device, buffer)
        offered = vk.vkGetPhysicalDeviceMemoryProperties(self._adapter.handle)
        kinds = {
            number: flags
            for number in range(offered.memoryTypeCount)
            if required.memoryTypeBits >> number & 1
            if (flags := offered.memoryTypes[number].propertyFlags) & needs == needs
        }
        addressable = vk.VkMemoryAllocateFlagsInfo(
            flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
        )
        info = vk.VkMemoryAllocateInfo(
            pNext=addressable,
            allocationSize=required.size,
            memoryTypeIndex=min(kinds, key=lambda number: not kinds[number] & prefers),
        )
        try:
            memory = vk.vkAllocateMemory(device, info, None)
        except vk.VkError:
            vk.vkDestroyBuffer(device, buffer, None)
            raise
        vk.vkBindBufferMemory(device, buffer, memory, 0)
        # The package's own wrapper drops this function's result.
        query = vk.VkBufferDeviceAddressInfo(buffer=buffer)
        address = vk.lib.vkGetBufferDeviceAddress(device, vk.ffi.addressof(query))
        return Allocation(address, size, Handle(buffer, memory))
