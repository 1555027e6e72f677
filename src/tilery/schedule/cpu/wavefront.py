"""Two loops that both carry dependences run as tiles along diagonals, which threads can share."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import Span, box_of, greatest, least, tidy
from tilery.analysis.strides import mentions
from tilery.analysis.work import work
from tilery.ir.build import add, and_, block, ceildiv, le, lt, max_, min_, mul, select, sub
from tilery.ir.expressions import Const, Expr, ThreadCount
from tilery.ir.statements import For, LoopKind, Stmt
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import CostModel, reduces_only
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.bulk import with_bulk_first
from tilery.schedule.transforms.jam import can_jam, jammed
from tilery.schedule.transforms.small import unless_small
from tilery.schedule.transforms.tasks import is_enough, may_thread

_MAX_SKEW = 3
_THREADING_GAIN = 0.05  # of the work, since each diagonal waits for the one before
_MAX_ROWS, _MIN_SIDE = 48, 30  # multiples of the rows that are jammed
_MAX_DEEP_COLUMNS, _MIN_DEEP_SIDE = 32, 16  # where each point has a loop of its own
_LEAST_DEEP_WORK = 40_000


def run_as_wavefront(nest: Nest) -> Stmt | None:
    if len(nest.perfect_loops) < 2 or nest.is_parallel(nest.perfect_loops[1]):
        return None
    if len(nest.perfect_loops) > 2 and _only_repeats(nest):
        return None  # the loops inside have more to share
    if nest.scop.depth > 2 and (nest.site.tiled or nest.is_parallel(nest.deepest[0].loops[-1])):
        return None  # it is a tile already, or has lanes as it is
    if nest.scop.depth == 2 and _has_lanes_for_a_total(nest):
        return None
    if (skew := _skew(nest)) is None:
        return None
    outer, inner = (loop.node for loop in nest.perfect_loops[:2])
    site, amount = nest.site, work(outer)

    def points(outer: For, inner: For, site: Site) -> Stmt:
        if can_jam(inner, site):
            return jammed(outer, inner, skew, site)
        tile = replace(outer, body=block(inner))
        site = replace(site, tiled=frozenset([outer.var, inner.var]))
        return with_bulk_first(Nest(tile, site.without(run_as_wavefront))) or site.optimise(tile)

    threaded = may_thread(site, amount)
    if not threaded and nest.scop.depth == 2:
        return points(outer, inner, site) if can_jam(inner, site) else None

    box = box_of([outer, inner])
    rows, lean = box[outer.var], mul(outer.var, skew)
    skewed = tidy(add(inner.var, lean))
    columns = Span(least(skewed, box), tidy(add(greatest(skewed, box), 1)))
    out: list[Stmt] = []
    enough = site.let(out, "enough", is_enough(site, mul(amount, _THREADING_GAIN)))
    height, width = (
        site.let(out, "side", side) for side in _tile_sides(nest, rows, columns, enough)
    )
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
    waves = For(wave, Const(0), sub(add(down, across), 1), block(tiles), loc=outer.loc)
    code = block(*out, waves)
    return unless_small(nest, code, _LEAST_DEEP_WORK) if nest.scop.depth > 2 else code


def _tile_sides(nest: Nest, rows: Span, columns: Span, threaded: Expr) -> tuple[Expr, Expr]:
    """As large as leaves a diagonal two tiles for each thread."""
    height, width = (ceildiv(span.length, mul(ThreadCount(), 2)) for span in (rows, columns))
    if nest.site.options.tuning.small_tiles:
        return Const(7), Const(9 if nest.scop.depth > 2 else 19)
    if nest.scop.depth > 2:
        return (
            min_(max_(height, _MIN_DEEP_SIDE), _MAX_ROWS),
            select(lt(width, _MAX_DEEP_COLUMNS), _MIN_DEEP_SIDE, _MAX_DEEP_COLUMNS),
        )
    height = select(lt(height, _MAX_ROWS), _MIN_SIDE, _MAX_ROWS)
    return (
        select(threaded, height, max_(rows.length, 1)),
        select(threaded, max_(width, _MIN_SIDE), max_(columns.length, 1)),
    )


def _has_lanes_for_a_total(nest: Nest) -> bool:
    inner = nest.perfect_loops[1]
    return reduces_only(nest, inner) and CostModel(nest).prefers_lanes(inner.node)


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
