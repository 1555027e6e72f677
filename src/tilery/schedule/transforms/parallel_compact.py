"""Share out a nest that numbers the iterations that it picks. Each piece is counted first.

    for i in range(n):              parallel for task in range(count - 1):
        if mask[i]:                     starts[task + 1] = sum(mask[piece(task)])
            out[k] = a[i]    ->     starts = k + cumsum(starts)
            k += 1                  parallel for task in range(count):
                                        k = starts[task]
                                        the loop, over piece(task)

On one thread there is one piece, and so nothing is counted.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.ir.build import add, block, cast, eq, lt, mul, sub
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.ir.types import INDEX
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import ParallelCompact, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.compaction import as_compaction
from tilery.schedule.tasks import Cutter, Task, TaskAxis, restricted
from tilery.schedule.transforms.isolate import renamed


@transform.register
def parallel_compact(directive: ParallelCompact, nest: Nest, rest: Schedule) -> Stmt:
    context, loop, loc, found = nest.context, nest.loop, nest.loop.loc, as_compaction(nest)
    assert found
    counter, most, zero = found.counter, directive.max_pieces, (Const(0),)
    starts, end = Buffer("starts", INDEX, 1), Buffer("end", INDEX, 1)
    step = Store(counter, (), add(Load(counter), cast(found.test, INDEX)), loc=loc)
    body = block(*found.lets, step)
    for level in reversed(nest.perfect_loops):
        counting = replace(level.node, body=body)
        body = block(counting)

    def run(whole: For, task: Task, first: Expr, own: Buffer) -> list[Stmt]:
        before = [Allocate(own), Store(own, (), first)]
        part = renamed(restricted([whole], task.spans), {counter: own})
        return [*before, apply(rest, Nest(part, task.context.after(before)))]

    def count(task: Task) -> Stmt:
        own = replace(counter)
        code = run(counting, task, Const(0), own)
        return block(*code, Store(starts, (add(task.number, 1),), Load(own)))

    def fill(task: Task) -> Stmt:
        own = replace(counter)
        code = run(loop, task, Load(starts, (task.number,)), own)
        return block(*code, If(eq(task.number, last), block(Store(end, zero, Load(own)))))

    out: list[Stmt] = [Allocate(starts, (Const(most),)), Allocate(end, (Const(1),))]
    out += (Store(buffer, zero, Load(counter)) for buffer in (starts, end))
    cutter = Cutter(context, [TaskAxis(box_of([loop])[loop.var], directive.grain)])
    enough = cutter.share_finely(mul(nest.work, directive.work_share), most)
    last, k = sub(cutter.count, 1), context.names.fresh("piece")
    counts = replace(cutter.loop(count, loc, threaded_if=enough), stop=last)
    total = Store(starts, (add(k, 1),), add(Load(starts, (k,)), Load(starts, (add(k, 1),))))
    return block(
        *out,
        *cutter.out,
        If(lt(0, last), block(counts, For(k, Const(0), last, block(total), loc=loc))),
        cutter.loop(fill, loc, threaded_if=enough),
        Store(counter, (), Load(end, zero), loc=loc),
    )
