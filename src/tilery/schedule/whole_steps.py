"""Let a schedule mix the steps of a time loop, and yet stop between two steps for Ctrl-C.

    for t in range(steps):              for slab in slabs of range(steps):
        step(u)                 ->          hold signals
                                            (the slab's steps, in any order)
                                            take signals

A slab is short enough that nobody waits for it.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.contractions import contraction_sides
from tilery.analysis.strides import mentions
from tilery.ir.build import FALSE, block, cast, div, le, max_, min_, mul
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import HoldSignals, Stmt
from tilery.ir.types import FLOAT64, INDEX
from tilery.polyhedral.scop import Access, Loop, Statement
from tilery.schedule.directives import BlockSteps, Schedule, TimeTile
from tilery.schedule.nest import Duty, Nest
from tilery.schedule.slabs import in_slabs, sharing_threads, trips


def in_whole_steps(schedule: Schedule, nest: Nest, apply: Callable[[Schedule, Nest], Stmt]) -> Stmt:
    """Return the nest under a schedule that changes its order, in slabs if it is a time loop."""
    policy, first = nest.policy, schedule[0]
    with nest.context.duties.waived(Duty.STEPS):
        if isinstance(first, BlockSteps) or not _is_time_loop(nest, isinstance(first, TimeTile)):
            return apply(schedule, nest)
        out: list[Stmt] = []
        budget = mul(cast(sharing_threads(nest), FLOAT64), policy.held_work)
        length = nest.context.let(out, "steps", div(mul(trips(nest), budget), max_(nest.work, 1)))
        longest = mul(length, policy.max_held_budgets)
        grain: Expr = Const(1)
        if isinstance(first, TimeTile):
            grain = max_(cast(min_(longest, cast(first.max_steps, FLOAT64)), INDEX), 1)

        def held(slab: Nest) -> Stmt:
            # A very long step has a slab to itself, and may be left anywhere.
            return block(HoldSignals(le(1, longest)), apply(schedule, slab), HoldSignals(FALSE))

        return block(*out, in_slabs(nest, length, held, grain))


def _is_time_loop(nest: Nest, is_stencil: bool) -> bool:
    """Return whether the outer loop takes steps, each of which sweeps an array of the caller's.

    The steps overwrite the array, or fill one slice of it after another.
    """
    context, counter = nest.context, nest.loop.var
    visible = context.failures.visible_writes(nest.loop, context.around.declarations)
    if not visible or nest.scop.depth < 2 or not nest.is_serial:
        return False
    if is_stencil:
        return True
    if all(_is_product(stmt, nest.scop.root) for stmt in nest.deepest):
        return False
    accesses = (access for stmt in nest.scop.statements for access in stmt.accesses)
    writes = [access for access in accesses if access.write and access.buffer in visible]
    is_triangular = any(mentions(counter, x.node.start, x.node.stop) for x in nest.scop.loops)
    return not is_triangular or any(not mentions(counter, *x.subscripts) for x in writes)


def _is_product(stmt: Statement, outer: Loop) -> bool:
    """Return whether the outer loop only runs along the terms of a contraction."""

    def loops_of(access: Access) -> list[Loop]:
        return [loop for loop in stmt.loops if mentions(loop.var, *access.subscripts)]

    results = [access for access in stmt.accesses if access.write and access.subscripts]
    if not results or outer in (kept := loops_of(results[0])):
        return False
    own = {(access.buffer, access.subscripts) for access in results}
    operands = [x for x in stmt.accesses if (x.buffer, x.subscripts) not in own]
    along = [loops for loops in map(loops_of, operands) if outer in loops]
    is_stencil = any(x.buffer is results[0].buffer and outer not in loops_of(x) for x in operands)
    return len(along) > 1 and not is_stencil and any(contraction_sides(kept, [outer], along))
