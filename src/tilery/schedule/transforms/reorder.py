"""Change the order of iterations: permute loops, skew them, or follow any affine schedule.

    for i in range(n):                 for j in range(n):
        for j in range(i + 1):   ->        for i in range(j, n):       Reorder((j, i))
            f(i, j)                            f(i, j)

    for i in range(n):                 for c in range(2 * n - 1):
        for j in range(n):       ->        for i in range(...):        Skew(i + j, 2)
            f(i, j)                            f(i, c - i)

isl works out the new bounds, except where the loops are rectangular and only permuted.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import block
from tilery.ir.expressions import Expr
from tilery.ir.statements import Block, For, Stmt
from tilery.polyhedral.generate import Piece, generate
from tilery.polyhedral.scop import Statement
from tilery.remarks import Topic
from tilery.schedule.applier import apply, apply_separately, transform
from tilery.schedule.directives import Reorder, Reschedule, Schedule, Skew
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import is_rectangular
from tilery.schedule.patterns.whole_sums import pieces_with_whole_sums


@transform.register
def reorder(directive: Reorder, nest: Nest, rest: Schedule) -> Stmt:
    order = [nest.perfect_loop(counter) for counter in directive.counters]
    nest.remark(Topic.INTERCHANGE, f"loops run in the order {', '.join(x.name for x in order)}")
    if not is_rectangular(order):
        return apply_separately(rest, _in_time(nest, len(order), directive.counters), nest.context)
    code: Stmt = nest.perfect_loops[len(order) - 1].node.body
    for loop in reversed(order):
        code = replace(loop.node, body=code if isinstance(code, Block) else block(code))
    assert isinstance(code, For)
    return apply(rest, Nest(code, nest.context))


@transform.register
def skew(directive: Skew, nest: Nest, rest: Schedule) -> Stmt:
    counters = (loop.var for loop in nest.perfect_loops[: directive.loops])
    code = _in_time(nest, directive.loops, (directive.value, *counters))
    return apply_separately(rest, code, nest.context)


@transform.register
def reschedule(directive: Reschedule, nest: Nest, rest: Schedule) -> Stmt:
    """Follow the times. The statements must be isolated, and have no private buffers."""
    pieces = pieces_with_whole_sums(nest.scop, directive.times)
    code = generate(nest.dependences, pieces, nest.context.names, directive.names)
    return apply_separately(rest, code, nest.context)


def _in_time(nest: Nest, depth: int, time: tuple[Expr, ...]) -> list[Stmt]:
    """Return new outer loops, around a statement that stands for all that lies within them."""
    loops = tuple(nest.perfect_loops[:depth])
    whole = Statement(0, loops[-1].node.body.body, loops, ())
    return generate(nest.dependences, [Piece(whole, time)], nest.context.names)
