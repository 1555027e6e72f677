"""Run two loops that both carry dependences as tiles along diagonals, which threads can share.

    for i in range(n):                 for wave in range(down + across - 1):
        for j in range(m):       ->        parallel for tile in diagonal(wave):
            f(i, j)                            for i in rows(tile):
                                                   for j in columns(wave - tile) - skew * i:
                                                       f(i, j)

No dependence may lower `j + skew * i`.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import Span, tidy
from tilery.ir.build import add, and_, block, ceildiv, le, lt, max_, min_, mul, sub
from tilery.ir.expressions import Const
from tilery.ir.statements import For, LoopKind, Stmt
from tilery.remarks import Topic
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import Schedule, Wavefront
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import skewed_spans


@transform.register
def wavefront(directive: Wavefront, nest: Nest, rest: Schedule) -> Stmt:
    context, skew = nest.context, directive.skew
    outer, inner = (loop.node for loop in nest.perfect_loops[:2])
    (rows, columns), lean = skewed_spans(nest, skew), mul(outer.var, skew)
    out: list[Stmt] = []
    enough = directive.threaded_if and context.let(out, "enough", directive.threaded_if)
    height, width = (context.let(out, "side", side) for side in (directive.height, directive.width))
    down = context.let(out, "down", ceildiv(rows.length, height))
    across = context.let(out, "across", ceildiv(columns.length, width))

    wave, row = context.names.fresh("wave"), context.names.fresh("tile")
    lets: list[Stmt] = []
    top = context.let(lets, "top", add(rows.start, mul(row, height)))
    bottom = context.let(lets, "bottom", min_(add(top, height), rows.stop))
    left = context.let(lets, "left", add(columns.start, mul(sub(wave, row), width)))
    right = context.let(lets, "right", add(left, width))
    within = context.knowing(
        le(rows.start, top), le(bottom, rows.stop), bounded=[top, bottom, left, right]
    )
    part = Span(tidy(sub(left, lean)), tidy(sub(right, lean))).clip(inner)
    points = replace(outer, start=top, stop=bottom, body=block(part))
    within = replace(within, threads=False, short_counters=frozenset([outer.var, inner.var]))
    tile = apply(rest, Nest(points, within))
    first, stop = max_(sub(add(wave, 1), across), 0), min_(add(wave, 1), down)
    tiles = For(row, first, stop, block(*lets, tile), loc=outer.loc)
    skewing = f", skewed by {skew}" if skew else ""
    nest.remark(Topic.WAVEFRONT, f"tiles run diagonal by diagonal{skewing}")
    if enough:
        several = and_(enough, lt(add(first, 1), stop))
        tiles = replace(tiles, kind=LoopKind.PARALLEL, threaded_if=several)
        nest.remark(Topic.THREADING, "the tiles of a diagonal run on threads")
    waves = For(wave, Const(0), sub(add(down, across), 1), block(tiles), loc=outer.loc)
    return block(*out, waves)
