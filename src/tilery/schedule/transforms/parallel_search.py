"""Share out a search for the best term. The pieces' winners then compete in their order.

    for i in range(n):            parallel for task in range(count):
        if a[i] > best:               own, where = best, place
            best = a[i]      ->       if task < decided: search piece(task) with these
            place = i                 if no term can beat own: decided = task
                                      bests[task], places[task] = own, where
                                  for task in range(count):
                                      if bests[task] > best: best, place = bests[task], places[task]

Tasks race for `decided`, but any value that one of them reads there lets it skip only a piece that
cannot win. A search among bools tries its first piece before it wakes any thread.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.searches import search_within
from tilery.ir.build import FALSE, and_, block, eq, lt, min_, mul, not_, select
from tilery.ir.expressions import Buffer, Const, Load
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.ir.types import BOOL, INDEX
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import ParallelSearch, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.tasks import Cutter, Task, TaskAxis, restricted
from tilery.schedule.transforms.isolate import renamed


@transform.register
def parallel_search(directive: ParallelSearch, nest: Nest, rest: Schedule) -> Stmt:
    context, loop, loc, search = nest.context, nest.loop, nest.loop.loc, search_within(nest.loop)
    assert search
    most, first = Const(directive.max_pieces), (Const(0),)
    partials = {cell: Buffer(cell.name, cell.type, 1) for cell in search.cells}
    decided = Buffer("decided", INDEX, 1)

    def piece(task: Task) -> Stmt:
        own = {cell: Buffer(cell.name, cell.type) for cell in partials}
        before: list[Stmt] = []
        for cell, copy in own.items():
            before += Allocate(copy), Store(copy, (), Load(cell))
        part = renamed(restricted([loop], task.spans), own)
        code = apply(rest, Nest(part, task.context.after(before)))
        if (is_final := search.is_final(Load(own[search.best]))) != FALSE:
            tell = If(is_final, block(Store(decided, first, task.number)))
            code = If(lt(task.number, Load(decided, first)), block(code, tell), loc=loc)
        after = [Store(partials[cell], (task.number,), Load(own[cell])) for cell in partials]
        return block(*before, code, *after)

    out: list[Stmt] = [Allocate(partial, (most,)) for partial in partials.values()]
    out += Allocate(decided, (Const(1),)), Store(decided, first, most)
    cutter = Cutter(context, [TaskAxis(box_of([loop])[loop.var], directive.grain)])
    enough = cutter.share_finely(mul(nest.work, directive.work_share), directive.max_pieces)
    tasks, number = cutter.loop(piece, loc, threaded_if=enough), context.names.fresh("piece")
    won = [Store(cell, (), Load(partial, (number,)), loc=loc) for cell, partial in partials.items()]
    wins = search.wins(Load(partials[search.best], (number,)), Load(search.best))
    folds = For(
        number, Const(0), cutter.count, block(If(wins, block(*won))), is_remainder=True, loc=loc
    )
    if search.best.type != BOOL:
        return block(*out, *cutter.out, tasks, folds)
    later = context.names.fresh("later")
    stop = select(eq(later, 0), min_(cutter.count, 1), cutter.count)
    tasks = replace(tasks, start=later, stop=stop)
    is_open = and_(lt(later, stop), not_(search.is_final(Load(search.best))))
    turn = If(is_open, block(tasks, replace(folds, start=later, stop=stop)), loc=loc)
    return block(*out, *cutter.out, For(later, Const(0), Const(2), block(turn), loc=loc))
