"""Proposes to part the statements that hold a loop back from those that could run in any order."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.cost import cost
from tilery.ir.expressions import Const
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.schedule.applier import preview
from tilery.schedule.cpu.small_sizes import small_version
from tilery.schedule.directives import Disable, Isolate, Schedule, StripMine
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.partition import (
    Group,
    distribution,
    independent_groups,
    shared_privates,
)
from tilery.targets.policy import CpuPolicy


def distribute_for_parallelism(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    if not nest.is_serial:
        return None
    sums, is_flat = accumulators(nest.loop.body), nest.scop.depth == 1
    if all(found.buffer in sums for found in nest.dependences.carried_by(nest.scop.root)):
        return None
    if is_flat and cost(nest.loop.body) < policy.expensive_cost:
        return None
    isolate = Isolate(split=True, lift=is_flat)
    if not (isolated := preview(nest, isolate)) or len(isolated.scop.statements) < 2:
        return None
    groups = independent_groups(isolated, [nest.loop.var])
    if len(groups) < 2 or not _gains(isolated, groups, policy):
        return None
    # Strips keep the buffers that are expanded small.
    strips = StripMine(Const(policy.distributed_strips[not is_flat]))
    return (
        *small_version(nest, policy, policy.min_distribution_work),
        isolate,
        *([strips] if shared_privates(isolated, groups) else []),
        Disable((distribute_for_parallelism,)),
        distribution(groups),
    )


def _gains(nest: Nest, groups: Sequence[Group], policy: CpuPolicy) -> bool:
    """Return whether one of the deepest groups would do better in a nest of its own."""
    carried = nest.dependences.carried_by(nest.scop.root)
    shares = bool(shared_privates(nest, groups))
    # Such a nest gets lanes as it is, and each part would be one more pass through memory.
    loops = nest.perfect_loops
    is_sweep = nest.scop.depth == len(loops) == 2 and nest.is_parallel(loops[1])
    for group in groups:
        if not any(stmt in nest.deepest for stmt in group):
            continue
        is_parallel = not any(x.source in group and x.target in group for x in carried)
        if nest.scop.depth == 1:
            if is_parallel and cost(*(x for s in group for x in s.body)) >= policy.expensive_cost:
                return True
        # A smaller perfect nest is open to strategies that the whole was not.
        elif is_parallel or (
            not (shares or is_sweep) and all(stmt.loops == group[0].loops for stmt in group)
        ):
            return True
    return False
