"""Run several steps of a stencil over a few rows while these are in the cache.

    for t in range(steps):             for block of steps:
        for i in range(n):                 for phase in (trapezoids, gaps):
            f(t, i)             ->             parallel for band:
                                                   for front in band:
                                                       for t in block:
                                                           for i in front, moved back by t: f(t, i)

The rows are cut into bands. In a block of steps, each band first runs the trapezoid that needs
nothing from its neighbours, and the gaps between the trapezoids follow. All trapezoids can run at
once, and so can all gaps. Each is swept by a front, which later steps follow at a distance.

Where rows are planes, too few fit the cache. The front then sweeps one strip of their second
axis after another, and later steps stay back along that axis too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tilery.analysis.integers.boxes import Span, box_of, hull
from tilery.analysis.work import work
from tilery.ir.build import (
    add,
    and_,
    block,
    ceildiv,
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
from tilery.ir.expressions import Const, Expr, ThreadCount
from tilery.ir.statements import For, If, LoopKind, Stmt
from tilery.ir.visit import rewrite_statements
from tilery.remarks import Topic
from tilery.schedule.applier import apply_inside, transform
from tilery.schedule.directives import Cone, Schedule, Stage, TimeTile
from tilery.schedule.nest import Nest, NestContext

_STEPS_FOR_THREADS = 2  # Threads start if so many steps hold enough work.


@transform.register
def time_tile(directive: TimeTile, nest: Nest, rest: Schedule) -> Stmt:
    message = f"{len(directive.stages)} stages of several steps follow each other down the rows"
    nest.remark(Topic.TIME_TILING, message)
    return _TimeTiler(directive, nest, rest).code()


def _setback(cone: Cone, stage: int, step: Expr) -> Expr:
    return add(mul(step, cone.slope), cone.offsets[stage])


def _widest(cone: Cone, steps: Expr) -> Expr:
    return add(mul(sub(steps, 1), cone.slope), max(cone.offsets))


class _TimeTiler:
    def __init__(self, directive: TimeTile, nest: Nest, rest: Schedule) -> None:
        self._directive, self._nest, self._context, self._rest = directive, nest, nest.context, rest
        self._stages, self._upper, self._lower = directive.stages, directive.upper, directive.lower
        self._rows = hull(map(self._rows_of, self._stages))

    def _rows_of(self, stage: Stage) -> Span:
        if not stage.has_loop:
            return Span(stage.row, add(stage.row, 1))
        loop = self._nest.scop.statements[stage.statements[0]].loops[1]
        return box_of([self._nest.loop, loop.node])[loop.var]

    def code(self) -> Stmt:
        context, loop, directive = self._context, self._nest.loop, self._directive
        out: list[Stmt] = []
        height, steps = context.let(out, "height", directive.front_rows), directive.max_steps
        rows = context.let(out, "rows", max_(self._rows.length, 1))
        bands: Expr = Const(1)
        threaded = directive.bands_per_thread > 0
        if threaded:
            # A band is at least as high as a gap is wide.
            base = max(self._upper.offsets) + max(self._lower.offsets)
            most = max_(
                min_(mul(ThreadCount(), directive.bands_per_thread), floordiv(rows, max(base, 1))),
                1,
            )
            each_step = work(replace(loop, stop=add(loop.start, 1)))
            enough = context.repays_threads(mul(each_step, _STEPS_FOR_THREADS))
            bands = context.let(out, "bands", select(enough, most, 1))
            room = floordiv(sub(floordiv(rows, bands), base), self._upper.slope + self._lower.slope)
            steps = select(lt(1, bands), min_(steps, add(room, 1)), steps)
            self._nest.remark(Topic.THREADING, "bands of rows run on threads")
        steps = context.let(out, "steps", steps)

        number, phase, band = map(context.names.fresh, ("block", "phase", "band"))
        lets: list[Stmt] = []
        first = context.let(lets, "first", add(loop.start, mul(number, steps)))
        times = Span(first, context.let(lets, "stop", min_(add(first, steps), loop.stop)))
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
        """Return a band's trapezoid, or the gap above it."""
        context, loop, upper, lower = self._context, self._nest.loop, self._upper, self._lower
        out: list[Stmt] = []

        def edge(number: Expr) -> Expr:
            even = floordiv(rows, bands)
            return add(
                self._rows.start, add(mul(number, even), min_(number, sub(rows, mul(even, bands))))
            )

        reach = context.let(
            out, "reach", add(_widest(upper, times.length), _widest(lower, times.length))
        )
        top, bottom = (context.let(out, "edge", edge(number)) for number in (band, add(band, 1)))
        # The outermost edges have no neighbour to stay back from.
        fronts = Span(
            top,
            select(
                gap, add(top, reach), select(eq(add(band, 1), bands), add(bottom, reach), bottom)
            ),
        )
        limit = context.let(out, "limit", select(eq(band, 0), sub(top, reach), top))
        end = context.let(out, "end", fronts.stop)
        number = context.names.fresh("front")
        lets: list[Stmt] = []
        front = context.let(lets, "front", add(top, mul(number, height)))
        front_stop = context.let(lets, "front_stop", min_(add(front, height), end))

        steps = replace(loop, start=times.start, stop=times.stop)
        inner = replace(context.inside(loop), threads=False)
        strips, strip = self._directive.strips, context.names.fresh("strip")
        if strips:
            length = add(strips.whole.length, _widest(strips.cone, times.length))
            is_cut = lt(strips.width, strips.whole.length)
            width = context.let(out, "width", select(is_cut, strips.width, max_(length, 1)))
        body: list[Stmt] = []
        for n, stage in enumerate(self._stages):
            step = sub(loop.var, times.start)
            behind, back = _setback(lower, n, step), _setback(upper, n, step)
            start, stop = sub(front, behind), sub(front_stop, behind)
            start = context.let(body, "start", select(gap, start, max_(start, add(limit, back))))
            stop = context.let(body, "stop", select(gap, min_(stop, add(top, back)), stop))
            spans = {stage.row: Span(start, stop)}
            if strips:
                left = sub(
                    add(strips.whole.start, mul(strip, width)), _setback(strips.cone, n, step)
                )
                left = context.let(body, "left", left)
                spans[strips.counters[n]] = Span(left, context.let(body, "right", add(left, width)))
            ends = [bound for span in spans.values() for bound in (span.start, span.stop)]
            body.append(self._stage(stage, spans, inner.knowing(bounded=ends)))
        sweep = block(*lets, replace(steps, body=block(*body)))
        tile = For(number, Const(0), ceildiv(sub(end, top), height), sweep, loc=loop.loc)
        if strips:
            tile = For(strip, Const(0), ceildiv(length, width), block(tile), loc=loop.loc)
        return block(*out, tile)

    def _stage(self, stage: Stage, spans: Mapping[Expr, Span], context: NestContext) -> Stmt:
        scop, rows = self._nest.scop, spans[stage.row]
        code = block(*scop.assemble([scop.statements[n] for n in stage.statements], level=1))
        if not stage.has_loop:
            here = and_(le(rows.start, stage.row), lt(stage.row, rows.stop))
            return If(here, apply_inside(self._rest, [code], context))

        def clip(stmt: Stmt) -> Stmt:
            return (
                spans[stmt.var].clip(stmt) if isinstance(stmt, For) and stmt.var in spans else stmt
            )

        return apply_inside(self._rest, [rewrite_statements(code, clip)], context)
