"""Proposes how a loop runs in vector lanes, once it has been picked for them."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.strides import mentions
from tilery.ir.expressions import Load
from tilery.ir.statements import For, Store
from tilery.ir.visit import statements, walk
from tilery.passes.vector.vectorise.obstacles import obstacle
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.cpu.cost import vector_shape
from tilery.schedule.directives import AsWritten, IfConvert, LeaveRemark, Promote, Schedule
from tilery.schedule.nest import Nest
from tilery.targets.policy import CpuPolicy


def in_lanes(nest: Nest, policy: CpuPolicy) -> Schedule:
    """Return a schedule that ends in `Vectorize`, or else in `AsWritten`.

    The loop must carry nothing but reductions into cells.
    """
    if nest.context.options.debug:
        return (AsWritten(),)
    prepare = IfConvert(), Promote(for_lanes=True)
    ready = preview(nest, *prepare)
    assert ready
    if reason := obstacle(ready.loop):
        return *prepare, LeaveRemark(Topic.VECTORISATION, reason, done=False), AsWritten()
    shape = vector_shape(ready.loop, nest.context.options.cpu, policy)
    if _walks_along_rows(ready):
        shape = replace(shape, copies=max(min(shape.copies, policy.max_streams // shape.lanes), 1))
    return *prepare, shape


def _walks_along_rows(nest: Nest) -> bool:
    """Return whether each lane moves through a row of its own in an inner loop."""
    return any(
        isinstance(node, Load | Store)
        and mentions(inner.var, *node.indices)
        and nest.layout.jumps(node.buffer, node.indices, nest.loop.var)
        for inner in statements(nest.loop.body)
        if isinstance(inner, For)
        for node in walk(inner.body)
    )
