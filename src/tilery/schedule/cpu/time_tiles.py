"""Time tiles: several steps of a stencil pass over a few rows while these are in the cache.

The rows are cut into bands. In a block of steps, each band first runs the trapezoid that needs
nothing from its neighbours; the gaps between the trapezoids follow. All trapezoids can run at
once, and so can all gaps. Each is swept by a front, which later steps follow at a distance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from tilery.analysis.integers.boxes import Span, box_of, hull
from tilery.analysis.strides import mentions
from tilery.analysis.work import work
from tilery.ir.build import (
    add,
    and_,
    block,
    ceildiv,
    const,
    eq,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mul,
    select,
    sub,
)
from tilery.ir.expressions import Buffer, Const, Expr, ThreadCount
from tilery.ir.statements import Allocate, For, If, LoopKind, Stmt, Store
from tilery.ir.visit import rewrite_statements
from tilery.polyhedral.scop import Loop, Statement
from tilery.remarks import Topic
from tilery.schedule.patterns.rows import row_axes, row_bytes
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.tasks import is_enough, may_thread

_MAX_REACH = 16  # rows that one dependence may span
_MIN_STEPS, _MAX_STEPS = 6, 64  # in a block; the least holds where rows outgrow the second cache
_BANDS_PER_THREAD = 2


@dataclass(frozen=True)
class _Stage:
    statements: list[Statement]
    row: Expr
    loop: Loop | None  # over the rows; without one, the stage belongs to a single row


@dataclass(frozen=True)
class _Cone:
    """How far a stage stays back from one edge of its band: `offsets[stage] + slope * step`."""

    offsets: list[int]
    slope: int

    def at(self, stage: int, step: Expr) -> Expr:
        return add(mul(step, self.slope), self.offsets[stage])

    def widest(self, steps: Expr) -> Expr:
        return add(mul(sub(steps, 1), self.slope), max(self.offsets))


def tile_time(nest: Nest) -> Stmt | None:
    if nest.scop.depth < 2:
        return None
    if (free := detach(_with_zeroing_spelled_out(nest), cut=True, repeat_any=True)) is None:
        return None
    # One buffer serves every step; the dependences that this adds are as short as the others.
    shared = [stmt for stmt in free.loop.body.body if isinstance(stmt, Allocate)]
    body = block(*(stmt for stmt in free.loop.body.body if not isinstance(stmt, Allocate)))
    free = Nest(replace(free.loop, body=body), free.site.after(shared)) if shared else free
    axes = row_axes((stmt, stmt.counters[1]) for stmt in free.deepest)
    if (stages := _stages(free, axes)) is None or (cones := _cones(free, stages)) is None:
        return None
    nest.remark(
        Topic.TIME_TILING, f"{len(stages)} stages of several steps follow each other down the rows"
    )
    return block(*shared, _Tiler(free, stages, *cones).code(row_bytes(free.layout, axes)))


def _with_zeroing_spelled_out(nest: Nest) -> Nest:
    """Each step's `np.zeros` becomes a stage like any other."""
    body: list[Stmt] = []
    for stmt in nest.loop.body.body:
        if not (isinstance(stmt, Allocate) and stmt.zeroed and stmt.shape):
            body.append(stmt)
            continue
        counters = tuple(nest.site.names.fresh("i") for _ in stmt.shape)
        fill: Stmt = Store(stmt.buffer, counters, const(0, stmt.buffer.type), loc=stmt.loc)
        for axis in reversed(stmt.order or range(len(counters))):
            fill = For(counters[axis], Const(0), stmt.shape[axis], block(fill), loc=stmt.loc)
        body += replace(stmt, zeroed=False), fill
    unchanged = len(body) == len(nest.loop.body.body)
    return nest if unchanged else Nest(replace(nest.loop, body=block(*body)), nest.site)


