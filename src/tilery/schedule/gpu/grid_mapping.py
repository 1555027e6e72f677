"""Assign the iterations of independent loops to workgroups and their invocations."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile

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
from tilery.ir.expressions import Buffer, Const, Expr, Unary, UnaryOp, Var
from tilery.ir.grids import GROUP, LOCAL
from tilery.ir.statements import For, If, Let, Stmt
from tilery.ir.visit import flattened
from tilery.polyhedral.scop import Loop
from tilery.schedule.gpu.remark_text import iteration_name
from tilery.schedule.gpu.shader_support import limits_of
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import jumps
from tilery.targets.gpu import GpuPolicy


@dataclass(frozen=True)
class GridAxes:
    """The outer, perfectly nested loops that a directive maps to a grid."""

    counters: tuple[Var, ...]
    fastest: Var  # Neighbouring invocations differ in this one.
    workgroup_size: int
    row_bits: int = field(repr=False)  # A workgroup spans up to `2 ** row_bits` rows.

    @property
    def workgroup_bits(self) -> int:
        return self.workgroup_size.bit_length() - 1

    def loops(self, nest: Nest) -> list[Loop]:
        return [nest.perfect_loop(counter) for counter in self.counters]

    def describe(self, nest: Nest) -> str:
        return iteration_name(self.loops(nest), self.fastest)


def grid_axes(nest: Nest, loops: Sequence[Loop], policy: GpuPolicy) -> GridAxes:
    counters, fastest = tuple(loop.var for loop in loops), along_memory(nest, loops).var
    return GridAxes(counters, fastest, limits_of(nest).workgroup_size, policy.row_bits)


def loops_parallel_but_for(nest: Nest, buffers: Container[Buffer]) -> list[Loop]:
    """Return the outer perfect loops that carry dependences only through these buffers."""

    def is_parallel(loop: Loop) -> bool:
        return all(found.buffer in buffers for found in nest.dependences.carried_by(loop))

    return list(takewhile(is_parallel, nest.perfect_loops))


def around_only_loop(nest: Nest, outer: Loop) -> tuple[list[Stmt], Loop, list[Stmt]] | None:
    """Return the one loop in a loop's body, with the statements before and after it, or None."""
    body = flattened(outer.node.body)
    loops = [loop for loop in nest.scop.loops if any(loop.node is stmt for stmt in body)]
    if len(loops) != 1:
        return None
    position = body.index(loops[0].node)
    return list(body[:position]), loops[0], list(body[position + 1 :])


def context_inside(nest: Nest, loops: Sequence[Loop]) -> NestContext:
    return reduce(NestContext.inside, (loop.node for loop in loops), nest.context)


def bits_for(length: Expr) -> Expr:
    """Return the logarithm of the least power of two that is at least `length`."""
    return sub(64, Unary(UnaryOp.LEADING_ZEROS, sub(max_(length, 1), 1)))


def low_bits(value: Expr, count: Expr) -> Expr:
    return and_(value, sub(shl(1, count), 1))


def along_memory(nest: Nest, loops: Sequence[Loop]) -> Loop:
    """Return the loop whose neighbouring iterations most often touch neighbouring elements."""
    return min(reversed(loops), key=lambda loop: jumps(nest, nest.deepest, loop.var))


def is_inside(loops: Sequence[For]) -> Expr:
    return all_of(and_(le(x.start, x.var), lt(x.var, x.stop)) for x in loops)


def unflattened(number: Expr, counters: Sequence[Var], box: Box) -> list[Stmt]:
    """Return lets of the counters of a numbered point. Past the last, the first is too large."""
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


class GridMapping:
    """Shapes the workgroups at run time, so that a short axis wastes few invocations."""

    def __init__(self, nest: Nest, axes: GridAxes, bits: Expr | None = None) -> None:
        """Give each workgroup `2 ** bits` iterations: by default, one for each invocation."""
        self.before: list[Stmt] = []  # The host runs these ahead of the grid.
        self._context, self._loops = nest.context, [loop.node for loop in axes.loops(nest)]
        self._box = box_of(self._loops)
        others = [counter for counter in axes.counters if counter != axes.fastest]
        self._axes = [[axes.fastest], others[-1:], others[:-1]]
        lengths = [self._let("length", volume(axis, self._box)) for axis in self._axes]
        left = bits or Const(axes.workgroup_bits)
        for_rows = min_(bits_for(mul(lengths[1], lengths[2])), axes.row_bits)
        x = self._let("bits", min_(bits_for(lengths[0]), max_(sub(left, for_rows), 0)))
        y = self._let("bits", min_(bits_for(lengths[1]), sub(left, x)))
        self._bits = x, y, self._let("bits", sub(sub(left, x), y))
        self._needed = [
            self._let("groups", ceildiv(length, shl(1, count)))
            for length, count in zip(lengths, self._bits, strict=True)
        ]
        self.groups: tuple[Expr, ...] = tuple(self._needed)

    def limit(self, max_groups: Expr) -> None:
        """Use at most so many workgroups. Each then runs a grid-stride loop."""
        groups = []
        for needed in self._needed:
            groups.append(self._let("groups", min_(needed, max_groups)))
            max_groups = floordiv(max_groups, max_(groups[-1], 1))
        self.groups = tuple(groups)

    @property
    def group_count(self) -> Expr:
        return reduce(mul, self.groups)

    @property
    def group_number(self) -> Expr:
        (x, y, z), (width, height, _) = GROUP, self.groups
        return add(x, mul(width, add(y, mul(height, z))))

    def counters(self, group: Sequence[Expr] = GROUP, local: Expr = LOCAL) -> list[Stmt]:
        """Return the counters' lets. They may lie outside the loops, and then `inside` is false."""
        lets: list[Stmt] = []
        for counters, bits, number in zip(self._axes, self._bits, group, strict=True):
            place = add(shl(number, bits), low_bits(local, bits))
            lets += unflattened(place, counters, self._box)
            local = shr(local, bits)
        return lets

    def inside(self, local: Expr = LOCAL) -> Expr:
        """Return the test that an invocation has an iteration. Spare ones lie on the last axis."""
        spare = [] if self._axes[2] else [le(shr(local, add(*self._bits[:2])), 0)]
        return all_of([*spare, is_inside(self._loops)])

    def each_iteration(self, *body: Stmt) -> Stmt:
        """Return code that runs the body for each of this invocation's iterations."""
        run = If(self.inside(), block(*body))
        if self.groups == tuple(self._needed):
            return block(*self.counters(), run)
        strides = [self._context.names.fresh("stride") for _ in GROUP]
        axes = list(zip(GROUP, strides, self.groups, self._needed, self._axes, strict=True))
        group = [
            add(own, mul(stride, count)) if axis else own for own, stride, count, _, axis in axes
        ]
        code: Stmt = block(*self.counters(group), run)
        for own, stride, count, needed, axis in axes:
            if axis:
                code = For(stride, Const(0), ceildiv(sub(needed, own), count), block(code))
        return code

    def _let(self, stem: str, value: Expr) -> Var:
        return self._context.let(self.before, stem, value)
