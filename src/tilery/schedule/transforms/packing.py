"""Copies a contraction's operands into panels, in the order in which a register tile reads them.

    B[k, j]     ->     columns[j // width, k - first, j % width]

An operand may be a whole subexpression, such as `alpha * A[i, k]`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import Box, Span
from tilery.ir.build import add, and_, block, ceildiv, const, floordiv, le, lt, max_, mod, mul
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.statements import Allocate, For, If, Let, LoopKind, Prefetch, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import substitute, walk
from tilery.polyhedral.scop import Loop
from tilery.schedule.directives import RegisterTile
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import Contraction

# This locates a packed operand, given the panel's number, the offset across it and the depth.
Subscripts = Callable[[Expr, Expr, Expr], tuple[Expr, ...]]


class Depth:
    """The depth loops run as one. Where there are several, a table gives their counters."""

    def __init__(self, nest: Nest, loops: Sequence[Loop], box: Box, block_length: int) -> None:
        self._names, self._spans = nest.context.names, {loop.var: box[loop.var] for loop in loops}
        self.counters = list(self._spans)
        self._table = Buffer("depths", INDEX, 2)
        self.allocations: list[Stmt] = []
        self.span = box[loops[0].var]
        if len(loops) > 1:
            lengths = (max_(span.length, 0) for span in self._spans.values())
            self.span = Span(Const(0), reduce(mul, lengths))
            self.allocations = [Allocate(self._table, (Const(len(loops)), Const(block_length)))]

    def prepare(self, part: Span) -> list[Stmt]:
        if not self.allocations:
            return []
        position = self._names.fresh("position")
        rest: Expr = add(part.start, position)
        stores: list[Stmt] = []
        for n, span in reversed(list(enumerate(self._spans.values()))):
            offset = mod(rest, span.length) if n else rest
            stores.append(Store(self._table, (Const(n), position), add(span.start, offset)))
            rest = floordiv(rest, span.length)
        return [For(position, Const(0), part.length, block(*stores))]

    def at(self, part: Span, position: Expr) -> list[Stmt]:
        """Return lets that give the counters their values, so far into a block."""
        if not self.allocations:
            return [Let(self.counters[0], add(part.start, position))]
        return [
            Let(c, Load(self._table, (Const(n), position))) for n, c in enumerate(self.counters)
        ]


@dataclass(frozen=True)
class Packer:
    """Packs the operands of one side: rows or columns."""

    nest: Nest
    contraction: Contraction
    side: Loop
    width: int  # A panel is this wide.
    depth: Depth
    box: Box
    sizes: RegisterTile

    def follows_depth(self, operands: Sequence[Expr]) -> bool:
        """Return whether the operands lie in memory along the depth rather than along this side."""
        loads = [node for node in walk(*operands) if isinstance(node, Load)]
        return self._contiguous(loads, self.depth.counters[-1]) > self._contiguous(
            loads, self.side.var
        )

    def _contiguous(self, loads: Sequence[Load], counter: Var) -> int:
        return sum(self.nest.layout.step(x.buffer, x.indices, counter) == 1 for x in loads)

    def pack(
        self, panels: Mapping[Expr, Buffer], where: Subscripts, side: Span, part: Span
    ) -> Stmt:
        """Fill each operand's panels, reading memory in order. What no iteration reads is 0."""
        names, counter, loc = self.nest.context.names, self.side.var, self.nest.loop.loc
        number, offset, position = map(names.fresh, ("panel", "offset", "position"))
        indices = where(number, offset, position)
        wanted = and_(lt(counter, side.stop), self._needed())
        body: list[Stmt] = []
        for operand, panel in panels.items():
            cell = Buffer("operand", operand.type)
            body += Allocate(cell), Store(cell, (), const(0, operand.type))
            body.append(If(wanted, block(Store(cell, (), operand, loc=operand.loc))))
            body.append(Store(panel, indices, Load(cell), loc=operand.loc))

        first = add(side.start, mul(number, self.width))
        count = ceildiv(side.length, self.width) if number in indices else Const(1)
        across: list[tuple[Var, Expr, list[Stmt]]] = [
            (number, count, []),
            (offset, Const(self.width), [Let(counter, add(first, offset))]),
        ]
        down = position, part.length, self.depth.at(part, position)
        follows_depth = self.follows_depth(list(panels))
        (var, stop, lets), *outer = reversed([*across, down] if follows_depth else [down, *across])
        code = For(var, Const(0), stop, block(*lets, *body), loc=loc)
        if indices[-1] == var and not (follows_depth and self.depth.allocations):
            most = self.sizes.lanes if follows_depth else 1 << self.width.bit_length() - 1
            lanes = min(self.sizes.lanes, most)
            code = replace(
                code,
                kind=LoopKind.VECTOR,
                lanes=lanes,
                copies=2 if most > lanes or follows_depth else 1,
            )
        if not follows_depth and number in indices:
            # Each row starts a new stream, which the processor is slow to notice.
            ahead = add(add(part.start, position), self.sizes.prefetched_rows)
            offsets = range(0, self.width, self.sizes.line)
            for at in offsets:
                outer[0][2].extend(self.fetch(list(panels), add(first, at), ahead))
        for var, stop, lets in outer:
            code = For(var, Const(0), stop, block(*lets, code), loc=loc)
        return code

    def fetch(self, operands: Sequence[Expr], across: Expr, deep: Expr) -> list[Stmt]:
        """Prefetch what the operands read at these values of the side's and the depth's counter."""
        values = {self.side.var.name: across, self.depth.counters[0].name: deep}
        loads = dict.fromkeys(x for x in walk(*operands) if isinstance(x, Load) and x.indices)
        hints = (substitute(Prefetch(load.buffer, load.indices), values) for load in loads)
        return list(hints) if len(self.depth.counters) == 1 else []

    def _needed(self) -> Expr:
        """Return where some iteration reads the operands. Elsewhere they may be out of range."""
        contraction = self.contraction
        other = contraction.rows if self.side is contraction.columns else contraction.columns
        kept = [counter for counter in self.box if counter != other.var]
        given = [lt(self.box[other.var].start, self.box[other.var].stop)]
        for counter in kept:
            given += le(self.box[counter].start, counter), lt(counter, self.box[counter].stop)
        return self.nest.dependences.reached([contraction.statement], kept, *given)
