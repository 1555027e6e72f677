"""Compute temporaries a band of rows at a time, just ahead of the nests that consume them.

    allocate t[n, m]                     parallel for band in bands:
    for i in range(n): t[i] = f(i)           allocate t[len(band) + 1, m]
    for i in range(n - 1):          ->       for i in band and one more: t[i - band.start] = f(i)
        y[i] = t[i] + t[i + 1]               for i in band: y[i] = ...

A temporary then shrinks to one band, which stays in the cache. The few rows that two bands both
need are computed twice, so that bands are independent.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.integers.boxes import Span, hull, tidy
from tilery.analysis.work import work
from tilery.ir.build import add, block, sub
from tilery.ir.expressions import Buffer, Load
from tilery.ir.statements import Allocate, Block, For, Free, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately
from tilery.schedule.directives import FoldStorage
from tilery.schedule.nest import NestContext
from tilery.schedule.tasks import Task, TaskAxis, in_tasks


def fold_storage(
    directive: FoldStorage, body: Sequence[Stmt], context: NestContext
) -> dict[int, Stmt]:
    """Return the final code of those statements of a part that change, by their positions."""
    nests = [x for n in directive.positions if isinstance(x := body[n], For)]
    stages = list(zip(nests, directive.halos, strict=True))
    windows = {window.buffer: window for window in directive.windows}
    allocations = {x.buffer: x for x in body if isinstance(x, Allocate) and x.buffer in windows}

    def band(task: Task) -> Stmt:
        (rows,) = task.spans
        smaller: dict[Buffer, Allocate] = {}
        for buffer, axis, halo in directive.windows:
            shape = list(allocations[buffer].shape)
            shape[axis] = rows.shifted(*halo).length
            own = Buffer(buffer.name, buffer.type, buffer.rank)
            smaller[buffer] = replace(
                allocations[buffer], buffer=own, shape=tuple(shape), dtype=None
            )

        def relocate(node: Node) -> Node:
            if not isinstance(node, Load | Store) or node.buffer not in smaller:
                return node
            indices, (_, axis, halo) = list(node.indices), windows[node.buffer]
            indices[axis] = tidy(sub(indices[axis], add(rows.start, halo.start)))
            return replace(node, buffer=smaller[node.buffer].buffer, indices=tuple(indices))

        parts = (rewrite(rows.shifted(*halo).clip(loop), relocate) for loop, halo in stages)
        return apply_separately((), [*smaller.values(), *parts], task.context.on_one_thread())

    # Every row of every stage lies in some band, so that no failure is lost.
    whole = hull(Span(x.start, x.stop).shifted(-halo.start, -halo.start) for x, halo in stages)
    names = ", ".join(dict.fromkeys(f"'{buffer.name}'" for buffer in allocations))
    context.remark(Topic.STORAGE_FOLDING, nests[0].loc, f"only a band of rows of {names} is kept")
    out: list[Stmt] = []
    bands = [TaskAxis(whole, cap=context.let(out, "height", directive.rows))]
    code = in_tasks(context, bands, work(*nests), band, nests[0].loc, directive.tasks_per_thread)
    gone = (n for n, x in enumerate(body) if isinstance(x, Allocate | Free) and x.buffer in windows)
    final: dict[int, Stmt] = dict.fromkeys((*gone, *directive.positions), Block())
    return final | {directive.positions[-1]: block(*out, code)}
