"""Write out several iterations of a loop at a time.

    for i in range(n):            for group in range(n // 2):
        f(i)               ->         f(2 * group)
                                      f(2 * group + 1)
                                  for i in range(n // 2 * 2, n):
                                      f(i)

The rest of the schedule is applied to the body before it is copied.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import add, block, floordiv, max_, mul, sub
from tilery.ir.expressions import Const
from tilery.ir.statements import For, Let, Stmt
from tilery.remarks import Topic
from tilery.schedule.applier import apply_inside, transform
from tilery.schedule.directives import Schedule, Unroll
from tilery.schedule.nest import Nest


@transform.register
def unroll(directive: Unroll, nest: Nest, rest: Schedule) -> Stmt:
    loop, count = nest.loop, directive.count
    loop = replace(loop, body=apply_inside(rest, loop.body.body, nest.context.inside(loop)))
    nest.remark(Topic.UNROLLING, f"{count} iterations are written out at a time")
    groups = floordiv(max_(sub(loop.stop, loop.start), 0), count)
    group = nest.context.names.fresh("group")
    first = add(loop.start, mul(group, count))
    copies = (block(Let(loop.var, add(first, n)), *loop.body.body) for n in range(count))
    whole = For(group, Const(0), groups, block(*copies), id=loop.id, loc=loop.loc)
    return block(whole, replace(loop, start=add(loop.start, mul(groups, count))))
