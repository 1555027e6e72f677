"""Proposes threads for a loop that accumulates integers at places that depend on data.

A histogram is such a loop. Integers give the same result in any order.
"""

from __future__ import annotations

from tilery.analysis.reductions import as_reduction
from tilery.ir.expressions import Buffer, Load, Op
from tilery.ir.statements import Store
from tilery.ir.visit import walk
from tilery.schedule.directives import Disable, Privatise, Schedule
from tilery.schedule.nest import Nest
from tilery.targets.policy import CpuPolicy


def privatise_tables(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    context = nest.context
    if context.options.debug or not context.threads or not (reductions := _reductions(nest)):
        return None
    if not context.may_thread(nest.work):
        return None
    copies = Privatise(reductions, policy.work_per_copied_element, policy.max_copied_elements)
    return Disable((privatise_tables,)), copies


def _reductions(nest: Nest) -> tuple[tuple[Buffer, Op], ...]:
    """Return the buffers that tie iterations together, if copies undo every such tie."""
    tied = {found.buffer: None for found in nest.dependences.carried_by(nest.scop.root)}
    accesses = (access for stmt in nest.scop.statements for access in stmt.accesses)
    if all(all(access.affine) for access in accesses if access.buffer in tied):
        return ()
    nodes, reductions = list(walk(nest.loop)), []
    for buffer in tied:
        stores = [node for node in nodes if isinstance(node, Store) and node.buffer is buffer]
        loads = [node for node in nodes if isinstance(node, Load) and node.buffer is buffer]
        ops = {found.op if found else None for found in map(as_reduction, stores)}
        is_outer = buffer in nest.context.around.declarations
        if buffer.type.is_float or len(ops) != 1 or len(loads) != len(stores) or not is_outer:
            return ()
        if (op := ops.pop()) is None:
            return ()
        reductions.append((buffer, op))
    return tuple(reductions)