def _stages(nest: Nest, axes: dict[Buffer, int]) -> list[_Stage] | None:
    placed = []
    for stmt in nest.scop.statements:
        writes = [access for access in stmt.accesses if access.write]
        if not writes or writes[0].buffer not in axes:
            if len(stmt.loops) < 2:
                return None
            row: Expr = stmt.counters[1]  # it sets what is private to a row, or only checks
        else:
            row = writes[0].subscripts[axes[writes[0].buffer]]
        if nest.site.around.is_static(row):
            placed.append(_Stage([stmt], row, None))
        elif len(stmt.loops) > 1 and mentions(stmt.counters[1], row):
            placed.append(_Stage([stmt], stmt.counters[1], stmt.loops[1]))
        else:
            return None
    return [
        _Stage([stmt for stage in run for stmt in stage.statements], row, loop)
        for (row, loop), run in groupby(placed, lambda stage: (stage.row, stage.loop))
    ]


def _cones(nest: Nest, stages: Sequence[_Stage]) -> tuple[_Cone, _Cone] | None:
    """For the upper edge of a band and for the lower; None unless all dependences are short."""
    stage_of = {stmt: n for n, stage in enumerate(stages) for stmt in stage.statements}
    for private in nest.scop.privates:
        users = {stage_of[s] for s in stage_of if any(a.private is private for a in s.accesses)}
        if len(users) > 1:
            return None
    links: list[tuple[int, int, bool, int, int]] = []
    for found in nest.dependences.all:
        source, target = stage_of[found.source], stage_of[found.target]
        rows = nest.dependences.distances(found, stages[source].row, stages[target].row)
        if rows.least is None or rows.greatest is None or (rows.reach or 0) > _MAX_REACH:
            return None
        later_step = found.carrier is nest.scop.root
        if not later_step and (source > target or (source == target and rows.reach)):
            return None
        links.append((source, target, later_step, rows.greatest, -rows.least))
    upper = _cone(len(stages), [(a, b, later, up) for a, b, later, up, _ in links])
    lower = _cone(len(stages), [(a, b, later, down) for a, b, later, _, down in links])
    return (upper, lower) if upper.slope + lower.slope else None


def _cone(count: int, links: list[tuple[int, int, bool, int]]) -> _Cone:
    """The least in which the target of each link stays back by its distance behind the source."""
    offsets = [0] * count
    for source, target, later_step, distance in sorted(links):
        if not later_step:
            offsets[target] = max(offsets[target], offsets[source] + distance)
    needed = (offsets[a] + distance - offsets[b] for a, b, later, distance in links if later)
    return _Cone(offsets, max([0, *needed]))


