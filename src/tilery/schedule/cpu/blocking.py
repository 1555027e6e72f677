"""Blocks the depth loop of a contraction that feeds on its own results, as a factorisation does.

Within a block, each statement's iterations are split by whether its other counters lie before, in
or after the block. The bulk, away from the block, then depends on nothing of its own, and becomes
a plain contraction.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

from tilery.analysis.integers.boxes import Span, box_of, greatest, hull, least
from tilery.analysis.strides import mentions
from tilery.ir.build import add, block, ceildiv, le, lt, mul
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.statements import For, Let, Stmt
from tilery.polyhedral.generate import Piece, generate, source_time
from tilery.polyhedral.hyperplanes import Hyperplane, hyperplane_through
from tilery.polyhedral.scop import Loop, Statement, loops_of
from tilery.remarks import Topic
from tilery.schedule.patterns.contraction_shape import shape_of
from tilery.schedule.patterns.graph import components
from tilery.schedule.site import Nest
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import each_optimised
from tilery.schedule.transforms.expand import expanded, expansion

_BLOCK = 64
_MAX_STATEMENTS = 8
_MAX_PARTS = 40


@dataclass(frozen=True)
class _Part:
    piece: Piece
    bulk: bool  # none of its other counters lies in the block
    small: bool  # all do


def block_and_split(nest: Nest) -> Stmt | None:
    if nest.scop.depth != 3 or (free := detach(nest)) is None:
        return None
    if not any(shape_of(free, stmt) for stmt in free.deepest):
        return None
    if any(len(loops_of(p.controls)) + p.allocation.buffer.rank > 2 for p in free.scop.privates):
        return None
    if any(_is_band(loops_of(private.controls)) for private in free.scop.privates):
        return None  # its box, over which the private would be expanded, is mostly empty
    made = len(nest.site.remarks)
    expansions = {
        private.allocation.buffer: expansion(
            free, private, [x.node for x in loops_of(private.controls)]
        )
        for private in free.scop.privates
    }
    allocations = [new.allocation for new in expansions.values()]
    (loop,) = expanded([free.loop], expansions, in_place=False)
    assert isinstance(loop, For)
    first = nest.site.names.fresh("first")
    code = _blocked(Nest(loop, nest.site.after(allocations).knowing(bounded=[first])), first)
    if code is None:
        del nest.site.remarks[made:]
    return code and block(*allocations, code)


def _is_band(loops: Sequence[Loop]) -> bool:
    return any(
        mentions(outer.var, inner.node.start) and mentions(outer.var, inner.node.stop)
        for outer, inner in pairwise(loops)
    )


def _blocked(nest: Nest, first: Var) -> Stmt | None:
    shapes = [shape for stmt in nest.deepest if (shape := shape_of(nest, stmt))]
    if not shapes or len(nest.scop.statements) > _MAX_STATEMENTS:
        return None
    depths = {shape.statement: shape.depth[0].var for shape in shapes}
    start = box_of(loop.node for loop in shapes[0].statement.loops)[shapes[0].depth[0].var].start
    if (plane := hyperplane_through(nest.dependences, depths, start)) is None:
        return None
    # A loop along which nothing depends need not be split.
    sides = (
        {s.statement: s.rows.var for s in shapes},
        {s.statement: s.columns.var for s in shapes},
    )
    free = [p for side in sides if (p := hyperplane_through(nest.dependences, side, start, True))]
    size = nest.site.size(_BLOCK, 4)
    span = Span(first, add(first, size))
    parts = [
        part for stmt in nest.scop.statements for part in _parts(nest, stmt, free, plane, span)
    ]
    if len(parts) > _MAX_PARTS:
        return None
    groups = [[parts[n] for n in group] for group in components(len(parts), _edges(nest, parts))]
    if not any(len(group) == 1 and group[0].bulk for group in groups):
        return None

    nest.remark(Topic.SPLITTING, f"each block of {size} steps is split into {len(groups)} nests")
    site = replace(nest.site, repeated=True).without(block_and_split)
    body: list[Stmt] = []
    for group in groups:
        code = generate(nest.dependences, [part.piece for part in group], site.names)
        small = all(part.small for part in group)
        body.append(block(*code) if small else each_optimised(code, site))
    whole = hull(_values(plane, stmt) for stmt in nest.scop.statements)
    number = site.names.fresh("block")
    let = Let(first, add(whole.start, mul(number, size)))
    return For(number, Const(0), ceildiv(whole.length, size), block(let, *body), loc=nest.loop.loc)


def _values(plane: Hyperplane, stmt: Statement) -> Span:
    box, value = box_of(loop.node for loop in stmt.loops), plane.values[stmt]
    return Span(least(value, box), add(greatest(value, box), 1))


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
            bulk = stmt in nest.deepest and not any(inside)
            piece = Piece(stmt, source_time(nest.scop, stmt), conditions)
            yield _Part(piece, bulk, all(inside) and not free)


def _edges(nest: Nest, parts: list[_Part]) -> set[tuple[int, int]]:
    edges: set[tuple[int, int]] = set()
    pieces = list(enumerate(part.piece for part in parts))
    for found in nest.dependences.all:
        sources = [(n, piece) for n, piece in pieces if piece.statement is found.source]
        targets = [(n, piece) for n, piece in pieces if piece.statement is found.target]
        for (a, source), (b, target) in product(sources, targets):
            if (
                a != b
                and (a, b) not in edges
                and nest.dependences.links(found, source.conditions, target.conditions)
            ):
                edges.add((a, b))
    return edges
