"""Assign the iterations of independent loops to workgroups and their invocations."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile

from tilery.analysis.integers.boxes import Box, Span, box_of, tidy
from tilery.ir.build import (
    add,
    all_of,
    and_,
    block,
    cast,
    ceildiv,
    eq,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mul,
    select,
    shl,
    shr,
    sub,
)
from tilery.ir.copying import Copier
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Op, Unary, UnaryOp, Var
from tilery.ir.grids import GROUP, LOCAL
from tilery.ir.statements import Block, For, If, Let, Stmt
from tilery.ir.types import INDEX, UINT32, UINT64
from tilery.ir.visit import flattened, substitute
from tilery.polyhedral.scop import Loop
from tilery.schedule.gpu.coarsening import ONE_EACH, Coarsening, copies_of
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


def high_bits(local: Expr, count: Expr) -> Expr:
    """Return an invocation's number without its lowest bits. A GPU shifts only 32 bits at once."""
    return cast(shr(cast(local, UINT32), cast(count, UINT32)), INDEX)


def along_memory(nest: Nest, loops: Sequence[Loop]) -> Loop:
    """Return the loop whose neighbouring iterations most often touch neighbouring elements."""
    return min(reversed(loops), key=lambda loop: jumps(nest, nest.deepest, loop.var))


def is_inside(loops: Sequence[For]) -> Expr:
    return all_of(and_(le(x.start, x.var), lt(x.var, x.stop)) for x in loops)


def unflattened(
    number: Expr, counters: Sequence[Var], box: Box, inverses: Mapping[Var, Expr] | None = None
) -> list[Stmt]:
    """Return lets of the counters of a numbered point. Past the last, the first is too large.

    With the inverse of each later counter's length, no division is needed.
    """
    lets: list[Stmt] = []
    for counter in reversed(counters[1:]):
        length = max_(box[counter].length, 1)
        quotient = floordiv(number, length)
        if inverses:  # The product falls short of the quotient by at most 1.
            low = cast(Binary(Op.MUL_HIGH, cast(number, UINT64), inverses[counter]), INDEX)
            quotient = add(low, cast(le(length, sub(number, mul(low, length))), INDEX))
        lets.append(Let(rest := Var(f"#above_{counter.name}"), quotient))
        lets.append(Let(counter, add(box[counter].start, sub(number, mul(rest, length)))))
        number = rest
    return [*lets, *(Let(first, add(box[first].start, number)) for first in counters[:1])]


def _inverse(length: Expr) -> Expr:
    return floordiv(Const(UINT64.limits[1], type=UINT64), cast(max_(length, 1), UINT64))


def slow_counters(axes: GridAxes) -> list[Var]:
    """Return the counters, other than the fastest, that have an axis of the grid to themselves."""
    return [axis[0] for axis in reversed(_grouped(axes)[1:]) if len(axis) == 1]


def _grouped(axes: GridAxes) -> list[list[Var]]:
    """Return the counters along each of the grid's three axes."""
    others = [counter for counter in axes.counters if counter != axes.fastest]
    return [[axes.fastest], others[-1:], others[:-1]]


def volume(counters: Sequence[Var], box: Box) -> Expr:
    one: Expr = Const(1)
    return reduce(mul, (max_(box[counter].length, 0) for counter in counters), one)


