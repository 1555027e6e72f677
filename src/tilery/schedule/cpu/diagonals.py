"""Proposes to run `out[i + j] += ...` one element of `out` at a time, as in a full convolution.

Each element then has its own sum, in the same order, which lanes and threads can share out.
"""

from __future__ import annotations

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.strides import slope
from tilery.ir.build import lt
from tilery.remarks import Topic
from tilery.schedule.directives import Disable, LeaveRemark, Reschedule, Schedule, Specialise
from tilery.schedule.nest import Nest
from tilery.targets.policy import CpuPolicy


def sum_along_diagonals(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    scop = nest.scop
    if scop.depth != 2 or len(scop.statements) != 1 or scop.privates:
        return None
    if nest.context.options.debug or not nest.is_serial:
        return None
    (stmt,) = scop.statements
    writes = [access for access in stmt.accesses if access.write]
    if len(writes) != 1 or writes[0].affine != (True,) or not nest.is_parallel(stmt.loops[1]):
        return None
    (diagonal,) = writes[0].subscripts
    if any(slope(diagonal, counter) not in (1, -1) for counter in stmt.counters):
        return None
    carried = nest.dependences.carried_by(scop.root)
    if any(nest.dependences.distances(found, diagonal).reach != 0 for found in carried):
        return None
    is_short = lt(box_of([nest.loop])[nest.loop.var].length, policy.min_diagonal_terms)
    return (
        Disable((sum_along_diagonals,)),
        Specialise(is_short, ()),
        LeaveRemark(
            Topic.INTERCHANGE, f"each element of '{writes[0].buffer.name}' is finished in turn"
        ),
        Reschedule(((diagonal, *stmt.counters),)),
    )
