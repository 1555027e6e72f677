"""The GPU's strategies, in order of preference. A loop that none takes stays on the host."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import all_of
from tilery.ir.grids import Grid
from tilery.ir.statements import Bind, Function, Stmt
from tilery.ir.visit import free_vars, rewrite_statements, statements
from tilery.options import Options
from tilery.passes.versions import behind_guard
from tilery.remarks import Remark, Topic
from tilery.schedule.directives import AsWritten, LeaveRemark, Schedule, Sequential
from tilery.schedule.gpu.atomics import add_atomically
from tilery.schedule.gpu.expose_parallelism import (
    distribute,
    parallel_loops_first,
    run_in_waves,
    split_in_three,
)
from tilery.schedule.gpu.extrema import search_rows, search_whole
from tilery.schedule.gpu.parallel_loops import map_parallel_loops
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.gpu.row_teams import run_rows_in_teams
from tilery.schedule.gpu.scans import scan_rows, scan_whole
from tilery.schedule.gpu.scatters import scatter_by_data
from tilery.schedule.gpu.shader_support import has_little_work, is_aligned, limits_of, obstacle
from tilery.schedule.gpu.sorts import schedule_with_sorts
from tilery.schedule.gpu.tiled_contraction import tile_contraction
from tilery.schedule.gpu.tree_reduction import reduce_rows, reduce_whole
from tilery.schedule.nest import Nest, Scheduler
from tilery.schedule.planner import schedule_loops
from tilery.targets.gpu import GpuPolicy, gpu_of


def map_to_device(function: Function, options: Options, remarks: list[Remark]) -> Function:
    """Return the function with its nests as grids, behind a guard that its arrays are aligned."""
    params = {param.name for param in function.params}
    tests = {
        is_aligned(view): None
        for view in statements(function.body)
        if isinstance(view, Bind) and view.buffer.type.size > 1
        if free_vars(view).keys() <= params and not effects(view.address, *view.strides).uses
    }
    if tests:
        message = "shaders need aligned arrays"
        remarks.append(Remark(Topic.GUARD, True, function.loc, message, all_of(tests)))
    guarded = behind_guard(function, function, list(tests))
    policy = gpu_of(options).policy
    policy = policy.with_small_tiles() if options.tuning.small_tiles else policy
    scheduler = Scheduler(policy, _STRATEGIES, _BASIC, on_device=True)

    def schedule(code: Function, made: list[Remark]) -> Function:
        return schedule_loops(code, replace(options, parallel=False), made, scheduler)

    mapped = schedule_with_sorts(guarded, schedule, gpu_of(options).limits, policy, remarks)
    return replace(mapped, body=rewrite_statements(mapped.body, _as_guarded))


def _as_guarded(stmt: Stmt) -> Stmt:
    """Record on a grid that the planner has put its nest behind a test of overlap."""
    return replace(stmt, is_guarded=True) if isinstance(stmt, Grid) else stmt


def screen(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose no grid for a nest that has little work, or that a shader cannot run."""
    if has_little_work(nest.loop, policy):
        return (AsWritten(),)
    is_unfit = obstacle(nest.loop, limits_of(nest), has_scratch=True)
    return keep_on_host(nest, policy) if is_unfit else None


def keep_on_host(nest: Nest, policy: GpuPolicy) -> Schedule:
    """Propose that the host runs the outer loop, and say why."""
    reason = obstacle(nest.loop, limits_of(nest), has_scratch=True)
    carried = nest.dependences.carried_by(nest.scop.root)
    if carried and not reason:
        reason = f"its iterations depend on each other through {array_names(carried[0].buffer)}"
    report = LeaveRemark(
        Topic.DEVICE, reason or obstacle(nest.loop, limits_of(nest)) or "", done=False
    )
    return report, Sequential() if carried else AsWritten()


_GRIDS = (
    *(tile_contraction, reduce_rows, search_rows, scan_rows, map_parallel_loops),
    *(reduce_whole, add_atomically, search_whole, scan_whole),
)
_BASIC = screen, scatter_by_data, *_GRIDS, keep_on_host
_STRATEGIES = (
    screen,
    run_rows_in_teams,
    scatter_by_data,
    distribute,
    parallel_loops_first,
    split_in_three,
    *_GRIDS,
    run_in_waves,
    keep_on_host,
)
