"""Open a Vulkan device."""

from __future__ import annotations

from contextlib import nullcontext

from tilery.runtime.device.interface import Shader
from tilery.runtime.device.vulkan import adapters
from tilery.runtime.device.vulkan.allocator import BufferAllocator
from tilery.runtime.device.vulkan.api import translated_errors, vulkan, word_of
from tilery.runtime.device.vulkan.pipelines import Pipelines
from tilery.runtime.device.vulkan.queue import BatchingQueue


class VulkanDevice:
    sharing, context = None, nullcontext()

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
            self.allocator = BufferAllocator(adapter, handle)
            self.queue = BatchingQueue(adapter, handle, self.pipelines.layout, self.allocator)
        self.number = adapter.number

    def load(self, shader: Shader, *, cache: bool) -> int:
        return word_of(self.pipelines.of(shader, cache=cache))
