"""Cuts a loop's range into strips of whole vectors and a tail."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from tilery.cpu import Cpu
from tilery.ir.build import add, block, cast, lt, max_, min_, mod, sub
from tilery.ir.effects import effects
from tilery.ir.expressions import (
    Binary,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Ramp,
    Reduce,
    Shuffle,
)
from tilery.ir.linear import Linear
from tilery.ir.reductions import identity
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt, Store
from tilery.ir.types import Type
from tilery.passes.vectorise.body import BodyWidener
from tilery.passes.vectorise.branches import tidy_branches
from tilery.passes.vectorise.cost import cost
from tilery.passes.vectorise.divergence import Divergence
from tilery.passes.vectorise.masks import Mask
from tilery.passes.vectorise.obstacles import accumulators
from tilery.passes.vectorise.temporaries import Temporaries
from tilery.passes.vectorise.widen import Widener, lane_numbers, spread

ONE_COPY_COST = 100  # a dearer body is not repeated for the tail, if masks are cheap


@dataclass(frozen=True)
class _Strip:
    """`count` iterations from `start`, `width` at a time."""

    start: Expr
    count: Expr
    width: int
    masked: bool = False  # the width may not divide the count
    once: bool = False  # the count is at most the width


def strip_mine(loop: For, lanes: int, copies: int, cpu: Cpu, names: Temporaries) -> Stmt:
    out: list[Stmt] = []
    strips = _plan(out, loop, lanes, copies, cpu, names)
    loop = replace(loop, body=tidy_branches(loop.body))
    writer = _StripWriter(out, loop, lanes, cpu, names)
    for strip in strips:
        writer.write(strip)
    writer.fold_sums()
    return Block(tuple(out), loc=loop.loc)


def _plan(
    out: list[Stmt], loop: For, lanes: int, copies: int, cpu: Cpu, names: Temporaries
) -> list[_Strip]:
    wide = lanes * copies
    # Without instructions for it, a masked access to bytes is a branch for each lane.
    narrow = any(buffer.rank and buffer.type.bits < 32 for buffer in effects(loop.body).uses)
    tail = 1 if narrow and not cpu.fast_masks else lanes
    start = names.let(out, "start", loop.start, loop.loc)
    length = Linear.of(loop.stop) - Linear.of(loop.start)
    if not length.terms:
        return _constant_strips(start, max(length.constant, 0), wide, tail)

    count = names.let(out, "count", sub(max_(loop.stop, start), start), loop.loc)
    if tail > 1 and _is_at_most(length, lanes):
        return [_Strip(start, count, lanes, masked=True, once=True)]
    if copies == 1 and cpu.fast_masks and cost(loop.body) > ONE_COPY_COST:
        return [_Strip(start, count, lanes, masked=True)]
    whole = names.let(out, "whole", sub(count, mod(count, wide)), loop.loc)
    rest = _Strip(add(start, whole), sub(count, whole), tail, masked=tail > 1, once=tail == wide)
    return [_Strip(start, whole, wide), rest]


def _constant_strips(start: Expr, count: int, wide: int, tail: int) -> list[_Strip]:
    rest = count % wide
    whole = count - rest
    width = rest if rest.bit_count() == 1 and wide % rest == 0 else tail
    strips = [
        _Strip(start, Const(whole), wide, once=whole == wide),
        _Strip(add(start, whole), Const(rest), width, masked=rest % width > 0, once=rest <= width),
    ]
    return [strip for strip in strips if strip.count != Const(0)]


def _is_at_most(length: Linear, limit: int) -> bool:
    if not length.terms:
        return length.constant <= limit
    for term, coefficient in length.terms.items():
        if isinstance(term, Binary) and (term.op, coefficient) in ((Op.MIN, 1), (Op.MAX, -1)):
            others = length - Linear({term: coefficient})
            bounds = (others + Linear.of(side) * coefficient for side in (term.a, term.b))
            if any(_is_at_most(bound, limit) for bound in bounds):
                return True
    return False


class _StripWriter:
    def __init__(
        self, out: list[Stmt], loop: For, lanes: int, cpu: Cpu, names: Temporaries
    ) -> None:
        self._out, self._loop, self._names = out, loop, names
        self._lane_bits = min(max(cpu.vector_bytes * 8 // lanes, 8), 64)
        self._updates = accumulators(loop.body)
        self._partials: dict[Buffer, Buffer] = {}  # each accumulator's result in each lane
        self._body = BodyWidener(Divergence(loop.var, loop.body), list(self._updates), names)

    def write(self, strip: _Strip) -> None:
        loop, loc = self._loop, self._loop.loc
        if strip.width > 1:
            self._start_sums(strip.width)
        if strip.once:
            first = Let(loop.var, strip.start, loc=loc)
            body = block(first, *self._vector(strip, strip.count))
            known = isinstance(strip.count, Const)
            self._out.append(body if known else If(lt(0, strip.count), body, loc=loc))
        elif strip.masked:
            # Counting from 0, since the last step may pass the largest integer.
            done = self._names.fresh("done")
            first = Let(loop.var, add(strip.start, done), loc=loc)
            body = block(first, *self._vector(strip, min_(sub(strip.count, done), strip.width)))
            self._out.append(
                For(done, Const(0), strip.count, body, strip.width, id=loop.id, loc=loc)
            )
        else:
            stop = (Linear.of(strip.start) + Linear.of(strip.count)).expr()
            body = block(*self._vector(strip, Const(strip.width)))
            self._out.append(
                replace(loop, start=strip.start, stop=stop, body=body, step=strip.width)
            )

    def _vector(self, strip: _Strip, active: Expr) -> tuple[Stmt, ...]:
        """The body for one vector, of which the first `active` lanes run."""
        loop, width = self._loop, strip.width
        if width == 1:
            return loop.body.body
        lane_type = Type("int", self._lane_bits if width < 128 else max(self._lane_bits, 32))
        out: list[Stmt] = []
        mask = Mask(width)
        if strip.masked:
            in_range = lt(lane_numbers(width, lane_type), spread(cast(active, lane_type), width))
            mask = Mask(width, self._names.let(out, "active", in_range, loop.loc))
        counter = Ramp(loop.var, Const(1), width)
        values = Widener(width, lane_type, counter, {loop.var.name: counter}, dict(self._partials))
        return (*out, *self._body.block(loop.body, values, mask).body)

    def _start_sums(self, width: int) -> None:
        """A strip takes over the partial results of a wider one before it."""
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
