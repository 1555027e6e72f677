"""Proposes threads for a nest that numbers the iterations that it picks, as `a[mask]` does."""

from __future__ import annotations

from tilery.schedule.directives import ParallelCompact, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.compaction import as_compaction
from tilery.targets.policy import CpuPolicy


def compact_on_threads(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    context = nest.context
    if context.options.debug or not context.may_thread(nest.work) or not as_compaction(nest):
        return None
    grain = policy.line_bytes if len(nest.perfect_loops) == 1 else 1
    return (ParallelCompact(grain, policy.max_partial_results, policy.compaction_work_share),)
