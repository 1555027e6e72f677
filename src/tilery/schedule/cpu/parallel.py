"""Loops whose iterations are independent: their order, their tiles, threads and lanes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.integers.boxes import box_of, constant_trips
from tilery.analysis.work import work
from tilery.ir.build import block, le
from tilery.ir.expressions import Const
from tilery.ir.statements import If, Stmt
from tilery.polyhedral.scop import Loop
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import CostModel, lanes_for
from tilery.schedule.site import Nest, Strategy
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import each_optimised
from tilery.schedule.transforms.interchange import (
    can_sink,
    is_short,
    memory_order,
    permuted,
    reschedule,
    streams_across,
    sunk,
)
from tilery.schedule.transforms.staging import in_lanes_with_rows_staged
from tilery.schedule.transforms.tasks import Axis, Task, in_tasks, may_thread, restricted

_TILE_SIDE = 128
_STRIP_BYTES = 16384  # of a row, where a loop runs innermost in strips


def order_band(nest: Nest) -> Stmt | None:
    """Put the loop that walks along memory innermost."""
    order = memory_order(nest)
    return each_optimised(permuted(nest, order), nest.site.without(order_band)) if order else None


def tile_band(nest: Nest) -> Stmt | None:
    """Tile a nest that walks along one array and across another, as a transposition does."""
    band = nest.parallel_band
    if len(band) < 2 or len(band) < nest.scop.depth or is_short(band[-1]):
        return None
    layout, inner = nest.layout, band[-1]
    crossing = [
        loop
        for loop in band[:-1]
        for stmt in nest.deepest
        for access in stmt.accesses
        if layout.jumps(access.buffer, access.subscripts, inner.var)
        if layout.step(access.buffer, access.subscripts, loop.var) in (1, -1)
    ]
    if not crossing:
        return None
    side = nest.site.size(_TILE_SIDE, 3)
    nest.remark(Topic.TILING, f"tiles of {side} by {side} keep both directions in the cache")
    box = box_of(loop.node for loop in band)
    axes = [
        Axis(box[loop.var], grain=side, cap=Const(side))
        if loop in (crossing[0], inner)
        else Axis(box[loop.var], cap=Const(1))
        for loop in band
    ]
    stores = (access for stmt in nest.deepest for access in stmt.accesses if access.write)
    if any(layout.jumps(store.buffer, store.subscripts, inner.var) for store in stores):
        return _in_tasks(nest, band, axes, tile_band)
    order = [*(loop for loop in band if loop is not crossing[0]), crossing[0]]

    def tile(task: Task) -> Stmt:
        """Lanes gather from a few rows and store whole vectors, unless the stores' are short."""
        site = replace(task.site, threads=False).without(order_band, tile_band)
        part = restricted([loop.node for loop in band], task.spans)
        own = Nest(part, replace(site, remarks=[]))
        gathering = permuted(own, [own.perfect_loops[band.index(loop)] for loop in order])
        is_long = le(lanes_for(inner.node, site.options.cpu).lanes, box[inner.var].length)
        code = each_optimised(gathering, site.without(sink_parallel_loop))
        return If(is_long, block(code), site.optimise(part))

    return in_tasks(nest.site, axes, work(nest.loop), tile, nest.loop.loc)


def sink_parallel_loop(nest: Nest) -> Stmt | None:
    """Run a strip of the outer loop inside the loops that cross an array's rows."""
    if not nest.parallel_band or not streams_across(nest):
        return None
    if (free := detach(nest)) is None or not can_sink(free):
        return None

    def strip(task: Task) -> Stmt:
        site = replace(task.site, threads=False).without(sink_parallel_loop, reschedule)
        return each_optimised(sunk(Nest(restricted([free.loop], task.spans), site)), site)

    size = max(access.element_size for stmt in free.deepest for access in stmt.accesses)
    grain = nest.site.size(256 // size, 2)
    cap = Const(nest.site.size(_STRIP_BYTES // size, 6))
    axis = Axis(box_of([nest.loop])[nest.loop.var], grain, cap)
    return in_tasks(nest.site, [axis], work(nest.loop), strip, nest.loop.loc, per_thread=2)


def share_among_threads(nest: Nest) -> Stmt | None:
    if not (band := nest.parallel_band) or not may_thread(nest.site, work(nest.loop)):
        return None
    model, cpu = CostModel(nest), nest.site.options.cpu
    # The second loop is cut only when the first is too short to go round.
    loops = [band[0], *(loop for loop in band[1:2] if constant_trips(loop.node) is None)]
    if (
        len(loops) == 1
        and is_short(band[0])
        and any(nest.is_parallel(loop) and not is_short(loop) for loop in nest.deepest[0].loops)
    ):
        return None  # an inner loop has more to share
    box = box_of(loop.node for loop in loops)
    axes = []
    for loop in loops:
        vector = model.prefers_lanes(loop.node)
        axes.append(Axis(box[loop.var], lanes_for(loop.node, cpu).width if vector else 1))
        if vector:
            break
    return _in_tasks(nest, loops[: len(axes)], axes)


def vectorise_parallel_loop(nest: Nest) -> Stmt | None:
    if nest.parallel_band and CostModel(nest).prefers_lanes(nest.loop):
        return in_lanes_with_rows_staged(nest)
    return None


def _in_tasks(nest: Nest, loops: Sequence[Loop], axes: Sequence[Axis], *spent: Strategy) -> Stmt:
    def body_of(task: Task) -> Stmt:
        part = restricted([loop.node for loop in loops], task.spans)
        return replace(task.site, threads=False).without(order_band, *spent).optimise(part)

    return in_tasks(nest.site, axes, work(nest.loop), body_of, nest.loop.loc)