class GridMapping:
    """Shapes the workgroups at run time, so that a short axis wastes few invocations."""

    def __init__(
        self,
        nest: Nest,
        axes: GridAxes,
        bits: Expr | None = None,
        coarsening: Coarsening = ONE_EACH,
    ) -> None:
        """Give each workgroup `2 ** bits` places: by default, one for each invocation."""
        self.before: list[Stmt] = []  # The host runs these ahead of the grid.
        self._context, self._loops = nest.context, [loop.node for loop in axes.loops(nest)]
        self._box, self._axes, self._coarsening = box_of(self._loops), _grouped(axes), coarsening
        self._inverses = {
            x: self._let("inverse", _inverse(self._box[x].length)) for x in self._axes[2][1:]
        }
        lengths = [self._let("length", volume(axis, self._box)) for axis in self._axes]
        left = bits or Const(axes.workgroup_bits)
        for_rows = min_(bits_for(mul(lengths[1], lengths[2])), axes.row_bits)
        x = self._let("bits", min_(bits_for(lengths[0]), max_(sub(left, for_rows), 0)))
        y = self._let("bits", min_(bits_for(lengths[1]), sub(left, x)))
        self._bits = x, y, self._let("bits", sub(sub(left, x), y))
        widths = [self._let("width", shl(1, count)) for count in self._bits]
        self._masks = [self._let("mask", sub(width, 1)) for width in widths]
        # An invocation's iterations are so far apart, and a workgroup's span so much of each axis.
        self._steps, self._spans = self._spread(widths, lengths)
        self._needed = [
            self._let("groups", ceildiv(length, span))
            for length, span in zip(lengths, self._spans, strict=True)
        ]
        self.groups: tuple[Expr, ...] = tuple(self._needed)

    def _spread(
        self, widths: Sequence[Expr], lengths: Sequence[Expr]
    ) -> tuple[dict[Var, Expr], list[Expr]]:
        count, along = self._coarsening.count, self._coarsening.along
        steps: dict[Var, Expr] = {}
        if along:
            steps[along] = Const(1)
        elif count > 1 and self._axes[1]:
            # Rows are better, unless they are few: a row's last workgroup is seldom full.
            by_rows = le(min_(lengths[0], mul(widths[1], count * count)), lengths[1])
            steps[self._axes[0][0]] = self._let("step", select(by_rows, 0, widths[0]))
            steps[self._axes[1][0]] = self._let("step", select(by_rows, widths[1], 0))
        elif count > 1:
            steps[self._axes[0][0]] = widths[0]
        spans = list(widths)
        for n, axis in enumerate(self._axes):
            if axis and (step := steps.get(axis[0])):
                spans[n] = self._let("span", mul(widths[n], select(eq(step, 0), 1, count)))
        return steps, spans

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
        return self.number_of(GROUP)

    def number_of(self, group: Sequence[Expr]) -> Expr:
        (x, y, z), (width, height, _) = group, self.groups
        return add(x, mul(width, add(y, mul(height, z))))

    def counters(self, group: Sequence[Expr] = GROUP, local: Expr = LOCAL) -> list[Stmt]:
        """Return the counters' lets. They may lie outside the loops, and then `inside` is false."""
        lets: list[Stmt] = []
        for n, (counters, number) in enumerate(zip(self._axes, group, strict=True)):
            own = and_(local, self._masks[n])
            own = mul(own, self._coarsening.count) if self._coarsening.along in counters else own
            place = add(mul(number, self._spans[n]), own)
            lets += unflattened(place, counters, self._box, self._inverses)
            local = high_bits(local, self._bits[n])
        return lets

    def inside(self, local: Expr = LOCAL) -> Expr:
        """Return the test that an invocation has an iteration. Spare ones lie on the last axis."""
        tests = [] if self._axes[2] else [eq(high_bits(local, add(*self._bits[:2])), 0)]
        tests += (le(x.start, x.var) for x in self._loops if x.start != self._box[x.var].start)
        return all_of([*tests, *(lt(x.var, x.stop) for x in self._loops)])

    def _at_one_place(self, body: Block) -> Stmt:
        """Return code that runs the iteration at the counters, and those that go with it."""
        one, count, names = If(self.inside(), body), self._coarsening.count, self._context.names
        if count == 1:
            return one

        def iteration(n: Expr) -> dict[str, Expr]:
            return {x.name: tidy(add(x, mul(n, step))) for x, step in self._steps.items()}

        iterations = [iteration(Const(n)) for n in range(count)]
        is_box = all(self._box[x.var] == Span(x.start, x.stop) for x in self._loops)
        tested = iterations[-1:] if is_box else iterations
        n = names.fresh("iteration")
        at_edge = For(n, Const(0), Const(count), block(Copier(names, iteration(n)).copy(one)))
        are_inside = all_of(substitute(one.condition, x) for x in tested)
        return If(are_inside, copies_of(body, iterations, names), block(at_edge))

    def each_iteration(self, *body: Stmt) -> Stmt:
        """Return code that runs the body for each of this invocation's iterations."""
        run = self._at_one_place(block(*body))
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
