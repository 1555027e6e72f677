"""The passes that stand in for the CPU's loop optimiser when the target is a GPU."""

from __future__ import annotations

from collections.abc import Callable

from tilery.ir.build import FALSE
from tilery.ir.expressions import Expr
from tilery.ir.statements import Function, Role
from tilery.options import Options
from tilery.passes.arrays.free_early import free_early
from tilery.remarks import Remark, Topic
from tilery.schedule.cpu.rewrites import guard_rewrites
from tilery.schedule.cpu.scheduler import optimise_loops
from tilery.schedule.gpu import backups, host, placement, scheduler
from tilery.schedule.gpu.math_recipes import expand_shader_math
from tilery.schedule.gpu.sorts import with_serial_sorts
from tilery.targets.gpu import GpuTarget
from tilery.targets.policy import CpuPolicy


def gpu_passes(
    target: GpuTarget, options: Options, remarks: list[Remark]
) -> list[Callable[[Function], Function]]:
    """Return the passes. Only the entry function launches grids: its callees run on the CPU."""

    needs_backups: Expr = FALSE

    def map_to_device(function: Function) -> Function:
        nonlocal needs_backups
        if function.role is not Role.ENTRY:
            return function
        # The checks are easiest to see, and to prove, while the loops are still plain.
        needs_backups = backups.condition_of(function) if options.undo else FALSE
        mapped = scheduler.map_to_device(function, options, remarks)
        return free_early(placement.place_small_statements(mapped, target, remarks))

    def start_grids(function: Function) -> Function:
        function = with_serial_sorts(function)
        if function.role is not Role.ENTRY:
            return host.adopt_allocations(function, target)
        launching = host.start_grids(function, target, remarks)
        return expand_shader_math(launching, has_fma=target.limits.has_fma)

    def optimise_host_loops(function: Function) -> Function:
        made: list[Remark] = []
        function = optimise_loops(function, options, made, CpuPolicy())
        remarks.extend(x for x in made if x.topic not in (Topic.SCOP, Topic.GUARD))
        return guard_rewrites(function, options.cpu)

    def keep_backups(function: Function) -> Function:
        is_entry = function.role is Role.ENTRY
        return backups.keep_backups(function, needs_backups) if is_entry else function

    return [map_to_device, start_grids, optimise_host_loops, *[keep_backups] * options.undo]
