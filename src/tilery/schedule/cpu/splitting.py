"""Splits a loop at the one iteration that all others depend on, or that depends on them."""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import add, and_, block, eq, le, lt, max_, min_, or_, select
from tilery.ir.expressions import Const
from tilery.ir.statements import For, If, Stmt
from tilery.ir.visit import substitute
from tilery.remarks import Topic
from tilery.schedule.site import Nest
from tilery.schedule.transforms.small import unless_small

_LEAST_WORK = 3000


def split_at_crossing(nest: Nest) -> Stmt | None:
    """The two sides carry nothing. They share one copy of the code."""
    loop, site = nest.loop, nest.site
    if nest.scop.depth > 1 and not site.threads:
        return None
    if (point := nest.dependences.crossing(nest.scop.root)) is None:
        return None
    nest.remark(
        Topic.SPLITTING, f"the loop over {nest.scop.root.name} is split where it meets itself"
    )
    side = site.names.fresh("side")
    out: list[Stmt] = []
    after = eq(side, 1)
    start = site.let(out, "start", select(after, max_(loop.start, add(point, 1)), loop.start))
    stop = site.let(out, "stop", select(after, loop.stop, min_(loop.stop, point)))
    facts = le(loop.start, start), le(stop, loop.stop), or_(le(stop, point), lt(point, start))
    rest = site.knowing(*facts, bounded=[start, stop])
    reached = and_(le(loop.start, point), lt(point, loop.stop))
    middle = (
        replace(site, threads=False)
        .knowing(reached)
        .optimise(substitute(loop.body, {loop.var.name: point}))
    )
    body = (
        *out,
        If(and_(after, reached), middle),
        rest.optimise(replace(loop, start=start, stop=stop)),
    )
    sides = For(side, Const(0), Const(2), block(*body), loc=loop.loc)
    return unless_small(nest, sides, _LEAST_WORK) if nest.scop.depth > 1 else sides
