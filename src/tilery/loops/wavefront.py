"""Two loops that both carry dependences run as tiles along diagonals, which threads can share."""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import add, and_, block, ceildiv, le, lt, max_, min_, mul, select, sub
from tilery.ir.expressions import Const, Expr, ThreadCount
from tilery.ir.statements import For, LoopKind, Stmt
from tilery.loops.bulk import with_bulk_first
from tilery.loops.jam import can_jam, jammed
from tilery.loops.layout import mentions
from tilery.loops.ranges import Span, box_of, greatest, least, tidy
from tilery.loops.site import Nest, Site
from tilery.loops.tasks import is_enough, may_thread
from tilery.loops.work import work
from tilery.remarks import Topic

_MAX_SKEW = 3
_TILE_ROWS = 48
_DEEP_TILE = 48, 32  # rows and columns, where each point has a loop of its own
_MIN_TILE_COLUMNS = 256


def run_as_wavefront(nest: Nest) -> Stmt | None:
    if len(nest.perfect_loops) < 2 or nest.is_parallel(nest.perfect_loops[1]):
        return None
    if len(nest.perfect_loops) > 2 and _only_repeats(nest):
        return None  # the loops inside have more to share
    if nest.scop.depth > 2 and nest.is_parallel(nest.deepest[0].loops[-1]):
        return None  # it has lanes as it is
    if (skew := _skew(nest)) is None:
        return None
    outer, inner = (loop.node for loop in nest.perfect_loops[:2])
    site, amount = nest.site.without(run_as_wavefront), work(outer)

    def points(outer: For, inner: For, site: Site) -> Stmt:
        if can_jam(inner):
            return jammed(outer, inner, skew, site)
        tile = replace(outer, body=block(inner))
        return with_bulk_first(Nest(tile, site)) or site.optimise(tile)

    threaded = may_thread(site, amount)
    if not threaded and nest.scop.depth == 2:
        return points(outer, inner, site) if can_jam(inner) else None

    box = box_of([outer, inner])
    rows, lean = box[outer.var], mul(outer.var, skew)
    skewed = tidy(add(inner.var, lean))
    columns = Span(least(skewed, box), tidy(add(greatest(skewed, box), 1)))
    out: list[Stmt] = []
    enough = site.let(out, "enough", is_enough(site, mul(amount, 0.25)))
    height: Expr = Const(site.size(_DEEP_TILE[0], 4))
    width: Expr = Const(site.size(_DEEP_TILE[1], 5))
    if nest.scop.depth == 2:
        even = ceildiv(box[inner.var].length, mul(ThreadCount(), 2))
        height = select(enough, site.size(_TILE_ROWS, 7), max_(rows.length, 1))
        width = select(enough, max_(even, site.size(_MIN_TILE_COLUMNS, 9)), max_(columns.length, 1))
    height, width = site.let(out, "height", height), site.let(out, "width", width)
    down = site.let(out, "down", ceildiv(rows.length, height))
    across = site.let(out, "across", ceildiv(columns.length, width))

    wave, row = site.names.fresh("wave"), site.names.fresh("tile")
    lets: list[Stmt] = []
    top = site.let(lets, "top", add(rows.start, mul(row, height)))
    bottom = site.let(lets, "bottom", min_(add(top, height), rows.stop))
    left = site.let(lets, "left", add(columns.start, mul(sub(wave, row), width)))
    right = site.let(lets, "right", add(left, width))
    within = site.knowing(
        le(rows.start, top), le(bottom, rows.stop), bounded=[top, bottom, left, right]
    )
    part = Span(tidy(sub(left, lean)), tidy(sub(right, lean))).clip(inner)
    tile = points(replace(outer, start=top, stop=bottom), part, replace(within, threads=False))
    first, stop = max_(sub(add(wave, 1), across), 0), min_(add(wave, 1), down)
    tiles = For(row, first, stop, block(*lets, tile), loc=outer.loc)
    skewing = f", skewed by {skew}" if skew else ""
    nest.remark(Topic.WAVEFRONT, f"tiles run diagonal by diagonal{skewing}")
    if threaded:
        several = and_(enough, lt(add(first, 1), stop))
        tiles = replace(tiles, kind=LoopKind.PARALLEL, threaded_if=several)
        nest.remark(Topic.THREADING, "the tiles of a diagonal run on threads")
    return block(*out, For(wave, Const(0), sub(add(down, across), 1), block(tiles), loc=outer.loc))


def _only_repeats(nest: Nest) -> bool:
    """Whether the outer loop writes the same elements again and again, as a time loop does."""
    writes = (access for stmt in nest.deepest for access in stmt.accesses if access.write)
    return not any(mentions(nest.loop.var, *access.subscripts) for access in writes)


def _skew(nest: Nest) -> int | None:
    """The least multiple of the outer counter that, added to the inner, no dependence lowers."""
    outer, inner = nest.perfect_loops[:2]
    carried = nest.dependences.carried_by(outer)
    for skew in range(_MAX_SKEW + 1):
        skewed = add(inner.var, mul(outer.var, skew))
        lows = (nest.dependences.distances(found, skewed).least for found in carried)
        if all(low is not None and low >= 0 for low in lows):
            return skew
    return None
