"""Proposes wavefronts, and skew and jam, for two loops that both carry dependences."""

from __future__ import annotations

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, greatest, least
from tilery.analysis.strides import mentions
from tilery.ir.build import add, ceildiv, le, lt, max_, min_, mul, select
from tilery.ir.expressions import Const, Expr, ThreadCount
from tilery.ir.visit import flattened
from tilery.polyhedral.scop import Statement
from tilery.schedule.applier import preview
from tilery.schedule.cpu.cost import CostModel
from tilery.schedule.cpu.small_sizes import small_version
from tilery.schedule.directives import (
    Defer,
    Disable,
    Isolate,
    Jam,
    Schedule,
    SplitReduction,
    Wavefront,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.independent_work import split_independent_work
from tilery.schedule.patterns.locality import skewed_spans
from tilery.schedule.patterns.reductions import associative_update, reduces_only
from tilery.targets.policy import CpuPolicy


def run_as_wavefront(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    loops, is_deep = nest.perfect_loops, nest.scop.depth > 2
    if len(loops) < 2 or not nest.is_serial or nest.is_parallel(loops[1]):
        return None
    if len(loops) > 2 and _only_repeats(nest):
        return None  # The loops inside have more to share.
    if is_deep and (nest.context.short_counters or nest.is_parallel(nest.deepest[0].loops[-1])):
        return None  # It is a tile already, or has lanes as it is.
    if (not is_deep and _has_lanes_for_a_total(nest, policy)) or (
        skew := _skew(nest, policy)
    ) is None:
        return None
    jam: Schedule = ()
    if _can_jam(nest, policy):
        jam = (Jam(policy.jammed_rows, skew + policy.jam_lag),)
    if nest.context.may_thread(nest.work):
        threaded_if = nest.context.repays_threads(mul(nest.work, policy.wavefront_gain))
    elif is_deep:
        threaded_if = None
    else:
        return jam
    return (
        *(small_version(nest, policy, policy.min_deep_wavefront_work) if is_deep else ()),
        Wavefront(skew, *_tile_sides(nest, policy, skew, threaded_if), threaded_if),
        *(jam or [Defer(combine_finished_terms)]),
    )


def _can_jam(nest: Nest, policy: CpuPolicy) -> bool:
    body = nest.perfect_loops[1].node.body
    if effects(body).has_loop or cost(body) > policy.max_jammed_cost:
        return False
    # Expensive work that waits for nothing is better off in lanes.
    parts = split_independent_work(flattened(body), nest)
    return parts is None or cost(*parts[0]) < 2 * policy.expensive_cost


def _tile_sides(
    nest: Nest, policy: CpuPolicy, skew: int, threaded: Expr | None
) -> tuple[Expr, Expr]:
    """Return a height and a width that leave a diagonal two tiles for each thread."""
    is_deep = nest.scop.depth > 2
    if fixed := policy.wavefront_tiles:
        return Const(fixed[0]), Const(fixed[2 if is_deep else 1])
    rows, columns = (span.length for span in skewed_spans(nest, skew))
    height, width = (ceildiv(length, mul(ThreadCount(), 2)) for length in (rows, columns))
    least, most = policy.wavefront_sides
    if is_deep or threaded is None:
        narrow, wide = policy.deep_wavefront_widths
        return min_(max_(height, narrow), most), select(lt(width, wide), narrow, wide)
    return (
        select(threaded, select(lt(height, most), least, most), max_(rows, 1)),
        select(threaded, max_(width, least), max_(columns, 1)),
    )


def _has_lanes_for_a_total(nest: Nest, policy: CpuPolicy) -> bool:
    inner = nest.perfect_loops[1]
    return reduces_only(nest, inner) and CostModel(nest, policy).prefers_lanes(inner.node)


def _only_repeats(nest: Nest) -> bool:
    """Return whether the outer loop writes the same elements again, as a time loop does."""
    writes = (access for stmt in nest.deepest for access in stmt.accesses if access.write)
    return not any(mentions(nest.loop.var, *access.subscripts) for access in writes)


def _skew(nest: Nest, policy: CpuPolicy) -> int | None:
    """Return the least `skew` for which no dependence lowers `inner + skew * outer`."""
    outer, inner = nest.perfect_loops[:2]
    carried = nest.dependences.carried_by(outer)
    for skew in range(policy.max_skew + 1):
        skewed = add(inner.var, mul(outer.var, skew))
        lows = (nest.dependences.distances(found, skewed).least for found in carried)
        if all(low is not None and low >= 0 for low in lows):
            return skew
    return None


def combine_finished_terms(tile: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose, for a tile of a wavefront, to combine first the terms that finished tiles give."""
    if tile.scop.depth != 3 or effects(tile.loop).checks:
        return None
    if not (isolated := preview(tile, Isolate())):
        return None
    for stmt in isolated.deepest:
        if split := _finished_terms(isolated, stmt):
            return Isolate(), Disable((run_as_wavefront,)), split
    return None


def _finished_terms(tile: Nest, stmt: Statement) -> SplitReduction | None:
    """Return the range of a reduction that all points share, if it reads nothing of the tile."""
    rows, columns, depth = (loop.node for loop in stmt.loops)
    if len(tile.scop.inside(stmt.loops[2])) > 1 or not (update := associative_update(stmt)):
        return None
    box = box_of([rows, columns])
    start, stop = greatest(depth.start, box), least(depth.stop, box)
    within = le(start, depth.var), lt(depth.var, stop)
    loaded = effects(*stmt.body[:-1], update.term).reads
    writes = [(s, access) for s in tile.scop.statements for access in s.accesses if access.write]
    for read in stmt.accesses:
        if read.write or read.subscripts not in loaded.get(read.buffer, ()):
            continue
        if read.private or not all(read.affine):
            return None
        if any(tile.dependences.may_meet((stmt, read), write, *within) for write in writes):
            return None
    return SplitReduction(stmt.index, start, stop)
