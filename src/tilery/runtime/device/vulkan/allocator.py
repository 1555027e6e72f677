"""Device memory: a buffer and an allocation of the driver's for each block."""

from __future__ import annotations

from bisect import bisect_right, insort
from typing import Any, NamedTuple

import numpy as np

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.interface import Allocation, Bytes
from tilery.runtime.device.vulkan.adapters import Adapter
from tilery.runtime.device.vulkan.api import translated_errors, vulkan, word_of

_GRAIN = 4  # A buffer is cleared in units of so many bytes.


class _Block(NamedTuple):
    address: int
    size: int
    buffer: Any
    memory: Any


class BufferAllocator:
    """Implements `interface.Allocator`."""

    def __init__(self, adapter: Adapter, device: Any) -> None:
        self._adapter, self._device = adapter, device
        self.memory, self.largest = adapter.memory, adapter.largest_allocation // _GRAIN * _GRAIN
        self._blocks: list[_Block] = []  # They are sorted by address.
        self.held = 0  # This counts bytes.

    def allocate(self, size: int) -> Allocation:
        if size > self.largest or self.held + size > self.memory:
            raise DeviceMemoryError(
                f"{self._adapter.name} has no room for an array of {size:,} bytes: {self.held:,} "
                f"of its {self.memory:,} are in use, and one array may take {self.largest:,}"
            )
        with translated_errors(f"allocating {size:,} bytes"):
            block = self._create(size, 0, vulkan().VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        insort(self._blocks, block)
        self.held += size
        return Allocation(block.address, word_of(block.buffer))

    def free(self, address: int) -> None:
        block = self._blocks.pop(self._position(address))
        vulkan().vkDestroyBuffer(self._device, block.buffer, None)
        vulkan().vkFreeMemory(self._device, block.memory, None)
        self.held -= block.size

    def locate(self, address: int) -> tuple[int, int]:
        """Return the buffer that holds an address, and the offset there."""
        block = self._blocks[self._position(address)]
        return word_of(block.buffer), address - block.address

    def _position(self, address: int) -> int:
        return bisect_right(self._blocks, address, key=lambda block: block.address) - 1

    def mapped(self, size: int) -> tuple[Allocation, Bytes]:
        """Return a block that the host can read and write too. It is never freed."""
        vk = vulkan()
        needs = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        with translated_errors("allocating memory for transfers"):
            block = self._create(size, needs, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
            memory = vk.vkMapMemory(self._device, block.memory, 0, size, 0)
        return Allocation(block.address, word_of(block.buffer)), np.frombuffer(memory, np.uint8)

    def _create(self, size: int, needs: int, prefers: int) -> _Block:
        vk, device = vulkan(), self._device
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        )
        whole = vk.VkBufferCreateInfo(size=-(-size // _GRAIN) * _GRAIN, usage=usage)
        buffer = vk.vkCreateBuffer(device, whole, None)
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
        return _Block(int(vk.ffi.cast("int64_t", address)), size, buffer, memory)
