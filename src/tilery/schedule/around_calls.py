"""Threads a loop that calls a function, where the effects of the calls allow it.

No other schedule applies to such a loop, since each would have to rewrite the callee's accesses.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tilery.analysis.effects import effects
from tilery.ir.build import block
from tilery.ir.statements import Block, For, Stmt
from tilery.location import Location
from tilery.polyhedral.assume import assume
from tilery.polyhedral.detect import Reason, Rejection, rejection
from tilery.polyhedral.translator import OverBudgetError
from tilery.remarks import Topic
from tilery.schedule.applier import apply
from tilery.schedule.chooser import consult
from tilery.schedule.directives import Strategy
from tilery.schedule.guards import behind_guard
from tilery.schedule.nest import NestContext, nest_of


class _RefusedError(Exception):
    def __init__(self, reason: Reason, loc: Location | None = None) -> None:
        self.rejection = Rejection(reason, loc)


def thread_around_calls(loop: For, context: NestContext) -> Stmt | Rejection:
    """Return the loop on threads, behind its guard, or else why it stays in order."""
    if why := rejection(loop, allows_calls=True):
        return why
    if (strategy := context.scheduler.around_calls) is None:
        return Rejection(Reason.CALL, loop.loc)
    made = len(context.remarks)
    try:
        with context.around.translator.budget():
            assumed = assume([loop], context.around)
            if not effects(assumed.guard).uses.keys().isdisjoint(effects(loop).declares):
                raise _RefusedError(Reason.CALL, loop.loc)
            threaded = partial(_threaded, strategy, loop)
            return behind_guard(assumed, block(loop), context, loop.loc, threaded)
    except OverBudgetError:
        why = Rejection(Reason.OVER_BUDGET, loop.loc)
    except _RefusedError as error:
        why = error.rejection
    del context.remarks[made:]
    return why


def _threaded(strategy: Strategy, loop: For, body: Sequence[Stmt], context: NestContext) -> Block:
    (fast,) = body
    if not (nest := nest_of(fast, context)):
        raise _RefusedError(Reason.CALL, loop.loc)
    if nest.is_serial:
        raise _RefusedError(Reason.DEPENDENT_CALLS)
    context.remark(Topic.SCOP, loop.loc, f"{nest.scop.depth} loops deep", detail=nest.scop)
    return block(apply(consult(strategy, nest), nest))
