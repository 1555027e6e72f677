"""The interface of a target, and the CPU target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

from tilery.targets.policy import CpuPolicy

if TYPE_CHECKING:
    from tilery.abi.references import Capture
    from tilery.analysis.aliasing import Declarations
    from tilery.ir.statements import For, Function, Program
    from tilery.options import Options
    from tilery.remarks import Remark


@dataclass(frozen=True)
class Target(ABC):
    """What `target=` selects. Its fields are part of the key of the disk cache.

    Every target leaves some code to the host, which LLVM compiles for `Options.cpu`.
    """

    name: str

    # Whether loops run on a device. If so, the optimiser cannot be turned off, and `debug=` and
    # `schedule=` are refused.
    has_device: ClassVar[bool]
    # Whether division and square roots are rounded as IEEE 754 says.
    rounds_exactly: ClassVar[bool]

    def fitted(self) -> Target:
        """Return the target to compile for: this one, with the limits of this process's device."""
        return self

    def keeps_fused(self, loop: For, declarations: Declarations) -> bool:
        """Return whether a loop that fusion has made runs better than those that it replaces."""
        return True

    def takes(self, dlpack_type: int) -> bool:
        """Return whether other libraries' arrays on this type of device are on this target's."""
        return False

    @abstractmethod
    def schedule_passes(
        self, options: Options, remarks: list[Remark]
    ) -> Sequence[Callable[[Function], Function]]:
        """Return the passes that schedule the loops. `explain` shows the first one's result."""

    @abstractmethod
    def compile_shaders(self, program: Program) -> Program:
        """Return the host's part of an optimised program, with any device code compiled."""

    @abstractmethod
    def shader_listing(self, program: Program) -> str:
        """Return the device code of an optimised program, as text."""

    @abstractmethod
    def wrap_call(
        self,
        run: Callable[..., Any],
        function: FunctionType,
        captures: Iterable[Capture],
        *,
        cache: bool,
        undo: bool,
    ) -> Callable[..., Any]:
        """Return `run`, the host's compiled code, with whatever must surround each call of it."""


@dataclass(frozen=True)
class CpuTarget(Target):
    """Runs everything on the host. Its limits are those of the model in `Options.cpu`."""

    policy: CpuPolicy = field(default_factory=CpuPolicy)

    has_device = False
    rounds_exactly = True

    def schedule_passes(
        self, options: Options, remarks: list[Remark]
    ) -> Sequence[Callable[[Function], Function]]:
        from tilery.schedule.cpu.rewrites import guard_rewrites
        from tilery.schedule.cpu.scheduler import optimise_loops

        return [
            partial(optimise_loops, options=options, remarks=remarks, policy=self.policy),
            partial(guard_rewrites, cpu=options.cpu),
        ]

    def compile_shaders(self, program: Program) -> Program:
        return program

    def shader_listing(self, program: Program) -> str:
        return ""

    def wrap_call(
        self,
        run: Callable[..., Any],
        function: FunctionType,
        captures: Iterable[Capture],
        *,
        cache: bool,
        undo: bool,
    ) -> Callable[..., Any]:
        return run


CPU = CpuTarget("cpu")
