"""Keep the error of a long float sum as small as that of NumPy's pairwise one.

    for i in range(n):        for start in range(0, n, 64):
        s += x[i]                 carried, s = carried + s, the rounding error of that sum
                         ->       for i in range(start, min(start + 64, n)):
                                      s += x[i]
                              s += carried

The error is then that of one block, however many there are. A loop of one block runs as it did.
Only sums whose order is free are changed.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.analysis.reductions import Reduction, as_reduction, identity
from tilery.ir.build import abs_, add, block, lt, max_, min_, select, sub
from tilery.ir.expressions import Binary, Buffer, Const, Load, Op
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, For, Function, If, Let, LoopKind, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, statements

BLOCK = 64  # So many terms are added one after another, in each lane.

Carries = Mapping[Buffer, Buffer]  # Each sum's cell has another for its finished blocks.


def blocked_sums(function: Function) -> Function:
    if not any(map(_as_sum, statements(function.body))):
        return function
    return with_body(function, _Blocker(function).visit(function.body, {}, None))


def _as_sum(stmt: Stmt) -> Reduction | None:
    found = as_reduction(stmt) if isinstance(stmt, Store) and not stmt.indices else None
    return found if found and found.op is Op.ADD and found.term.type.is_float else None


def _is_short(loop: For) -> bool:
    length = Linear.of(loop.stop) - Linear.of(loop.start)
    return not length.terms and length.constant <= _span(loop)


def _span(loop: For) -> int:
    return BLOCK * loop.step * (loop.lanes * loop.copies or 1)


class _Blocker:
    def __init__(self, function: Function) -> None:
        self._cells = Memory(function).cells
        self._names = Names(function)

    def visit(self, stmt: Stmt, carries: Carries, in_lanes: set[Buffer] | None) -> Stmt:
        """Rewrite a statement. In a vector loop, each lane has its own copy of `in_lanes`."""
        if isinstance(stmt, For):
            return self._loop(stmt, carries, in_lanes)
        if not stmt.substatements or not effects(stmt).has_loop:
            return stmt
        return map_children(
            stmt, lambda x: self.visit(x, carries, in_lanes) if isinstance(x, Stmt) else x
        )

    def _sums(self, loop: For, in_lanes: set[Buffer] | None) -> list[Buffer]:
        """Return the cells from outside that the loop only adds to."""
        updates = [found for stmt in statements(loop) if (found := _as_sum(stmt))]
        if not updates or (inside := effects(loop)).jumps or _is_short(loop):
            return []
        if in_lanes is not None:
            # A tile of a matrix product has no registers to spare, and BLAS adds no better.
            updates = [x for x in updates if x.store.buffer in in_lanes and not _is_product(x)]
        return [
            cell
            for cell, count in Counter(update.store.buffer for update in updates).items()
            if cell in self._cells
            and cell not in inside.declares
            and len(inside.accesses(cell)) == 2 * count
        ]

    def _loop(self, loop: For, outer: Carries, in_lanes: set[Buffer] | None) -> Stmt:
        cells = self._sums(loop, in_lanes)
        own = {cell: Buffer("carried", cell.type) for cell in cells if cell not in outer}
        carries = {**outer, **own}
        is_vector = loop.kind is LoopKind.VECTOR
        body = self.visit(
            loop.body, carries, set(effects(loop).declares) if is_vector else in_lanes
        )
        assert isinstance(body, Block)
        loop = loop if body is loop.body else replace(loop, body=body)
        if not cells:
            return loop

        loc = loop.loc
        moves = [stmt for cell in cells for stmt in self._move(cell, carries[cell], loop)]
        inner = (x for x in statements(body) if isinstance(x, For))
        if not is_vector and any(cell in effects(x).writes for x in inner for cell in cells):
            code: list[Stmt] = [replace(loop, body=block(*moves, *body.body))]
        else:
            code = self._in_blocks(loop, moves)
        for cell, carried in own.items():
            nothing = Store(carried, (), identity(Op.ADD, cell.type), loc=loc)
            total = Store(cell, (), add(Load(carried), Load(cell)), loc=loc)
            code = [Allocate(carried, loc=loc), nothing, *code, total]
        return Block(tuple(code), loc=loc)

    def _move(self, cell: Buffer, carried: Buffer, loop: For) -> list[Stmt]:
        total = self._names.fresh("total", cell.type)
        error = sub(Load(cell), sub(total, Load(carried)))
        return [
            Let(total, add(Load(carried), Load(cell)), loc=loop.loc),
            Store(cell, (), select(lt(abs_(total), math.inf), error, 0), loc=loop.loc),
            Store(carried, (), total, loc=loop.loc),
        ]

    def _in_blocks(self, loop: For, moves: list[Stmt]) -> list[Stmt]:
        """Return the loop in blocks. They count from 0, so that the last cannot overflow."""
        first, length, done, start = map(self._names.fresh, ("first", "length", "done", "start"))
        span, loc = _span(loop), loop.loc
        body = block(
            If(lt(0, done), block(*moves), loc=loc),
            Let(start, add(first, done), loc=loc),
            replace(loop, start=start, stop=add(start, min_(sub(length, done), span))),
        )
        return [
            Let(first, loop.start, loc=loc),
            Let(length, sub(max_(loop.stop, first), first), loc=loc),
            For(done, Const(0), length, body, span, loc=loc),
        ]


def _is_product(update: Reduction) -> bool:
    return isinstance(update.term, Binary) and update.term.op is Op.MUL and update.term.relaxed
