"""Loops that only their additions to integer tables hold back, as in a histogram."""

from __future__ import annotations

from collections import Counter

from tilery.analysis.reductions import as_reduction
from tilery.ir.build import block
from tilery.ir.expressions import Buffer, Load, Op
from tilery.ir.grids import AtomicAdd, Grid
from tilery.ir.statements import Stmt, Store
from tilery.ir.visit import rewrite_statements, walk
from tilery.remarks import Topic
from tilery.schedule.gpu.cover import GROUP_SIZE
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.spread import cover_of, mapping
from tilery.schedule.gpu.words import named
from tilery.schedule.nest import Nest


def add_atomically(nest: Nest) -> Stmt | None:
    tables = _tables(nest)
    loops = []
    for loop in nest.perfect_loops:
        if any(found.buffer not in tables for found in nest.dependences.carried_by(loop)):
            break
        loops.append(loop)
    if not tables or not loops or obstacle(nest.loop):
        return None

    def rule(stmt: Stmt) -> Stmt:
        if (found := as_reduction(stmt)) and found.store.buffer in tables:
            return AtomicAdd(found.store.buffer, found.store.indices, found.term, loc=stmt.loc)
        return stmt

    cover = cover_of(nest, loops)
    body = cover.each_point(rewrite_statements(loops[-1].node.body, rule))
    message = (
        f"an invocation for each {mapping(nest, loops)}, adding to {named(*tables)} atomically"
    )
    nest.remark(Topic.DEVICE, message)
    return block(*cover.before, Grid(cover.groups, GROUP_SIZE, block(body), loc=nest.loop.loc))


def _tables(nest: Nest) -> list[Buffer]:
    """The arrays from outside whose every access is part of an addition."""
    nodes = list(walk(nest.loop))
    accesses = Counter(node.buffer for node in nodes if isinstance(node, Load | Store))
    updates = (as_reduction(node) for node in nodes if isinstance(node, Store))
    additions = Counter(found.store.buffer for found in updates if found and found.op is Op.ADD)
    return [
        buffer
        for buffer, count in additions.items()
        if accesses[buffer] == 2 * count and buffer in nest.context.around.declarations
        if buffer.type.is_integer and buffer.type.bits >= 32
    ]