class _Tiler:
    def __init__(self, nest: Nest, stages: Sequence[_Stage], upper: _Cone, lower: _Cone) -> None:
        self._nest, self._site, self._stages = nest, nest.site, stages
        self._upper, self._lower = upper, lower
        self._rows = hull(map(self._rows_of, stages))

    def _rows_of(self, stage: _Stage) -> Span:
        if stage.loop is None:
            return Span(stage.row, add(stage.row, 1))
        return box_of([self._nest.loop, stage.loop.node])[stage.loop.var]

    def code(self, row_size: Expr) -> Stmt:
        site, loop, cpu = self._site, self._nest.loop, self._site.options.cpu
        out: list[Stmt] = []
        size = site.let(out, "row_bytes", row_size)
        height = site.let(out, "height", max_(floordiv(site.size(cpu.l1_bytes // 2, 40), size), 1))
        fitting = floordiv(cpu.l2_bytes, mul(size, max(self._lower.slope, 1)))
        steps = min_(max_(fitting, _MIN_STEPS), site.size(_MAX_STEPS, 3))
        rows = site.let(out, "rows", max_(self._rows.length, 1))
        bands: Expr = Const(1)
        threaded = may_thread(site, work(loop))
        if threaded:
            # A band is at least as high as a gap is wide.
            base = max(self._upper.offsets) + max(self._lower.offsets)
            most = max_(
                min_(mul(ThreadCount(), _BANDS_PER_THREAD), floordiv(rows, max(base, 1))), 1
            )
            each_step = work(replace(loop, stop=add(loop.start, 1)))
            enough = is_enough(site, mul(each_step, 4))
            bands = site.let(out, "bands", select(enough, most, 1))
            room = floordiv(sub(floordiv(rows, bands), base), self._upper.slope + self._lower.slope)
            steps = select(lt(1, bands), min_(steps, add(room, 1)), steps)
            self._nest.remark(Topic.THREADING, "bands of rows run on threads")
        steps = site.let(out, "steps", steps)

        number, phase, band = map(site.names.fresh, ("block", "phase", "band"))
        lets: list[Stmt] = []
        first = site.let(lets, "first", add(loop.start, mul(number, steps)))
        times = Span(first, site.let(lets, "stop", min_(add(first, steps), loop.stop)))
        tile = self._tile(times, eq(phase, 1), band, bands, rows, height)
        tiles = For(band, phase, bands, block(tile), loc=loop.loc)
        if threaded:
            tiles = replace(tiles, kind=LoopKind.PARALLEL, threaded_if=lt(1, sub(bands, phase)))
        phases = For(phase, Const(0), Const(2), block(tiles), loc=loop.loc)
        blocks = ceildiv(sub(loop.stop, loop.start), steps)
        return block(*out, For(number, Const(0), blocks, block(*lets, phases), loc=loop.loc))

    def _tile(
        self, times: Span, gap: Expr, band: Expr, bands: Expr, rows: Expr, height: Expr
    ) -> Stmt:
        """A band's trapezoid, or the gap above it."""
        site, loop, upper, lower = self._site, self._nest.loop, self._upper, self._lower
        out: list[Stmt] = []

        def edge(number: Expr) -> Expr:
            even = floordiv(rows, bands)
            return add(
                self._rows.start, add(mul(number, even), min_(number, sub(rows, mul(even, bands))))
            )

        reach = site.let(out, "reach", add(upper.widest(times.length), lower.widest(times.length)))
        top, bottom = (site.let(out, "edge", edge(number)) for number in (band, add(band, 1)))
        # The outermost edges have no neighbour to stay back from.
        fronts = Span(
            top,
            select(
                gap, add(top, reach), select(eq(add(band, 1), bands), add(bottom, reach), bottom)
            ),
        )
        limit = site.let(out, "limit", select(eq(band, 0), sub(top, reach), top))
        end = site.let(out, "end", fronts.stop)
        number = site.names.fresh("front")
        lets: list[Stmt] = []
        front = site.let(lets, "front", add(top, mul(number, height)))
        front_stop = site.let(lets, "front_stop", min_(add(front, height), end))

        steps = replace(loop, start=times.start, stop=times.stop)
        inner = replace(site.inside(loop), threads=False)
        body: list[Stmt] = []
        for n, stage in enumerate(self._stages):
            step = sub(loop.var, times.start)
            behind, back = lower.at(n, step), upper.at(n, step)
            start, stop = sub(front, behind), sub(front_stop, behind)
            start = site.let(body, "start", select(gap, start, max_(start, add(limit, back))))
            stop = site.let(body, "stop", select(gap, min_(stop, add(top, back)), stop))
            body.append(self._stage(stage, Span(start, stop), inner.knowing(bounded=[start, stop])))
        sweep = block(*lets, replace(steps, body=block(*body)))
        return block(
            *out, For(number, Const(0), ceildiv(sub(end, top), height), sweep, loc=loop.loc)
        )

    def _stage(self, stage: _Stage, rows: Span, site: Site) -> Stmt:
        code = block(*self._nest.scop.assemble(stage.statements, level=1))
        if stage.loop is None:
            here = and_(le(rows.start, stage.row), lt(stage.row, rows.stop))
            return If(here, site.optimise(code))
        counter = stage.loop.var
        return site.optimise(
            rewrite_statements(
                code, lambda s: rows.clip(s) if isinstance(s, For) and s.var == counter else s
            )
        )
