"""Block the steps of a factorisation, so that most of its work becomes a plain contraction.

    for k in range(n):                     for first in range(0, n, 64):
        for i, j in range(k + 1, n):           for k in block, i or j in block: update(i, j, k)
            update(i, j, k)            ->      for k in block, i and j after it: update(i, j, k)

The statements must be isolated, and have no private buffers.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import Span, box_of, greatest, hull, least
from tilery.analysis.strides import mentions
from tilery.ir.build import add, block, ceildiv, mul
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import For, Let, Stmt
from tilery.polyhedral.generate import Piece, generate, source_time
from tilery.polyhedral.scop import Statement
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately, transform
from tilery.schedule.directives import BlockSteps, Schedule
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import jumps


@transform.register
def block_steps(directive: BlockSteps, nest: Nest, rest: Schedule) -> Stmt:
    scop, size, count = nest.scop, directive.size, len(directive.phases)
    nest.remark(Topic.SPLITTING, f"each block of {size} steps is split into {count} nests")
    context = replace(nest.context.knowing(bounded=[directive.first]), in_loop=True)
    body: list[Stmt] = []
    for phase in directive.phases:
        pieces = []
        for subset in phase.subsets:
            # In a small phase the steps go outermost, so that no update waits for the last one.
            step = (directive.hyperplane[subset.statement],) if phase.is_small else ()
            stmt = scop.statements[subset.statement]
            pieces.append(Piece(stmt, (*step, *source_time(scop, stmt)), subset.conditions))
        code = generate(nest.dependences, pieces, context.names)
        if not phase.is_small:
            body.append(apply_separately(rest, code, context))
        elif _updates_rows(nest, directive):
            body.append(apply_separately(rest, code, _for_lanes_only(context)))
        else:
            body.append(block(*code))
    whole = hull(map(_span_of, directive.hyperplane, scop.statements))
    number = context.names.fresh("block")
    let = Let(directive.first, add(whole.start, mul(number, size)))
    return For(number, Const(0), ceildiv(whole.length, size), block(let, *body), loc=nest.loop.loc)


def _updates_rows(nest: Nest, directive: BlockSteps) -> bool:
    """Return whether a step walks along memory. A block's rows are too short to repay gathers."""
    for stmt in nest.deepest:
        step = directive.hyperplane[stmt.index]
        others = [counter for counter in stmt.counters if not mentions(counter, step)]
        if jumps(nest, [stmt], others[-1]):
            return False
    return True


def _for_lanes_only(context: NestContext) -> NestContext:
    scheduler = context.scheduler
    return replace(context, threads=False, scheduler=replace(scheduler, strategies=scheduler.basic))


def _span_of(value: Expr, stmt: Statement) -> Span:
    box = box_of(loop.node for loop in stmt.loops)
    return Span(least(value, box), add(greatest(value, box), 1))
