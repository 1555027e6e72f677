"""Loops that carry a dependence and stay where they are. Reductions still get lanes and threads."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import identity
from tilery.analysis.work import work
from tilery.ir.build import block, lt
from tilery.ir.expressions import Binary, Buffer, Const, Load
from tilery.ir.statements import Allocate, For, Stmt, Store
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import CostModel, lanes_for
from tilery.schedule.site import Nest
from tilery.schedule.transforms.detach import renamed
from tilery.schedule.transforms.lanes import in_lanes
from tilery.schedule.transforms.registers import hold_in_cells
from tilery.schedule.transforms.tasks import (
    Axis,
    Cutter,
    Task,
    is_enough,
    may_thread,
    restricted,
    task_count,
)

_MAX_PARTIAL_RESULTS = 256


def keep_in_place(nest: Nest) -> Stmt:
    held = hold_in_cells(nest)
    nest, loop = held.nest, held.nest.loop
    carried = nest.dependences.carried_by(nest.scop.root)
    sums = accumulators(loop.body)
    blame = next((found for found in carried if found.buffer not in sums), None)
    if carried and blame is None:
        if may_thread(nest.site, work(loop)):
            return held.around(_reduce_on_threads(nest, sums))
        if CostModel(nest).prefers_lanes(loop):
            return held.around(in_lanes(nest))
    elif blame and nest.site.threads:
        lines = " and ".join(
            dict.fromkeys(f"line {s.loc.line}" for s in (blame.source, blame.target) if s.loc)
        )
        message = f"its iterations depend on each other through '{blame.buffer.name}' ({lines})"
        nest.remark(Topic.THREADING, message, done=False, detail=blame.buffer)
    return held.around(replace(loop, body=nest.site.inside(loop).optimise(*loop.body.body)))


def _reduce_on_threads(nest: Nest, sums: dict[Buffer, Binary]) -> Stmt:
    """The pieces depend on the sizes alone, so every thread count gives the same result."""
    site, loop = nest.site, nest.loop
    partials = {cell: Buffer(cell.name, cell.type, 1) for cell in sums}

    def piece(task: Task) -> Stmt:
        own = {cell: Buffer(cell.name, cell.type) for cell in sums}
        before: list[Stmt] = []
        for cell, update in sums.items():
            before += Allocate(own[cell]), Store(own[cell], (), identity(update.op, cell.type))
        part = task.site.after(before).optimise(renamed(restricted([loop], task.spans), own))
        after = [Store(partials[cell], (task.number,), Load(own[cell])) for cell in sums]
        return block(*before, part, *after)

    out: list[Stmt] = [Allocate(p, (Const(_MAX_PARTIAL_RESULTS),)) for p in partials.values()]
    amount = site.let(out, "work", work(loop))
    wanted = site.let(out, "wanted", task_count(site, amount, Const(_MAX_PARTIAL_RESULTS)))
    grain = lanes_for(loop, site.options.cpu).width if nest.scop.depth == 1 else 1
    cutter = Cutter(site, [Axis(box_of([loop])[loop.var], grain)])
    cutter.share(lt(1, wanted), wanted)
    tasks = cutter.loop(piece, loop.loc, threaded_if=is_enough(site, amount))
    number = site.names.fresh("piece")
    folds = [
        Store(
            cell, (), replace(update, a=Load(cell), b=Load(partials[cell], (number,))), loc=loop.loc
        )
        for cell, update in sums.items()
    ]
    return block(
        *out, *cutter.out, tasks, For(number, Const(0), cutter.count, block(*folds), loc=loop.loc)
    )
