"""Proposes to block a contraction that feeds on its own results, as a factorisation does.

Within a block of steps, each statement's iterations are split by whether its other counters lie
before, in or after the block. The *trailing update*, away from the block, then depends on nothing
of its own, and is a plain contraction.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from tilery.analysis.integers.boxes import Span, box_of
from tilery.analysis.strides import mentions
from tilery.ir.build import add, le, lt
from tilery.ir.expressions import Expr
from tilery.polyhedral.hyperplanes import Hyperplane, hyperplane_through
from tilery.polyhedral.scop import Loop, Statement, loops_of
from tilery.schedule.applier import preview
from tilery.schedule.cpu.contraction import packable_contraction
from tilery.schedule.directives import BlockSteps, Disable, Expand, Isolate, Phase, Schedule, Subset
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.graph import components
from tilery.targets.policy import CpuPolicy


@dataclass(frozen=True)
class _Part:
    subset: Subset
    is_trailing: bool  # None of its other counters lies in the block.
    is_small: bool  # All of them do.


def block_factorisation(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    if nest.scop.depth != 3 or not (isolated := preview(nest, Isolate())):
        return None
    if not any(packable_contraction(isolated, stmt, policy) for stmt in isolated.deepest):
        return None
    for private in isolated.scop.privates:
        loops = loops_of(private.controls)
        # Expanded, it would be too large, or mostly empty.
        if len(loops) + private.allocation.buffer.rank > 2 or _is_band(loops):
            return None
    expanded = preview(isolated, Expand())
    blocks = expanded and _blocks(expanded, policy)
    return (Isolate(), Expand(), Disable((block_factorisation,)), blocks) if blocks else None


def _is_band(loops: Sequence[Loop]) -> bool:
    return any(
        mentions(outer.var, inner.node.start) and mentions(outer.var, inner.node.stop)
        for outer, inner in pairwise(loops)
    )


def _blocks(nest: Nest, policy: CpuPolicy) -> BlockSteps | None:
    statements, dependences = nest.scop.statements, nest.dependences
    shapes = [x for stmt in nest.deepest if (x := packable_contraction(nest, stmt, policy))]
    if not shapes or len(statements) > policy.max_blocked_statements:
        return None
    depths = {shape.statement: shape.depth[0].var for shape in shapes}
    start = box_of(loop.node for loop in shapes[0].statement.loops)[shapes[0].depth[0].var].start
    if (plane := hyperplane_through(dependences, depths, start)) is None:
        return None
    # A loop along which nothing depends need not be split.
    sides = {s.statement: s.rows.var for s in shapes}, {s.statement: s.columns.var for s in shapes}
    free = [p for side in sides if (p := hyperplane_through(dependences, side, start, True))]
    first = nest.context.names.fresh("first")
    span = Span(first, add(first, policy.block_steps))
    parts = [part for stmt in statements for part in _parts(nest, stmt, free, plane, span)]
    if len(parts) > policy.max_blocked_pieces:
        return None
    groups = [[parts[n] for n in group] for group in components(len(parts), _edges(nest, parts))]
    if len(groups) > policy.max_blocked_phases:
        return None
    if not any(len(group) == 1 and group[0].is_trailing for group in groups):
        return None
    phases = (Phase(tuple(x.subset for x in g), all(x.is_small for x in g)) for g in groups)
    values = tuple(plane.values[stmt] for stmt in statements)
    return BlockSteps(policy.block_steps, first, values, tuple(phases))


def _parts(
    nest: Nest, stmt: Statement, parallel: list[Hyperplane], plane: Hyperplane, span: Span
) -> Iterator[_Part]:
    def within(value: Expr) -> tuple[Expr, ...]:
        return le(span.start, value), lt(value, span.stop)

    free = {other.loop_of(stmt) for other in parallel} - {None}
    split = [x.var for x in stmt.loops if x not in free and x is not plane.loop_of(stmt)]
    choices = [[(lt(c, span.start),), within(c), (le(span.stop, c),)] for c in split]
    for chosen in product(*choices):
        conditions = (*within(plane.values[stmt]), *(part for choice in chosen for part in choice))
        if nest.dependences.runs(stmt, *conditions):
            inside = [choice == within(c) for c, choice in zip(split, chosen, strict=True)]
            is_trailing = stmt in nest.deepest and not any(inside)
            yield _Part(Subset(stmt.index, conditions), is_trailing, all(inside) and not free)


def _edges(nest: Nest, parts: list[_Part]) -> set[tuple[int, int]]:
    edges: set[tuple[int, int]] = set()
    pieces = list(enumerate(part.subset for part in parts))
    for found in nest.dependences.all:
        sources = [(n, piece) for n, piece in pieces if piece.statement == found.source.index]
        targets = [(n, piece) for n, piece in pieces if piece.statement == found.target.index]
        for (a, source), (b, target) in product(sources, targets):
            if (
                a != b
                and (a, b) not in edges
                and nest.dependences.links(found, source.conditions, target.conditions)
            ):
                edges.add((a, b))
    return edges
