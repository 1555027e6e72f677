"""Deals the iterations of independent loops to workgroups and their invocations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tilery.analysis.integers.boxes import Box, box_of
from tilery.ir.build import (
    add,
    all_of,
    and_,
    block,
    ceildiv,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mod,
    mul,
    shl,
    shr,
    sub,
)
from tilery.ir.expressions import Const, Expr, Unary, UnaryOp, Var
from tilery.ir.grids import GROUP, LOCAL
from tilery.ir.statements import For, If, Let, Stmt
from tilery.polyhedral.scop import Loop
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import jumps

GROUP_BITS = 7
GROUP_SIZE = 1 << GROUP_BITS  # the most that every device allows
_ROW_BITS = 2  # a workgroup spans up to four rows, which share their neighbours' cache lines


def bits_for(length: Expr) -> Expr:
    """The logarithm of the least power of two that holds so many."""
    return sub(64, Unary(UnaryOp.LEADING_ZEROS, sub(max_(length, 1), 1)))


def low_bits(value: Expr, count: Expr) -> Expr:
    return and_(value, sub(shl(1, count), 1))


def along_memory(nest: Nest, loops: Sequence[Loop]) -> Loop:
    """The loop whose neighbouring iterations most often touch neighbouring elements."""
    return min(reversed(loops), key=lambda loop: jumps(nest, nest.deepest, loop.var))


def is_inside(loops: Sequence[For]) -> Expr:
    return all_of(and_(le(x.start, x.var), lt(x.var, x.stop)) for x in loops)


def unflattened(number: Expr, counters: Sequence[Var], box: Box) -> list[Stmt]:
    """Sets the counters to the point of that number. Past the last, the first one is outside."""
    lets: list[Stmt] = []
    for counter in reversed(counters):
        span, length = box[counter], max_(box[counter].length, 1)
        own = number if counter == counters[0] else mod(number, length)
        lets.append(Let(counter, add(span.start, own)))
        number = floordiv(number, length)
    return lets


def volume(counters: Sequence[Var], box: Box) -> Expr:
    one: Expr = Const(1)
    return reduce(mul, (max_(box[counter].length, 0) for counter in counters), one)


class Cover:
    """A workgroup's shape is chosen at run time, so that a short axis wastes few invocations."""

    def __init__(
        self,
        context: NestContext,
        loops: Sequence[For],
        across: Var | None,
        bits: Expr | None = None,
    ) -> None:
        """Neighbouring invocations differ in `across`. A workgroup takes `2 ** bits` points."""
        self.before: list[Stmt] = []  # for the host
        self._context, self._loops, self._box = context, loops, box_of(loops)
        others = [loop.var for loop in loops if loop.var != across]
        self._axes = [[across] if across else [], others[-1:], others[:-1]]
        lengths = [self._let("length", volume(axis, self._box)) for axis in self._axes]
        left = bits or Const(GROUP_BITS)
        for_rows = min_(bits_for(mul(lengths[1], lengths[2])), _ROW_BITS)
        x = self._let("bits", min_(bits_for(lengths[0]), max_(sub(left, for_rows), 0)))
        y = self._let("bits", min_(bits_for(lengths[1]), sub(left, x)))
        self._bits = x, y, self._let("bits", sub(sub(left, x), y))
        self._needed = [
            self._let("groups", ceildiv(length, shl(1, count)))
            for length, count in zip(lengths, self._bits, strict=True)
        ]
        self.groups: tuple[Expr, ...] = tuple(self._needed)

    def limit(self, most: Expr) -> None:
        """With fewer workgroups, each takes several turns."""
        groups = []
        for needed in self._needed:
            groups.append(self._let("groups", min_(needed, most)))
            most = floordiv(most, max_(groups[-1], 1))
        self.groups = tuple(groups)

    @property
    def group_count(self) -> Expr:
        return reduce(mul, self.groups)

    @property
    def group_number(self) -> Expr:
        (x, y, z), (width, height, _) = GROUP, self.groups
        return add(x, mul(width, add(y, mul(height, z))))

    def counters(self, group: Sequence[Expr] = GROUP, local: Expr = LOCAL) -> list[Stmt]:
        """Their lets. The point may be outside the loops, and then `inside` is false."""
        lets: list[Stmt] = []
        for counters, bits, number in zip(self._axes, self._bits, group, strict=True):
            place = add(shl(number, bits), low_bits(local, bits))
            lets += unflattened(place, counters, self._box)
            local = shr(local, bits)
        return lets

    def inside(self, local: Expr = LOCAL) -> Expr:
        """The invocations that are left over go along the last axis, though it has no loop."""
        spare = [] if self._axes[2] else [le(shr(local, add(*self._bits[:2])), 0)]
        return all_of([*spare, is_inside(self._loops)])

    def each_point(self, *body: Stmt) -> Stmt:
        """Runs the body for this invocation's iterations."""
        run = If(self.inside(), block(*body))
        if self.groups == tuple(self._needed):
            return block(*self.counters(), run)
        turns = [self._context.names.fresh("turn") for _ in GROUP]
        axes = list(zip(GROUP, turns, self.groups, self._needed, self._axes, strict=True))
        group = [add(own, mul(turn, count)) if axis else own for own, turn, count, _, axis in axes]
        code: Stmt = block(*self.counters(group), run)
        for own, turn, count, needed, axis in axes:
            if axis:
                code = For(turn, Const(0), ceildiv(sub(needed, own), count), block(code))
        return code

    def _let(self, stem: str, value: Expr) -> Var:
        return self._context.let(self.before, stem, value)
