"""Split a loop at the one iteration that all others depend on, or that depends on them.

    for j in range(n):                    for j in range(0, k): d[j] += d[k]
        d[j] += d[k]             ->       d[k] += d[k]
                                          for j in range(k + 1, n): d[j] += d[k]

The parts before and after the point then carry nothing. They share one copy of the code, as the
iterations of a new outer loop.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import add, and_, block, eq, le, lt, max_, min_, or_, select
from tilery.ir.expressions import Const
from tilery.ir.statements import Block, For, If, Stmt
from tilery.ir.visit import substitute
from tilery.remarks import Topic
from tilery.schedule.applier import apply_inside, transform
from tilery.schedule.directives import Schedule, SplitAtCrossing
from tilery.schedule.nest import Nest, NestContext


@transform.register
def split_at_crossing(directive: SplitAtCrossing, nest: Nest, rest: Schedule) -> Stmt:
    """Split the loop. Those around it in the nest must be independent, and go inside the parts."""
    model, point, context = nest.perfect_loop(directive.counter), directive.point, nest.context
    loop, outer = model.node, nest.perfect_loops[: nest.perfect_loops.index(model)]
    message = f"the loop over {model.name} is split where it meets itself"
    context.remark(Topic.SPLITTING, loop.loc, message)

    def scheduled(code: Stmt, context: NestContext) -> Block:
        for around in reversed(outer):
            code = replace(around.node, body=block(code))
        return apply_inside(rest, [code], context)

    part, following = context.names.fresh("part"), add(point, 1)
    first, second = eq(part, 0), eq(part, 1)
    if directive.peel:
        low = select(second, max_(loop.start, following), loop.start)
        high = select(second, loop.stop, min_(loop.stop, point))
    else:
        low = max_(select(first, loop.start, select(second, point, following)), loop.start)
        high = min_(select(first, point, select(second, following, loop.stop)), loop.stop)
    out: list[Stmt] = []
    start, stop = context.let(out, "start", low), context.let(out, "stop", high)
    avoids = or_(le(stop, point), lt(point, start))
    if directive.peel:
        reached = and_(le(loop.start, point), lt(point, loop.stop))
        once = substitute(loop.body, {loop.var.name: point})
        out.append(
            If(and_(second, reached), scheduled(once, context.on_one_thread().knowing(reached)))
        )
    else:
        avoids = or_(avoids, le(stop, add(start, 1)))
    within = context.knowing(
        le(loop.start, start), le(stop, loop.stop), avoids, bounded=[start, stop]
    )
    out.append(scheduled(replace(loop, start=start, stop=stop), within))
    return For(part, Const(0), Const(2 if directive.peel else 3), block(*out), loc=nest.loop.loc)
