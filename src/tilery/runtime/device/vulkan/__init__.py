"""The Vulkan driver, behind the interface of `runtime.device.interface`."""
