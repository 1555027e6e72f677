"""The last strategy: a loop stays where it is. Reductions still get lanes and threads."""

from __future__ import annotations

from tilery.analysis.searches import Search, search_within
from tilery.ir.expressions import Load
from tilery.ir.types import BOOL
from tilery.ir.visit import walk
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.cpu.cost import CostModel, vector_shape
from tilery.schedule.cpu.lanes import in_lanes
from tilery.schedule.cpu.small_sizes import small_version
from tilery.schedule.directives import (
    LeaveRemark,
    ParallelReduce,
    ParallelSearch,
    Promote,
    Schedule,
    Sequential,
)
from tilery.schedule.nest import Nest
from tilery.targets.policy import CpuPolicy


def keep_order(nest: Nest, policy: CpuPolicy) -> Schedule:
    promoted = preview(nest, Promote())
    assert promoted
    return Promote(), *_after_promotion(promoted, policy)


def _after_promotion(nest: Nest, policy: CpuPolicy) -> Schedule:
    carried, loop = nest.dependences.carried_by(nest.scop.root), nest.loop
    search = search_within(loop) if carried and nest.context.may_thread(nest.work) else None
    if search and (search.needs_order or search.best.type == BOOL):
        return (_search_on_threads(nest, search, policy),)
    sums = accumulators(loop.body) if carried else {}
    blame = next((found for found in carried if found.buffer not in sums), None)
    if carried and blame is None:
        if nest.context.may_thread(nest.work):
            width = vector_shape(loop, nest.context.options.cpu, policy).width
            is_repeated = nest.context.in_loop
            return (
                *(small_version(nest, policy, policy.min_reduction_work) if is_repeated else ()),
                ParallelReduce(width if nest.scop.depth == 1 else 1, policy.max_partial_results),
            )
        if CostModel(nest, policy).prefers_lanes(loop):
            return in_lanes(nest, policy)
    elif blame and nest.context.threads:
        lines = dict.fromkeys(f"line {s.loc.line}" for s in (blame.source, blame.target) if s.loc)
        through = f"'{blame.buffer.name}' ({' and '.join(lines)})"
        message = f"its iterations depend on each other through {through}"
        return LeaveRemark(Topic.THREADING, message, False, blame.buffer), Sequential()
    return (Sequential(),)


def _search_on_threads(nest: Nest, search: Search, policy: CpuPolicy) -> ParallelSearch:
    loads = (node for node in walk(search.loop.body) if isinstance(node, Load) and node.indices)
    size = max((load.type.size for load in loads), default=policy.search_step_bytes)
    grain = policy.line_bytes if search.loop is nest.loop else 1
    return ParallelSearch(grain, policy.max_partial_results, size / policy.search_step_bytes)
