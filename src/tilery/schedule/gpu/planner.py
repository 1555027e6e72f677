"""Gives each nest to the first strategy that fits. A loop that none takes stays on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tilery.analysis.effects import effects
from tilery.analysis.work import work
from tilery.ir.build import all_of, and_, cast, eq, or_
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Bind, Function, Stmt
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, statements
from tilery.options import Options
from tilery.passes.versions import behind_guard
from tilery.remarks import Remark, Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import AsWritten, Directive, Report, Schedule, Sequential, Strategy
from tilery.schedule.gpu.atomics import add_atomically
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.products import tile_product
from tilery.schedule.gpu.reorder import distribute, free_loops_first, run_in_waves, split_in_three
from tilery.schedule.gpu.spread import spread
from tilery.schedule.gpu.trees import reduce_rows, reduce_whole
from tilery.schedule.gpu.words import named
from tilery.schedule.nest import Nest, Scheduler
from tilery.schedule.planner import schedule_loops
from tilery.targets.gpu import GpuPolicy, gpu_of

LITTLE_WORK = 256  # operations, for which one invocation will do


@dataclass(frozen=True)
class Emit(Directive):
    """The finished code of a strategy that maps a nest to a grid."""

    code: Stmt = field(repr=False)


@transform.register
def emit(directive: Emit, nest: Nest, rest: Schedule) -> Stmt:
    return directive.code


def _emitting(mapper: Callable[[Nest], Stmt | None]) -> Strategy:
    return lambda nest, _: (Emit(code),) if (code := mapper(nest)) else None


def map_to_device(function: Function, options: Options, remarks: list[Remark]) -> Function:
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
    scheduler = Scheduler(gpu_of(options).policy, _STRATEGIES, _BASIC, on_device=True)
    return schedule_loops(guarded, replace(options, parallel=False), remarks, scheduler)


def is_aligned(view: Bind) -> Expr:
    bits = cast(view.address, INDEX)
    for stride in view.strides:
        bits = or_(bits, stride)
    return eq(and_(bits, view.buffer.type.size - 1), 0)


def is_little(*code: Stmt) -> bool:
    amount = work(*code)
    return isinstance(amount, Const) and amount.value <= LITTLE_WORK


def leave_to_host(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose no grid for a nest that has little work, or that a shader cannot run."""
    if is_little(nest.loop):
        return (AsWritten(),)
    return keep_on_host(nest, policy) if obstacle(nest.loop, has_scratch=True) else None


def keep_on_host(nest: Nest, policy: GpuPolicy) -> Schedule:
    reason = obstacle(nest.loop, has_scratch=True)
    carried = nest.dependences.carried_by(nest.scop.root)
    if carried and not reason:
        reason = f"its iterations depend on each other through {named(carried[0].buffer)}"
    report = Report(Topic.DEVICE, reason or obstacle(nest.loop) or "", done=False)
    return report, Sequential() if carried else AsWritten()


_GRIDS = tuple(map(_emitting, (tile_product, reduce_rows, spread, reduce_whole, add_atomically)))
_BASIC = leave_to_host, *_GRIDS, keep_on_host
_STRATEGIES = (
    leave_to_host,
    distribute,
    free_loops_first,
    split_in_three,
    *_GRIDS,
    run_in_waves,
    keep_on_host,
)
