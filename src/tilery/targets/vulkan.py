"""The target for any GPU with a Vulkan 1.2 driver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tilery.targets.gpu import GpuLimits, GpuTarget, workgroup_size_within

if TYPE_CHECKING:
    from tilery.ir.grids import Dispatch
    from tilery.runtime.device.interface import Device, Shader

# Vulkan does not tell how many invocations run at once, so this goes by the kind of device.
_RESIDENT_INVOCATIONS = {"discrete GPU": 1 << 17, "software": 1 << 13}


@dataclass(frozen=True)
class VulkanTarget(GpuTarget):
    rounds_exactly = False
    dlpack_types, shares_memory = (7,), False  # This is kDLVulkan.

    def emit_shader(self, dispatch: Dispatch, *, others_may_fail: bool) -> Shader:
        from tilery.backends.vulkan.statements import emit_shader

        return emit_shader(dispatch, others_may_fail=others_may_fail)

    def disassemble(self, shader: Shader) -> str:
        from tilery import spirv

        return spirv.show(spirv.read(shader.code))

    def open_device(self, number: int | None = None) -> Device:
        from tilery.runtime.device.vulkan.device import VulkanDevice

        return VulkanDevice()

    def device_limits(self) -> GpuLimits:
        from tilery.runtime.device.connection import connection_to
        from tilery.runtime.device.vulkan.device import VulkanDevice

        device = connection_to(self).device
        assert isinstance(device, VulkanDevice)
        found, usual = device.adapter, self.limits.resident_invocations
        return replace(
            self.limits,
            workgroup_size=workgroup_size_within(found.max_workgroup_size),
            shared_bytes=found.shared_bytes,
            subgroup_bits=found.subgroup_size.bit_length() - 1,
            resident_invocations=_RESIDENT_INVOCATIONS.get(found.kind, usual),
        )


# The workgroup size and the shared memory are the least that the specification allows a device.
VULKAN = VulkanTarget(
    "vulkan",
    GpuLimits(workgroup_size=128, shared_bytes=16 << 10, shared_bool_bytes=4, private_bytes=1024),
)
