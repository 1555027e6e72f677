"""Prepare the arrays that each step of a time loop allocates, so that steps can overlap.

    for t in range(steps):             allocate new[n]                     HoistAllocations
        new = zeros(n)          ->     for t in range(steps):
        ...                                for i in range(n): new[i] = 0   FillZeros
                                           ...

The zeroing then is a stage like any other, and one buffer serves every step.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import block, const
from tilery.ir.expressions import Const
from tilery.ir.statements import Allocate, For, Stmt, Store
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import FillZeros, HoistAllocations
from tilery.schedule.nest import Nest, Rewritten


@rewrite_nest.register
def fill_zeros(directive: FillZeros, nest: Nest) -> Rewritten:
    body: list[Stmt] = []
    for stmt in nest.loop.body.body:
        if not (isinstance(stmt, Allocate) and stmt.zeroed and stmt.shape):
            body.append(stmt)
            continue
        counters = tuple(nest.context.names.fresh("i") for _ in stmt.shape)
        fill: Stmt = Store(stmt.buffer, counters, const(0, stmt.buffer.type), loc=stmt.loc)
        for axis in reversed(stmt.order or range(len(counters))):
            fill = For(counters[axis], Const(0), stmt.shape[axis], block(fill), loc=stmt.loc)
        body += replace(stmt, zeroed=False), fill
    unchanged = len(body) == len(nest.loop.body.body)
    return Rewritten(
        nest if unchanged else Nest(replace(nest.loop, body=block(*body)), nest.context)
    )


@rewrite_nest.register
def hoist_allocations(directive: HoistAllocations, nest: Nest) -> Rewritten:
    """Hoist them. The nest must be isolated, so that their shapes are fixed and none is zeroed."""
    shared = [stmt for stmt in nest.loop.body.body if isinstance(stmt, Allocate)]
    if not shared:
        return Rewritten(nest)
    body = block(*(stmt for stmt in nest.loop.body.body if not isinstance(stmt, Allocate)))
    return Rewritten(Nest(replace(nest.loop, body=body), nest.context.after(shared)), shared)
