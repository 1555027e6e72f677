"""Beside a strategy's code, the loops as they stand, for sizes that would not repay its set-up.

The choice rests on sizes alone, so that a relaxed sum is the same at every thread count.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.work import work
from tilery.ir.build import block, lt, or_
from tilery.ir.expressions import Expr
from tilery.ir.statements import If, Stmt
from tilery.schedule.site import Nest
from tilery.schedule.transforms.tasks import Axis, Task, in_tasks, restricted


def unless_small(nest: Nest, code: Stmt, least_work: int, is_thin: Expr | None = None) -> Stmt:
    """A nest that is thin has short inner loops, and may still have work for threads."""
    site, loop = nest.site, nest.loop
    if not site.threads or site.tiled or (site.repeated and site.spent):
        return code  # it is a part of a larger nest
    if site.options.debug or site.options.tuning.thread_threshold < least_work:
        return code  # tests lower the threshold, so that small inputs take the long way
    amount = work(loop)
    is_small = lt(amount, least_work)
    if is_thin is None:
        return If(is_small, block(loop), block(code), loc=loop.loc)

    def part(task: Task) -> Stmt:
        return restricted([loop], task.spans)

    plain: Stmt = loop
    if nest.parallel_band:
        axis = Axis(box_of([loop])[loop.var])
        plain = in_tasks(replace(site, remarks=[], repeated=False), [axis], amount, part, loop.loc)
    return If(or_(is_small, is_thin), block(plain), block(code), loc=loop.loc)
