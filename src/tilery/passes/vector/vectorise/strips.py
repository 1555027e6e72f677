"""Writes a loop's body once for each strip of its range, and combines the strips' sums."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.aliasing import Declarations
from tilery.analysis.integers.linear import Linear
from tilery.analysis.reductions import identity
from tilery.ir.build import add, block, cast, lt, min_, sub
from tilery.ir.expressions import (
    Binary,
    Buffer,
    Const,
    Expr,
    Load,
    Ramp,
    Reduce,
    Shuffle,
)
from tilery.ir.statements import Allocate, Block, For, If, Let, LoopKind, Stmt, Store
from tilery.ir.types import Type
from tilery.passes.vector.vectorise.body import BodyWidener
from tilery.passes.vector.vectorise.branches import tidy_branches
from tilery.passes.vector.vectorise.divergence import Divergence
from tilery.passes.vector.vectorise.masks import Mask
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.passes.vector.vectorise.plan import Remainder, Strip, StripPlanner
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.vector.vectorise.widen import Widener, lane_numbers, spread
from tilery.targets.cpu import Cpu


def strip_mine(loop: For, cpu: Cpu, declarations: Declarations, names: Temporaries) -> Stmt:
    out: list[Stmt] = []
    planner = StripPlanner(out, loop, cpu, names)
    strips = planner.strips(declarations)
    serial = replace(loop, body=tidy_branches(loop.body), kind=LoopKind.SERIAL, lanes=0, copies=1)
    writer = _StripWriter(out, serial, loop.lanes, cpu, names)
    for strip in strips:
        writer.write(strip, is_remainder=strip.width < max(x.width for x in strips))
    writer.fold_sums()
    vectors = Block(tuple(out), loc=loop.loc)
    if is_short := planner.is_better_scalar(declarations):
        return If(is_short, block(replace(serial, is_remainder=True)), vectors, loc=loop.loc)
    return vectors


class _StripWriter:
    def __init__(
        self, out: list[Stmt], loop: For, lanes: int, cpu: Cpu, names: Temporaries
    ) -> None:
        self._out, self._loop, self._names = out, loop, names
        self._lane_bits = min(max(cpu.vector_bytes * 8 // lanes, 8), 64)
        self._updates = accumulators(loop.body)
        # They hold each accumulator's result in each lane.
        self._partials: dict[Buffer, Buffer] = {}
        self._body = BodyWidener(Divergence(loop.var, loop.body), list(self._updates), names)

    def write(self, strip: Strip, *, is_remainder: bool) -> None:
        loop, loc = replace(self._loop, is_remainder=is_remainder), self._loop.loc
        if strip.width > 1:
            self._start_sums(strip.width)
        # An overlapping vector starts no later than this.
        last = sub(strip.count, strip.width)
        if strip.once:
            start = (
                add(strip.start, last) if strip.remainder is Remainder.OVERLAPPING else strip.start
            )
            body = block(Let(loop.var, start, loc=loc), *self._vector(strip, strip.count))
            known = isinstance(strip.count, Const)
            self._out.append(body if known else If(lt(0, strip.count), body, loc=loc))
        elif strip.remainder is not Remainder.EXACT:
            # It counts from 0, since the last step may pass the largest integer.
            done = self._names.fresh("done")
            offset = min_(done, last) if strip.remainder is Remainder.OVERLAPPING else done
            first = Let(loop.var, add(strip.start, offset), loc=loc)
            body = block(first, *self._vector(strip, min_(sub(strip.count, done), strip.width)))
            whole = For(done, Const(0), strip.count, body, strip.width, id=loop.id, loc=loc)
            self._out.append(replace(whole, is_remainder=is_remainder))
        else:
            stop = (Linear.of(strip.start) + Linear.of(strip.count)).expr()
            body = block(*self._vector(strip, Const(strip.width)))
            self._out.append(
                replace(loop, start=strip.start, stop=stop, body=body, step=strip.width)
            )

    def _vector(self, strip: Strip, active: Expr) -> tuple[Stmt, ...]:
        """Return the body for one vector, of which the first `active` lanes run."""
        loop, width = self._loop, strip.width
        if width == 1:
            return loop.body.body
        lane_type = Type("int", self._lane_bits if width < 128 else max(self._lane_bits, 32))
        out: list[Stmt] = []
        mask = Mask(width)
        if strip.remainder is Remainder.MASKED:
            in_range = lt(lane_numbers(width, lane_type), spread(cast(active, lane_type), width))
            mask = Mask(width, self._names.let(out, "active", in_range, loop.loc))
        counter = Ramp(loop.var, Const(1), width)
        values = Widener(width, lane_type, counter, {loop.var.name: counter}, dict(self._partials))
        return (*out, *self._body.block(loop.body, values, mask).body)

    def _start_sums(self, width: int) -> None:
        """Allocate the partial results, and take over those of a wider strip before."""
        for cell, update in self._updates.items():
            value = spread(identity(update.op, cell.type), width)
            if cell in self._partials:
                value = self._folded(Load(self._partials[cell]), update, width)
            self._partials[cell] = partial = Buffer(cell.name, value.type)
            loc = self._loop.loc
            self._out += Allocate(partial, loc=loc), Store(partial, (), value, loc=loc)

    def _folded(self, value: Expr, update: Binary, width: int) -> Expr:
        if value.type.lanes == width:
            return value
        starts = range(0, value.type.lanes, width)
        pieces: list[Expr] = [Shuffle(value, value, tuple(range(at, at + width))) for at in starts]
        return reduce(lambda a, b: replace(update, a=a, b=b), pieces)

    def fold_sums(self) -> None:
        for cell, partial in self._partials.items():
            update = self._updates[cell]
            lanes = partial.type.lanes
            narrowed = self._folded(Load(partial), update, lanes & -lanes)
            total = replace(update, a=Load(cell), b=Reduce(update.op, narrowed))
            self._out.append(Store(cell, (), total, loc=self._loop.loc))
