"""Gives lanes that each reread their own row a transposed copy, which loads as whole vectors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import Span, box_of, greatest, least
from tilery.analysis.strides import mentions
from tilery.ir.build import add, all_of, block, in_range, max_, min_, sub, when
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, For, Let, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.polyhedral.scop import Access, Statement
from tilery.remarks import Topic
from tilery.schedule.cpu.cost import lanes_for
from tilery.schedule.site import Nest
from tilery.schedule.transforms.distribute import in_strips
from tilery.schedule.transforms.interchange import is_short
from tilery.schedule.transforms.lanes import in_lanes


@dataclass(frozen=True)
class _Row:
    """The elements of a buffer with these subscripts on all axes but one."""

    buffer: Buffer
    axis: int
    others: tuple[Expr, ...]

    def holds(self, buffer: Buffer, subscripts: tuple[Expr, ...]) -> bool:
        others = subscripts[: self.axis] + subscripts[self.axis + 1 :]
        return buffer is self.buffer and others == self.others

    def at(self, position: Expr) -> tuple[Expr, ...]:
        return (*self.others[: self.axis], position, *self.others[self.axis :])


def in_lanes_with_rows_staged(nest: Nest) -> Stmt:
    """The outer loop must be parallel."""
    rows = list(dict.fromkeys(row for row in _reread_rows(nest) if _is_separate(nest, row)))
    if not rows or nest.site.options.debug:
        return in_lanes(nest)
    names = ", ".join(f"'{row.buffer.name}'" for row in rows)
    nest.remark(Topic.PACKING, f"rows of {names} are transposed for the lanes")

    def strip(part: Nest) -> Stmt:
        before: list[Stmt] = []
        loop = part.loop
        for row in rows:
            loop = _staged(before, Nest(loop, part.site.after(before)), row)
        return block(*before, in_lanes(Nest(loop, part.site.after(before))))

    return in_strips(nest, Const(lanes_for(nest.loop, nest.site.options.cpu).width), strip)


def _reread_rows(nest: Nest) -> Iterator[_Row]:
    counter, around = nest.loop.var, nest.site.around
    for stmt in nest.deepest:
        for access in stmt.accesses:
            buffer, subscripts = access.buffer, access.subscripts
            if access.private or not nest.layout.jumps(buffer, subscripts, counter):
                continue
            axis = nest.layout.fine_axis(buffer, subscripts)
            others = subscripts[:axis] + subscripts[axis + 1 :]
            outer = (loop for loop in stmt.loops[1:-1] if not is_short(loop))
            if (
                mentions(stmt.counters[-1], subscripts[axis])
                and any(not mentions(loop.var, *subscripts) for loop in outer)
                and all(around.is_static(other, [counter]) for other in others)
            ):
                yield _Row(buffer, axis, others)


def _uses(nest: Nest, row: _Row, own: bool) -> list[tuple[Statement, Access]]:
    return [
        (stmt, access)
        for stmt in nest.scop.statements
        for access in stmt.accesses
        if access.buffer is row.buffer and row.holds(access.buffer, access.subscripts) == own
    ]


def _is_separate(nest: Nest, row: _Row) -> bool:
    """Whether the copy can stay true: nothing else writes to the row."""
    own = _uses(nest, row, own=True)
    return all(all(access.affine) for _, access in own) and not any(
        nest.dependences.may_meet(use, other)
        for other in _uses(nest, row, own=False)
        if other[1].write
        for use in own
    )


def _staged(out: list[Stmt], nest: Nest, row: _Row) -> For:
    """Loads come from the copy, and stores go to both."""
    site, loop = nest.site, nest.loop
    shape = nest.layout.declarations[row.buffer].shape
    spans = dict.fromkeys(
        Span(least(index, box), add(greatest(index, box), 1))
        for stmt, access in _uses(nest, row, own=True)
        for index, box in [(access.subscripts[row.axis], box_of(x.node for x in stmt.loops))]
    )
    # Unlike `hull`, this stays affine, as the subscripts of the copy must.
    touched = Span(reduce(min_, (x.start for x in spans)), reduce(max_, (x.stop for x in spans)))
    start = max_(touched.start, 0)
    length = site.let(out, "length", max_(sub(min_(touched.stop, shape[row.axis]), start), 0))
    copy, lane = Buffer(row.buffer.name, row.buffer.type, 2), sub(loop.var, loop.start)
    out.append(Allocate(copy, (length, sub(loop.stop, loop.start))))

    position = site.names.fresh("position")
    element = row.at(add(start, position))
    fill = For(
        position, Const(0), length, block(Store(copy, (position, lane), Load(row.buffer, element)))
    )
    pairs = enumerate(zip(element, shape, strict=True))
    exists = all_of(in_range(*pair) for axis, pair in pairs if axis != row.axis)
    out.append(replace(loop, body=block(when(exists, fill))))

    def rule(node: Node) -> Node:
        if not isinstance(node, Load | Store) or not row.holds(node.buffer, node.indices):
            return node
        indices = sub(node.indices[row.axis], start), lane
        if isinstance(node, Load):
            return Load(copy, indices, loc=node.loc)
        value = site.names.fresh("value", node.value.type)
        staged = Store(copy, indices, value, loc=node.loc)
        return block(Let(value, node.value, loc=node.loc), staged, replace(node, value=value))

    return rewrite(loop, rule)
