"""Proposes to keep the loops as written too, for sizes that would not repay a schedule's set-up.

The choice rests on sizes alone, so that a relaxed sum is the same at every thread count.
"""

from __future__ import annotations

from tilery.ir.build import lt, or_
from tilery.ir.expressions import Expr
from tilery.schedule.directives import AsWritten, Cut, Parallel, Schedule, Specialise
from tilery.schedule.nest import Nest
from tilery.targets.policy import CpuPolicy


def small_version(
    nest: Nest, policy: CpuPolicy, min_work: int, is_thin: Expr | None = None
) -> Schedule:
    """Return the start of a schedule: a `Specialise`, or nothing.

    A nest that is thin has short inner loops, and may still have work for threads.
    """
    context = nest.context
    if not context.threads or context.short_counters or (context.in_loop and context.disabled):
        return ()  # It is a part of a larger nest.
    if context.options.debug or context.options.tuning.thread_threshold < min_work:
        return ()  # Tests lower the threshold, so that small inputs take the long way.
    is_small = lt(nest.work, min_work)
    if is_thin is None:
        return (Specialise(is_small, (AsWritten(),)),)
    threads = [] if nest.is_serial else [Parallel((Cut(nest.loop.var),), policy.tasks_per_thread)]
    return (Specialise(or_(is_small, is_thin), (*threads, AsWritten())),)
