"""What all GPU targets share: the schedules and the run time. Each adds a back end and a device."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

from tilery.targets.policy import Policy
from tilery.targets.target import Target

if TYPE_CHECKING:
    from tilery.abi.references import Capture
    from tilery.ir.grids import Dispatch
    from tilery.ir.statements import Function, Program
    from tilery.ir.types import Type
    from tilery.options import Options
    from tilery.remarks import Remark
    from tilery.runtime.device.interface import Device, Shader
    from tilery.runtime.library import Library


@dataclass(frozen=True)
class GpuLimits:
    """What every device of a target allows. The schedules never exceed it."""

    workgroup_size: int  # This counts invocations, and is a power of two.
    shared_bytes: int  # One workgroup has this much shared memory.
    shared_bool_bytes: int  # One Boolean takes this much shared memory.
    private_bytes: int  # One invocation may keep an array of this size to itself.
    has_fma: bool = False  # Its fused multiply-add is sure to round once.
    has_float16: bool = False

    def shared_size(self, type_: Type) -> int:
        """Return the bytes that one element takes in shared memory."""
        return self.shared_bool_bytes if type_.kind == "bool" else type_.size


@dataclass(frozen=True)
class GpuPolicy(Policy):
    """The preferences of the GPU schedules. They change a kernel's speed, and not its meaning."""

    little_work: int = 256  # One invocation will do for this many operations.
    negligible_work: int = 32  # So few operations on the CPU are not worth a warning.
    row_bits: int = 2  # A workgroup spans up to 2**2 rows, which share cache lines.
    scratch_bytes: int = 256 << 20  # This bounds the large private arrays of one dispatch.
    scratch_groups: int = 4096  # At most this many workgroups have such arrays.

    # Tree reductions.
    reduction_groups: int = 1024  # At most this many workgroups leave a partial result.
    max_accumulators: int = 12
    busy_bits: int = 16  # About 2**16 invocations keep a large GPU busy.

    # Tiled contractions.
    tile_lanes: int = 16  # A row of a workgroup's tile has this many invocations.
    register_tile: tuple[int, int] = (8, 4)  # One invocation holds so many rows and columns.
    panel_steps: int = 16  # Shared memory holds the operands of at most this many steps.
    max_step_cost: int = 24

    # Wavefronts.
    max_skew: int = 3
    max_skewed_loops: int = 3

    def with_small_tiles(self) -> GpuPolicy:
        """Return this policy with tiles of a few elements, so that small inputs take every path."""
        return replace(
            self,
            scratch_groups=2,
            reduction_groups=3,
            busy_bits=5,
            register_tile=(2, 1),
            panel_steps=4,
        )


@dataclass(frozen=True)
class GpuTarget(Target):
    limits: GpuLimits
    policy: GpuPolicy = GpuPolicy()

    has_device = True
    # DLPack has these types for its memory. The first is that of its own arrays.
    dlpack_types: ClassVar[tuple[int, ...]]
    shares_memory: ClassVar[bool]  # Its arrays can be exchanged with other libraries.
    fuses_loops = False  # A loop over rows that holds several stages has too few iterations.

    @abstractmethod
    def emit_shader(self, dispatch: Dispatch, *, others_may_fail: bool) -> Shader:
        """Compile one dispatch. With `others_may_fail`, it must do nothing after a failure."""

    @abstractmethod
    def disassemble(self, shader: Shader) -> str:
        """Return a shader's code as text."""

    @abstractmethod
    def open_device(self, number: int | None = None) -> Device:
        """Open the device of another library's array, or with None the one that kernels run on.

        Raises DeviceError if there is none.
        """

    def device_at(self, address: int) -> int:
        """Return the number of the device that has another library's memory."""
        raise NotImplementedError

    def takes(self, dlpack_type: int) -> bool:
        return self.shares_memory and dlpack_type in self.dlpack_types

    def schedule_passes(
        self, options: Options, remarks: list[Remark]
    ) -> Sequence[Callable[[Function], Function]]:
        from tilery.schedule.gpu.passes import gpu_passes

        return gpu_passes(self, options, remarks)

    def compile_shaders(self, program: Program) -> Program:
        from tilery.backends.shaders import with_launches

        return with_launches(program, self)

    def shader_listing(self, program: Program) -> str:
        from tilery.backends.shaders import shaders_of

        shaders = shaders_of(program, self).values()
        return "\n\n".join(f"; {shader.name}\n{self.disassemble(shader)}" for shader in shaders)

    def wrap_call(
        self,
        run: Callable[..., Any],
        function: FunctionType,
        captures: Iterable[Capture],
        *,
        cache: bool,
        undo: bool,
    ) -> Callable[..., Any]:
        from tilery.runtime.device.calls import DeviceCall

        return DeviceCall(self, run, function, captures, cache=cache, undo=undo)


def device_library() -> Library:
    """Return the run-time library, whose part for devices is compiled if the cache lacks it."""
    from tilery.api.specialise import library_for_devices

    return library_for_devices()


def gpu_of(options: Options) -> GpuTarget:
    """Return the target of a kernel that is being compiled for a GPU."""
    assert isinstance(options.target, GpuTarget)
    return options.target
