"""Map a loop whose iterations share nothing but additions to integer tables, as in a histogram.

for i in range(n):                  grid of workgroups that cover n:
    counts[bins[i]] += 1    ->          i = this invocation's iteration
                                        if i < n:
                                            atomic counts[bins[i]] += 1
"""

from __future__ import annotations

from collections import Counter

from tilery.analysis.reductions import as_reduction
from tilery.ir.build import block
from tilery.ir.expressions import Buffer, Load, Op
from tilery.ir.grids import AtomicAdd, Grid
from tilery.ir.statements import Stmt, Store
from tilery.ir.visit import rewrite_statements, walk
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.grid_mapping import (
    GridAxes,
    GridMapping,
    grid_axes,
    loops_parallel_but_for,
)
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.gpu.shader_support import limits_of, obstacle
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuPolicy


@directive
class MapWithAtomics(Directive):
    """Maps loops to a grid, in which every addition to these arrays is atomic."""

    axes: GridAxes
    tables: tuple[Buffer, ...]


def add_atomically(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not (tables := _tables(nest)) or not (loops := loops_parallel_but_for(nest, tables)):
        return None
    if obstacle(nest.loop, limits_of(nest)):
        return None
    return (MapWithAtomics(grid_axes(nest, loops, policy), tables),)


@transform.register
def map_with_atomics(directive: MapWithAtomics, nest: Nest, rest: Schedule) -> Stmt:
    axes, tables = directive.axes, directive.tables

    def rule(stmt: Stmt) -> Stmt:
        if (found := as_reduction(stmt)) and found.store.buffer in tables:
            return AtomicAdd(found.store.buffer, found.store.indices, found.term, loc=stmt.loc)
        return stmt

    mapping = GridMapping(nest, axes)
    body = block(mapping.each_iteration(rewrite_statements(axes.loops(nest)[-1].node.body, rule)))
    adding = f"adding to {array_names(*tables)} atomically"
    nest.remark(Topic.DEVICE, f"an invocation for each {axes.describe(nest)}, {adding}")
    return block(
        *mapping.before, Grid(mapping.groups, axes.workgroup_size, body, loc=nest.loop.loc)
    )


def _tables(nest: Nest) -> tuple[Buffer, ...]:
    """Return the integer arrays from outside whose every access is part of an addition."""
    nodes = list(walk(nest.loop))
    accesses = Counter(node.buffer for node in nodes if isinstance(node, Load | Store))
    updates = (as_reduction(node) for node in nodes if isinstance(node, Store))
    additions = Counter(found.store.buffer for found in updates if found and found.op is Op.ADD)
    return tuple(
        buffer
        for buffer, count in additions.items()
        if accesses[buffer] == 2 * count and buffer in nest.context.around.declarations
        if buffer.type.is_integer and buffer.type.bits >= 32
    )
