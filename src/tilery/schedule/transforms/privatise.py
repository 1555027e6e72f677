"""Let each thread accumulate integers into its own copy of an array, and merge the copies.

    for i in range(n):             parallel for task in range(threads):
        h[x[i]] += 1        ->         own[:] = 0
                                       for i in piece(task): own[x[i]] += 1
                                       results[task] = own
                                   for task in range(threads): h += results[task]

Where the copies would be too large for the work, the loop runs on one thread.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import identity
from tilery.ir.build import TRUE, add, all_of, block, cast, le, mul, ne, when
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, ThreadCount
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.ir.types import FLOAT64
from tilery.ir.visit import Node, rewrite
from tilery.remarks import Topic
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import Privatise, Schedule
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.tasks import Cutter, Task, TaskAxis, restricted


@dataclass(frozen=True)
class _Target:
    buffer: Buffer
    shape: tuple[Expr, ...]
    op: Op
    own: Buffer  # This is one task's copy.
    results: Buffer  # This holds every task's copy, along one more axis.


@transform.register
def privatise(directive: Privatise, nest: Nest, rest: Schedule) -> Stmt:
    context, targets = nest.context, []
    for buffer, op in directive.reductions:
        own, results = (Buffer(buffer.name, buffer.type, buffer.rank + more) for more in (0, 1))
        targets.append(_Target(buffer, context.around.declarations[buffer].shape, op, own, results))
    nest.remark(Topic.THREADING, "each thread accumulates into a copy, if that is small enough")
    out: list[Stmt] = []
    amount = context.let(out, "work", nest.work)
    sizes = [reduce(mul, (ThreadCount(), *target.shape)) for target in targets]
    copied = context.let(out, "copied", reduce(add, (cast(size, FLOAT64) for size in sizes)))
    repays = all_of([
        context.repays_threads(amount),
        le(mul(copied, directive.work_per_element), amount),
        le(copied, directive.max_elements),
    ])  # fmt: skip
    threaded = _in_copies(nest.loop, targets, context, rest)
    serial = apply(rest, nest.under(context.on_one_thread()))
    return block(*out, If(repays, block(*threaded), block(serial)))


def _in_copies(
    loop: For, targets: Sequence[_Target], context: NestContext, rest: Schedule
) -> list[Stmt]:
    own = {target.buffer: target.own for target in targets}

    def redirect(node: Node) -> Node:
        if isinstance(node, Load | Store) and node.buffer in own:
            return replace(node, buffer=own[node.buffer])
        return node

    def share(task: Task) -> Stmt:
        copies = [Allocate(target.own, target.shape, loc=loop.loc) for target in targets]
        part = rewrite(restricted([loop], task.spans), redirect)
        return block(
            *copies,
            *(_clear(target, context) for target in targets),
            apply(rest, Nest(part, task.context.after(copies))),
            *(_publish(target, task.number, context) for target in targets),
        )

    cutter = Cutter(context, [TaskAxis(box_of([loop])[loop.var])])
    cutter.share(TRUE, ThreadCount())
    tasks = cutter.loop(share, loop.loc, threaded_if=TRUE)
    results = [Allocate(t.results, (cutter.count, *t.shape), loc=loop.loc) for t in targets]
    return [*cutter.out, *results, tasks, *(_merge(t, cutter.count, context) for t in targets)]


def _clear(target: _Target, context: NestContext) -> Stmt:
    nothing = identity(target.op, target.buffer.type)
    return _at_each(target.shape, context, lambda at: Store(target.own, at, nothing))


def _publish(target: _Target, task: Expr, context: NestContext) -> Stmt:
    return _at_each(
        target.shape, context, lambda at: Store(target.results, (task, *at), Load(target.own, at))
    )


def _merge(target: _Target, tasks: Expr, context: NestContext) -> Stmt:
    def merge(at: tuple[Expr, ...]) -> Stmt:
        part = Load(target.results, at)
        total = Binary(target.op, Load(target.buffer, at[1:]), part)
        # Another thread may own an element that this loop leaves alone.
        is_touched = ne(part, identity(target.op, target.buffer.type))
        return when(is_touched, Store(target.buffer, at[1:], total))

    return _at_each((tasks, *target.shape), context, merge)


def _at_each(
    shape: Sequence[Expr], context: NestContext, step: Callable[[tuple[Expr, ...]], Stmt]
) -> Stmt:
    counters = tuple(context.names.fresh("at") for _ in shape)
    nest = step(counters)
    for counter, extent in reversed(list(zip(counters, shape, strict=True))):
        nest = For(counter, Const(0), extent, block(nest))
    return nest
