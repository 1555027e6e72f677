"""Marks a loop to run in vector lanes."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.strides import mentions
from tilery.ir.expressions import Load
from tilery.ir.statements import Block, For, LoopKind, Stmt, Store, While
from tilery.ir.visit import statements, walk
from tilery.passes.vector.vectorise import obstacle
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import lanes_for
from tilery.schedule.site import Nest
from tilery.schedule.transforms.blend import blend_stores
from tilery.schedule.transforms.registers import hold_in_cells, hold_within

_MAX_STREAMS = 8  # rows at once, which the prefetcher follows and a set of the cache holds


def in_lanes(nest: Nest) -> Stmt:
    """The loop must carry nothing but reductions into cells."""
    if nest.site.options.debug:
        return nest.loop
    held = hold_in_cells(blend_stores(nest), reordered=True)
    loop = held.nest.loop
    body = hold_within(loop.body, held.nest.site.inside(loop))
    assert isinstance(body, Block)
    loop = replace(loop, body=body)
    if reason := obstacle(loop):
        nest.remark(Topic.VECTORISATION, reason, done=False)
        return held.around(loop)
    shape = lanes_for(loop, nest.site.options.cpu)
    if _walks_along_rows(loop, held.nest):
        shape = replace(shape, copies=max(min(shape.copies, _MAX_STREAMS // shape.lanes), 1))
    outer = any(isinstance(stmt, For | While) for stmt in statements(body))
    what = "an outer loop runs" if outer else "runs"
    nest.remark(Topic.VECTORISATION, f"{what} {shape.width} iterations at once", detail=shape)
    return held.around(replace(loop, kind=LoopKind.VECTOR, lanes=shape.lanes, copies=shape.copies))


def _walks_along_rows(loop: For, nest: Nest) -> bool:
    """Whether each lane moves through a row of its own in an inner loop."""
    return any(
        isinstance(node, Load | Store)
        and mentions(inner.var, *node.indices)
        and nest.layout.jumps(node.buffer, node.indices, loop.var)
        for inner in statements(loop.body)
        if isinstance(inner, For)
        for node in walk(inner.body)
    )
