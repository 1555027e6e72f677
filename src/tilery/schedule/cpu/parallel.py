"""Proposes tiles, threads and lanes for loops whose iterations are independent."""

from __future__ import annotations

from tilery.analysis.integers.boxes import box_of, constant_trips
from tilery.ir.build import lt
from tilery.ir.expressions import Const
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import CostModel, vector_shape
from tilery.schedule.cpu.interchange import order_for_memory, sink_parallel_loop
from tilery.schedule.cpu.lanes import in_lanes
from tilery.schedule.directives import (
    Cut,
    Defer,
    Disable,
    LeaveRemark,
    Parallel,
    Reorder,
    Schedule,
    Specialise,
    StageRow,
    StripMine,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import is_short
from tilery.schedule.patterns.rows import reread_rows
from tilery.targets.policy import CpuPolicy


def tile_transposition(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose tiles for a nest that walks along one array and across another."""
    band, layout = nest.perfect_loops, nest.layout
    if len(band) < max(nest.scop.depth, 2) or is_short(nest, inner := band[-1]):
        return None
    accesses = [access for stmt in nest.deepest for access in stmt.accesses]
    across = [x for x in accesses if layout.jumps(x.buffer, x.subscripts, inner.var)]
    along = (
        loop
        for loop in band[:-1]
        if any(layout.step(x.buffer, x.subscripts, loop.var) in (1, -1) for x in across)
    )
    if not (other := next(along, None)) or nest.parallel_band != band:
        return None
    side = policy.transposed_side
    # A task takes many tiles along the other loops, since one tile may have only a few elements.
    cuts = (
        Cut(loop.var, side, Const(side)) if loop in (other, inner) else Cut(loop.var)
        for loop in band
    )
    tiles = (
        LeaveRemark(Topic.TILING, f"tiles of {side} by {side} keep both directions in the cache"),
        Parallel(tuple(cuts), policy.tasks_per_thread),
        Disable((order_for_memory, tile_transposition)),
    )
    if any(access.write for access in across):
        return tiles
    # Lanes gather from a few rows and store whole vectors, unless the stores' rows are short.
    length = box_of(loop.node for loop in band)[inner.var].length
    is_narrow = lt(length, vector_shape(inner.node, nest.context.options.cpu, policy).lanes)
    order = Reorder((*(loop.var for loop in band if loop is not other), other.var))
    return *tiles, Specialise(is_narrow, ()), Disable((sink_parallel_loop,)), order


def share_among_threads(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    if not nest.context.threads or nest.is_serial or not nest.context.may_thread(nest.work):
        return None
    band, model = nest.parallel_band, CostModel(nest, policy)
    # The second loop is cut only when the first is too short to go round.
    loops = [band[0], *(loop for loop in band[1:2] if constant_trips(loop.node) is None)]
    if len(loops) == 1 and is_short(nest, band[0]):
        inner = nest.deepest[0].loops
        if any(nest.is_parallel(loop) and not is_short(nest, loop) for loop in inner):
            return None  # An inner loop has more to share.
    cuts = []
    for loop in loops:
        if model.prefers_lanes(loop.node):
            cuts.append(
                Cut(loop.var, vector_shape(loop.node, nest.context.options.cpu, policy).width)
            )
            break
        cuts.append(Cut(loop.var))
    tasks = Parallel(tuple(cuts), policy.tasks_per_thread, policy.max_duplicated_nodes)
    if len(cuts) == 1 and cuts[0].grain > 1:
        return tasks, Defer(_in_lanes_with_rows_staged)
    return tasks, Disable((order_for_memory,))


def share_calls_among_threads(nest: Nest, policy: CpuPolicy) -> Schedule:
    return (Parallel((Cut(nest.loop.var),), policy.tasks_per_thread, policy.max_duplicated_nodes),)


def vectorise_parallel_loop(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    if nest.is_serial or not CostModel(nest, policy).prefers_lanes(nest.loop):
        return None
    return _in_lanes_with_rows_staged(nest, policy)


def _in_lanes_with_rows_staged(nest: Nest, policy: CpuPolicy) -> Schedule:
    if nest.context.options.debug or not (rows := reread_rows(nest)):
        return in_lanes(nest, policy)
    names = ", ".join(f"'{row.buffer.name}'" for row in rows)
    return (
        LeaveRemark(Topic.PACKING, f"rows of {names} are transposed for the lanes"),
        StripMine(Const(vector_shape(nest.loop, nest.context.options.cpu, policy).width)),
        *map(StageRow, rows),
        Defer(in_lanes),
    )
