"""The target for NVIDIA's GPUs, which needs only their driver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tilery.targets.gpu import GpuLimits, GpuTarget, workgroup_size_within

if TYPE_CHECKING:
    from tilery.ir.grids import Dispatch
    from tilery.runtime.device.interface import Device, Shader


@dataclass(frozen=True)
class CudaTarget(GpuTarget):
    rounds_exactly = True
    dlpack_types, shares_memory = (2, 13), True  # These are kDLCUDA and kDLCUDAManaged.

    def emit_shader(self, dispatch: Dispatch, *, others_may_fail: bool) -> Shader:
        from tilery.backends.ptx.statements import emit_shader

        return emit_shader(dispatch, others_may_fail=others_may_fail)

    def disassemble(self, shader: Shader) -> str:
        return shader.code.decode()

    def open_device(self, number: int | None = None) -> Device:
        from tilery.runtime.device.cuda.device import CudaDevice

        return CudaDevice(number)

    def device_limits(self) -> GpuLimits:
        from tilery.runtime.device.cuda import adapters

        # This makes no context, which would be wasted if the arrays are on another GPU. The code
        # is right there too, since GPUs differ only in the number of their invocations.
        found = adapters.choose(adapters.adapters())
        return replace(
            self.limits,
            workgroup_size=workgroup_size_within(found.max_workgroup_size),
            shared_bytes=found.shared_bytes,
            resident_invocations=found.multiprocessors * found.multiprocessor_threads,
        )

    def device_at(self, address: int) -> int:
        from tilery.runtime.device.cuda.adapters import number_at

        return number_at(address)


# Every GPU since Volta allows these. A kernel must ask the driver for more shared memory.
CUDA = CudaTarget(
    "cuda",
    GpuLimits(
        workgroup_size=256,
        shared_bytes=48 << 10,
        shared_bool_bytes=1,
        private_bytes=1024,
        has_fma=True,
        has_float16=True,
        subgroup_bits=5,
    ),
)
