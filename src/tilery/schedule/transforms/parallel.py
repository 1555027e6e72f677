"""Cut loops into pieces: tiles that may run on threads, or strips that run in order.

    for i in range(n):            parallel for task in range(count):
        f(i)               ->         first = task * size
                                      for i in range(first, min(first + size, n)):
                                          f(i)

The size of a tile is worked out at run time, from the work and the number of threads.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.ir.build import block
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Stmt
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import Parallel, Schedule, StripMine
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.tasks import Cutter, Task, TaskAxis, in_tasks, restricted


@transform.register
def parallel(directive: Parallel, nest: Nest, rest: Schedule) -> Stmt:
    cuts, context = directive.cuts, nest.context
    loops = [nest.loop, *(loop.node for loop in nest.perfect_loops[1 : len(cuts)])]
    box = box_of(loops)
    out: list[Stmt] = []
    axes = [
        TaskAxis(box[x.counter], x.grain, x.limit and _named(out, x.limit, context)) for x in cuts
    ]

    def tile(task: Task) -> Stmt:
        inner = task.context.on_one_thread()
        if directive.is_short:
            inner = replace(inner, short_counters=frozenset(box))
        return apply(rest, Nest(restricted(loops, task.spans), inner))

    per_thread, nodes = directive.tasks_per_thread, directive.max_duplicated_nodes
    return block(*out, in_tasks(context, axes, nest.work, tile, nest.loop.loc, per_thread, nodes))


@transform.register
def strip_mine(directive: StripMine, nest: Nest, rest: Schedule) -> Stmt:
    loop = nest.loop

    def strip(task: Task) -> Stmt:
        inner = replace(task.context, short_counters=frozenset([loop.var]))
        return apply(rest, Nest(restricted([loop], task.spans), inner))

    out: list[Stmt] = []
    axis = TaskAxis(box_of([loop])[loop.var], cap=_named(out, directive.length, nest.context))
    return block(*out, Cutter(nest.context, [axis]).loop(strip, loop.loc))


def _named(out: list[Stmt], length: Expr, context: NestContext) -> Expr:
    return length if isinstance(length, Const) else context.let(out, "rows", length)
