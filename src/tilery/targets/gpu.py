"""What all GPU targets share: the schedules and the run time. Each adds a back end and a device."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

from tilery.errors import DeviceError
from tilery.targets.policy import Policy
from tilery.targets.target import Target

if TYPE_CHECKING:
    from tilery.abi.references import Capture
    from tilery.analysis.aliasing import Declarations
    from tilery.ir.grids import Dispatch
    from tilery.ir.statements import For, Function, Program
    from tilery.ir.types import Type
    from tilery.options import Options
    from tilery.remarks import Remark
    from tilery.runtime.device.interface import Device, Shader
    from tilery.runtime.library import Library


@dataclass(frozen=True)
class GpuLimits:
    """What a device allows, and how large it is. The schedules never exceed it."""

    workgroup_size: int  # This counts invocations, and is a power of two.
    shared_bytes: int  # One workgroup has this much shared memory.
    shared_bool_bytes: int  # One Boolean takes this much shared memory.
    private_bytes: int  # One invocation may keep an array of this size to itself.
    has_fma: bool = False  # Its fused multiply-add is sure to round once.
    has_float16: bool = False
    subgroup_bits: int = 0  # Up to two to this power invocations can exchange values.
    resident_invocations: int = 1 << 16  # About so many run at once.

    @property
    def workgroup_bits(self) -> int:
        return self.workgroup_size.bit_length() - 1

    def shared_size(self, type_: Type, count: int = 1) -> int:
        """Return the bytes that so many elements take in shared memory."""
        return count * (self.shared_bool_bytes if type_.kind == "bool" else type_.size)


def workgroup_size_within(limit: int) -> int:
    """Return the size of the workgroups on a device that allows so many invocations in one.

    More would have to share a multiprocessor's registers, and would wait longer at barriers.
    """
    return min(1 << limit.bit_length() - 1, 256)


@dataclass(frozen=True)
class GpuPolicy(Policy):
    """The preferences of the GPU schedules. They change a kernel's speed, and not its meaning."""

    little_work: int = 256  # One invocation will do for this many operations.
    negligible_work: int = 32  # So few operations on the CPU are not worth a warning.
    row_bits: int = 2  # A workgroup spans up to 2**2 rows, which share cache lines.
    scratch_bytes: int = 256 << 20  # This bounds the large private arrays of one dispatch.
    scratch_groups: int = 4096  # At most this many workgroups have such arrays.
    max_busy_bits: int = 24  # No device needs more than 2**24 invocations to keep it busy.

    # Several iterations for each invocation.
    iterations_each: int = 4
    max_coarsened_cost: int = 60  # A costlier iteration hides its own loads behind other warps,
    max_stencil_cost: int = 200  # but a stencil's also shares them.
    max_loaded_registers: int = 64

    # Reductions.
    max_accumulators: int = 12
    lane_term_bits: int = 2  # A team is so small that each lane has about 2**2 terms, or more.
    part_term_bits: int = 5  # Workgroups share a row only if each lane still has 2**5.
    column_bits: int = 5  # A workgroup reduces 2**5 columns side by side, if there are so many.
    row_bytes: int = 32 << 10  # So much shared memory may hold the temporary arrays of rows.

    # Tiled contractions.
    tile_lanes: int = 16  # A row of a workgroup's tile has this many invocations.
    tile_registers: int = 64  # An invocation's results take so many registers of 32 bits.
    panel_steps: int = 8  # A panel in shared memory holds the operands of at most this many steps.
    max_step_cost: int = 24
    max_unrolled_step_cost: int = 8
    # Tiles need so many results for each invocation of the device, and so many rows and columns.
    min_tiled_results: float = 0.25
    min_tiled_side: int = 16

    # Scans, scatters and sorts.
    scan_items: int = 7  # An invocation takes up to so many iterations of a tile.
    max_ordered_cost: int = 64  # One invocation takes all the steps of a scan, if they are cheap.
    scatter_records: int = 1 << 26  # A scatter records up to so many updates at a time.
    sort_items: int = 4  # An invocation holds up to so many items of a tile, a power of two.

    # Wavefronts.
    max_skew: int = 3
    max_skewed_loops: int = 3

    def with_small_tiles(self) -> GpuPolicy:
        """Return this policy with tiles of a few elements, so that small inputs take every path."""
        return replace(
            self,
            scratch_groups=2,
            max_busy_bits=10,
            lane_term_bits=0,
            part_term_bits=0,
            row_bytes=4 << 10,
            tile_registers=4,
            panel_steps=4,
            min_tiled_results=0,
            min_tiled_side=0,
            scan_items=1,
            scatter_records=700,
            sort_items=1,
        )

    def busy_bits(self, limits: GpuLimits) -> int:
        """Return the logarithm of the number of invocations that keep a device busy."""
        return min(limits.resident_invocations.bit_length() - 1, self.max_busy_bits)


@dataclass(frozen=True)
class GpuTarget(Target):
    limits: GpuLimits  # Until it is fitted, these are what every device of the target allows.
    policy: GpuPolicy = GpuPolicy()
    is_fitted: bool = False

    has_device = True
    # DLPack has these types for its memory. The first is that of its own arrays.
    dlpack_types: ClassVar[tuple[int, ...]]
    shares_memory: ClassVar[bool]  # Its arrays can be exchanged with other libraries.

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

    @abstractmethod
    def device_limits(self) -> GpuLimits:
        """Return the limits of the device that kernels run on. Raises DeviceError if none."""

    def fitted(self) -> GpuTarget:
        try:
            limits = self.limits if self.is_fitted else self.device_limits()
        except DeviceError:  # The call reports it, and `explain` needs no device.
            return self
        return replace(self, limits=limits, is_fitted=True)

    def device_at(self, address: int) -> int:
        """Return the number of the device that has another library's memory."""
        raise NotImplementedError

    def keeps_fused(self, loop: For, declarations: Declarations) -> bool:
        from tilery.schedule.gpu.rows import suits_device

        return suits_device(loop, declarations, self.limits, self.policy)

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
