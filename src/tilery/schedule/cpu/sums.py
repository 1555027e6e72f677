"""Proposes lanes and threads for pairwise sums, whose loops no schedule may cut or move."""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.analysis.pairwise import LANES, as_pairwise_sum, is_pairwise
from tilery.analysis.strides import mentions
from tilery.ir.build import lt
from tilery.ir.expressions import Const
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import vector_shape
from tilery.schedule.cpu.lanes import in_lanes
from tilery.schedule.directives import (
    AddInOrder,
    AddPairwise,
    AsWritten,
    Cut,
    Defer,
    LeaveRemark,
    Parallel,
    Reorder,
    Row,
    Schedule,
    Sequential,
    Specialise,
    StageRow,
    StripMine,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import Contraction
from tilery.schedule.patterns.locality import is_rectangular
from tilery.targets.policy import CpuPolicy


def add_pairwise(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose lanes and threads within a sum, if the nest is one. It need not have a model."""
    if not is_pairwise(nest.loop):
        return None
    found, touched = as_pairwise_sum(nest.loop), effects(nest.loop)
    if not found or nest.context.options.debug or len(touched.outer(touched.writes)) > 1:
        return (AsWritten(),)
    shape = vector_shape(found.loops[-1], nest.context.options.cpu, policy)
    return (AddPairwise(shape.lanes, shape.copies),)


def pairwise_contraction(nest: Nest, contraction: Contraction, tiles: Schedule) -> Schedule | None:
    """Propose lanes over the columns, for a contraction whose sums are pairwise.

    Each result has eight running sums, which leave no registers for a tile. But a short sum has
    only one, and gets the `tiles`.
    """
    stmt, options = contraction.statement, nest.context.options
    *outer, depth = stmt.loops
    if options.debug or contraction.depth != (depth,) or nest.perfect_loops != list(stmt.loops):
        return None
    if depth.node.in_order_if or not all(is_rectangular([loop, depth]) for loop in outer):
        return None
    order = (*contraction.batch, contraction.columns, contraction.rows)
    return (
        Specialise(lt(box_of([depth.node])[depth.var].length, LANES), (AddInOrder(), *tiles)),
        Reorder(tuple(loop.var for loop in order)),
        Defer(_in_strips_of_columns),
    )


def _in_strips_of_columns(nest: Nest, policy: CpuPolicy) -> Schedule:
    """Propose threads and strips, for loops over batches, columns, rows and terms in this order."""
    if len(nest.perfect_loops) < 3 or nest.parallel_band != nest.perfect_loops[:-1]:
        return (AsWritten(),)
    *batch, columns, _, _ = nest.perfect_loops
    width = vector_shape(columns.node, nest.context.options.cpu, policy).width
    cuts = (*(Cut(loop.var) for loop in batch), Cut(columns.var, width))
    return (
        Parallel(cuts, policy.tasks_per_thread),
        *[Sequential()] * len(batch),
        StripMine(Const(width)),
        Defer(_in_lanes_with_columns_packed),
    )


def _in_lanes_with_columns_packed(nest: Nest, policy: CpuPolicy) -> Schedule:
    """Propose lanes for the outer loop, with a transposed copy of the rows that they read."""
    counter, stmt, rows = nest.loop.var, nest.deepest[0], []
    for access in stmt.accesses:
        buffer, subscripts = access.buffer, access.subscripts
        along = [n for n, index in enumerate(subscripts) if mentions(stmt.counters[-1], index)]
        if len(along) == 1 and nest.layout.jumps(buffer, subscripts, counter):
            others = subscripts[: along[0]] + subscripts[along[0] + 1 :]
            if all(nest.context.around.is_static(index, [counter]) for index in others):
                rows.append(Row(buffer, along[0], others))
    names = ", ".join(dict.fromkeys(f"'{row.buffer.name}'" for row in rows))
    report = LeaveRemark(Topic.PACKING, f"rows of {names} are transposed for the lanes")
    return *[report] * bool(rows), *map(StageRow, dict.fromkeys(rows)), Defer(in_lanes)
