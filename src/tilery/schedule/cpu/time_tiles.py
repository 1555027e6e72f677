"""Proposes time tiles for a loop around stencils, all of whose dependences span a few rows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from tilery.analysis.integers.boxes import box_of, hull
from tilery.analysis.strides import mentions
from tilery.ir.build import (
    floordiv,
    max_,
    min_,
    mul,
)
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.polyhedral.scop import Loop, Statement, loops_of
from tilery.schedule.applier import preview
from tilery.schedule.directives import (
    Cone,
    FillZeros,
    HoistAllocations,
    Isolate,
    Schedule,
    Stage,
    Strips,
    TimeTile,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.rows import row_axes, row_bytes
from tilery.targets.policy import CpuPolicy


def tile_time(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    # One buffer serves every step. The dependences that this adds are as short as the others.
    prepare = FillZeros(), Isolate(split=True, recompute=True), HoistAllocations()
    if nest.scop.depth < 2 or not nest.is_serial or not (steps := preview(nest, *prepare)):
        return None
    axes = row_axes((stmt, stmt.counters[1]) for stmt in steps.deepest)
    stages = _stages(steps, axes)
    if not stages or not (cones := _cones(steps, stages, policy)):
        return None
    upper, lower = cones
    cpu, size = nest.context.options.cpu, row_bytes(steps.layout, axes)
    front = max_(floordiv(min(cpu.l1_bytes // 2, policy.max_front_bytes), size), 1)
    fitting = floordiv(cpu.l2_bytes, mul(size, max(lower.slope, 1)))
    most = min_(max_(fitting, policy.min_steps), policy.max_steps)
    bands = policy.bands_per_thread if nest.context.may_thread(steps.work) else 0
    strips = _strips(steps, stages, mul(size, max(lower.slope, 1) * policy.min_steps), policy)
    return *prepare, TimeTile(stages, upper, lower, front, most, bands, strips)


def _stages(nest: Nest, axes: dict[Buffer, int]) -> tuple[Stage, ...] | None:
    placed: list[tuple[Expr, Loop | None]] = []
    for stmt in nest.scop.statements:
        writes = [access for access in stmt.accesses if access.write]
        if not writes or writes[0].buffer not in axes:
            if len(stmt.loops) < 2:
                return None
            row: Expr = stmt.counters[1]  # It sets what is private to a row, or only checks.
        else:
            row = writes[0].subscripts[axes[writes[0].buffer]]
        if nest.context.around.is_static(row):
            placed.append((row, None))
        elif len(stmt.loops) > 1 and mentions(stmt.counters[1], row):
            placed.append((stmt.counters[1], stmt.loops[1]))
        else:
            return None
    runs = groupby(range(len(placed)), placed.__getitem__)
    return tuple(Stage(tuple(run), row, loop is not None) for (row, loop), run in runs)


def _cones(nest: Nest, stages: Sequence[Stage], policy: CpuPolicy) -> tuple[Cone, Cone] | None:
    """Return the cones of a band's upper and lower edges, or None if a dependence is long."""
    stage_of = _stage_numbers(nest, stages)
    for private in nest.scop.privates:
        users = {stage_of[s] for s in stage_of if any(a.private is private for a in s.accesses)}
        if len(users) > 1:
            return None
    if (links := _links(nest, stages, [stage.row for stage in stages], policy)) is None:
        return None
    if any(not later and (a > b or (a == b and (up or down))) for a, b, later, up, down in links):
        return None
    upper = _cone(len(stages), [(a, b, later, up) for a, b, later, up, _ in links])
    lower = _cone(len(stages), [(a, b, later, down) for a, b, later, _, down in links])
    return (upper, lower) if upper.slope + lower.slope else None


def _strips(nest: Nest, stages: Sequence[Stage], in_use: Expr, policy: CpuPolicy) -> Strips | None:
    """Return a cut of the second axis, for stages whose rows are planes.

    The least block of steps has `in_use` bytes of them in use at once.
    """
    statements = nest.scop.statements
    if any(len(stmt.loops) < 4 for stmt in statements) or not all(x.has_loop for x in stages):
        return None
    seconds = [{statements[n].loops[2] for n in stage.statements} for stage in stages]
    outlives = any(len(loops_of(private.controls)) < 3 for private in nest.scop.privates)
    if outlives or any(len(loops) > 1 for loops in seconds):
        return None
    counters = tuple(loop.var for (loop,) in seconds)
    links = _links(nest, stages, counters, policy)
    if links is None or any(a == b and not later and down > 0 for a, b, later, _, down in links):
        return None
    cone = _cone(len(stages), [(a, b, later, down) for a, b, later, _, down in links])
    boxes = (box_of(x.node for x in statements[stage.statements[0]].loops) for stage in stages)
    whole = hull(box[counter] for box, counter in zip(boxes, counters, strict=True))
    room = int(nest.context.options.cpu.l2_bytes * policy.l2_share)
    fitting = max_(floordiv(mul(max_(whole.length, 1), room), in_use), policy.min_steps)
    return Strips(counters, cone, whole, Const(policy.band_rows) if policy.band_rows else fitting)


def _stage_numbers(nest: Nest, stages: Sequence[Stage]) -> dict[Statement, int]:
    return {nest.scop.statements[x]: n for n, stage in enumerate(stages) for x in stage.statements}


def _links(
    nest: Nest, stages: Sequence[Stage], places: Sequence[Expr], policy: CpuPolicy
) -> list[tuple[int, int, bool, int, int]] | None:
    """Describe each dependence, or return None if one is long.

    Give its two stages, whether it leads to a later step, and how far it reaches each way along
    the axis on which the stages have these places.
    """
    stage_of, links = _stage_numbers(nest, stages), []
    for found in nest.dependences.all:
        source, target = stage_of[found.source], stage_of[found.target]
        span = nest.dependences.distances(found, places[source], places[target])
        if span.least is None or span.greatest is None or (span.reach or 0) > policy.max_reach:
            return None
        links.append((source, target, found.carrier is nest.scop.root, span.greatest, -span.least))
    return links


def _cone(count: int, links: list[tuple[int, int, bool, int]]) -> Cone:
    """Return the least cone in which each link's target stays its distance behind the source."""
    offsets = [0] * count
    for source, target, later_step, distance in sorted(links):
        if not later_step:
            offsets[target] = max(offsets[target], offsets[source] + distance)
    needed = (offsets[a] + distance - offsets[b] for a, b, later, distance in links if later)
    return Cone(tuple(offsets), max([0, *needed]))
