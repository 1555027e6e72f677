"""Share out a loop that only accumulates into cells, in an order that does not matter.

    for i in range(n):            parallel for task in range(count):
        s += x[i]          ->         own = 0
                                      for i in piece(task): own += x[i]
                                      partial[task] = own
                                  for task in range(count): s += partial[task]

The pieces depend on the sizes alone, so every thread count gives the same result. Within
another loop, a sum that is too short for threads takes no task.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import identity
from tilery.ir.build import block, lt
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import ParallelReduce, Schedule
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.tasks import Cutter, Task, TaskAxis, restricted, task_count
from tilery.schedule.transforms.isolate import renamed


@transform.register
def parallel_reduce(directive: ParallelReduce, nest: Nest, rest: Schedule) -> Stmt:
    context, loop, most = nest.context, nest.loop, directive.max_pieces
    test: list[Stmt] = []
    out: list[Stmt] = []
    amount = context.let(test, "work", nest.work)
    wanted = context.let(out, "wanted", task_count(context, amount, Const(most)))
    axis = TaskAxis(box_of([loop])[loop.var], directive.grain)

    def scheduled(part: For, inner: NestContext) -> Stmt:
        return apply(rest, Nest(part, inner))

    enough = context.repays_threads(amount)
    pieces = block(*out, in_pieces(loop, context, axis, wanted, most, enough, scheduled))
    if not context.in_loop or nest.scop.depth > 1:
        return block(*test, *pieces.body)
    # A short sum that runs often, such as a distance, would spend most of its time on the task.
    is_short = lt(amount, context.options.tuning.thread_threshold)
    whole = scheduled(loop, context.on_one_thread().silent())
    return block(*test, If(is_short, block(whole), pieces, loc=loop.loc))


def in_pieces(
    loop: For,
    context: NestContext,
    axis: TaskAxis,
    wanted: Expr,
    most: int,
    threaded_if: Expr,
    scheduled: Callable[[For, NestContext], Stmt],
) -> Stmt:
    """Return the loop cut into about so many tasks, each with accumulators of its own."""
    sums = accumulators(loop.body)
    partials = {cell: Buffer(cell.name, cell.type, 1) for cell in sums}

    def piece(task: Task) -> Stmt:
        own = {cell: Buffer(cell.name, cell.type) for cell in sums}
        before: list[Stmt] = []
        for cell, update in sums.items():
            before += Allocate(own[cell]), Store(own[cell], (), identity(update.op, cell.type))
        part = renamed(restricted([loop], task.spans), own)
        code = scheduled(part, task.context.after(before))
        after = [Store(partials[cell], (task.number,), Load(own[cell])) for cell in sums]
        return block(*before, code, *after)

    out = [Allocate(partial, (Const(most),)) for partial in partials.values()]
    cutter = Cutter(context, [axis])
    cutter.share(lt(1, wanted), wanted)
    tasks = cutter.loop(piece, loop.loc, threaded_if=threaded_if)
    number = context.names.fresh("piece")
    folds = [
        Store(
            cell, (), replace(update, a=Load(cell), b=Load(partials[cell], (number,))), loc=loop.loc
        )
        for cell, update in sums.items()
    ]
    return block(
        *out, *cutter.out, tasks, For(number, Const(0), cutter.count, block(*folds), loc=loop.loc)
    )
