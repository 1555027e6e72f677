"""Finds the rows that nests work through: those that stages share, and those that are reread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

from tilery.analysis.strides import Layout, mentions, slope
from tilery.ir.build import add, max_
from tilery.ir.expressions import Buffer, Const, Expr, Var
from tilery.polyhedral.scop import Access, Statement
from tilery.schedule.directives import Row
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import is_short


def row_axes(walks: Iterable[tuple[Statement, Var]]) -> dict[Buffer, int]:
    """Return, for each buffer, the axis along which the statements' row counters first move."""
    axes: dict[Buffer, int] = {}
    for stmt, counter in walks:
        for access in stmt.accesses:
            for axis, subscript in enumerate(access.subscripts):
                if access.affine[axis] and slope(subscript, counter) == 1:
                    axes.setdefault(access.buffer, axis)
    return axes


def row_bytes(layout: Layout, axes: Mapping[Buffer, int]) -> Expr:
    """Return the size of one row of all the buffers together, and at least 1."""
    sizes = (layout.slice_bytes(buffer, axis) for buffer, axis in axes.items())
    return max_(reduce(add, [Const(0), *sizes]), 1)


def reread_rows(nest: Nest) -> list[Row]:
    """Return the rows that each iteration of the outer loop reads again and again, and may copy."""
    return [row for row in dict.fromkeys(_reread_rows(nest)) if _is_separate(nest, row)]


def row_uses(nest: Nest, row: Row, own: bool) -> list[tuple[Statement, Access]]:
    """Return the accesses to a row or, without `own`, the other accesses to its buffer."""
    return [
        (stmt, access)
        for stmt in nest.scop.statements
        for access in stmt.accesses
        if access.buffer is row.buffer and row.holds(access.buffer, access.subscripts) == own
    ]


def _reread_rows(nest: Nest) -> Iterator[Row]:
    counter, around = nest.loop.var, nest.context.around
    for stmt in nest.deepest:
        for access in stmt.accesses:
            buffer, subscripts = access.buffer, access.subscripts
            if access.private or not nest.layout.jumps(buffer, subscripts, counter):
                continue
            axis = nest.layout.fine_axis(buffer, subscripts)
            others = subscripts[:axis] + subscripts[axis + 1 :]
            outer = (loop for loop in stmt.loops[1:-1] if not is_short(nest, loop))
            if (
                mentions(stmt.counters[-1], subscripts[axis])
                and any(not mentions(loop.var, *subscripts) for loop in outer)
                and all(around.is_static(other, [counter]) for other in others)
            ):
                yield Row(buffer, axis, others)


def _is_separate(nest: Nest, row: Row) -> bool:
    """Return whether a copy can stay true: nothing else writes to the row."""
    own = row_uses(nest, row, own=True)
    return all(all(access.affine) for _, access in own) and not any(
        nest.dependences.may_meet(use, other)
        for other in row_uses(nest, row, own=False)
        if other[1].write
        for use in own
    )
