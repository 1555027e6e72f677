"""The passes that stand in for the CPU's loop optimiser when the target is a GPU."""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.integers.small_inputs import passing_condition
from tilery.ir.build import TRUE, block, not_, when
from tilery.ir.statements import Call, Check, Function, Role
from tilery.ir.variables import with_body
from tilery.ir.visit import statements
from tilery.options import Options
from tilery.passes.arrays.free_early import free_early
from tilery.remarks import Remark, Topic
from tilery.runtime.device import hooks
from tilery.schedule.cpu.rewrites import guard_rewrites
from tilery.schedule.cpu.scheduler import optimise_loops
from tilery.schedule.gpu import host, placement, scheduler
from tilery.schedule.gpu.dispatches import host_call
from tilery.schedule.gpu.math_recipes import expand_shader_math
from tilery.targets.gpu import GpuTarget
from tilery.targets.policy import CpuPolicy


def gpu_passes(
    target: GpuTarget, options: Options, remarks: list[Remark]
) -> list[Callable[[Function], Function]]:
    """Return the passes. Only the entry function launches grids: its callees run on the CPU."""

    def map_to_device(function: Function) -> Function:
        if function.role is not Role.ENTRY:
            return function
        mapped = scheduler.map_to_device(function, options, remarks)
        return free_early(placement.place_small_statements(mapped, target, remarks))

    def start_grids(function: Function) -> Function:
        if function.role is not Role.ENTRY:
            return host.adopt_allocations(function, target)
        launching = host.start_grids(function, target, remarks)
        return expand_shader_math(launching, has_fma=target.limits.has_fma)

    def optimise_host_loops(function: Function) -> Function:
        made: list[Remark] = []
        function = optimise_loops(function, options, made, CpuPolicy())
        remarks.extend(x for x in made if x.topic not in (Topic.SCOP, Topic.GUARD))
        return guard_rewrites(function, options.cpu)

    return [map_to_device, start_grids, optimise_host_loops, *[keep_backups] * options.undo]


def keep_backups(function: Function) -> Function:
    """Have the arrays that live on the device copied, in a call that may meet a limit."""
    if function.role is not Role.ENTRY:
        return function
    code = list(statements(function.body))
    calls = any(isinstance(x, Call) and not x.foreign and x.callee.may_fail for x in code)
    if not (calls or any(isinstance(x, Check) and x.is_limit for x in code)):
        return function
    is_safe = None if calls else passing_condition(function, lambda check: check.is_limit)
    keep = when(not_(is_safe) if is_safe else TRUE, host_call(hooks.keep_backups, None))
    return with_body(function, block(keep, *function.body.body))
