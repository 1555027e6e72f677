"""Cuts a box of independent iterations into tasks, as many as the work and the threads call for.

The transforms that make tiles or threads all use this.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import Span, box_of
from tilery.ir.build import (
    add,
    all_of,
    block,
    cast,
    ceildiv,
    div,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mod,
    mul,
    select,
)
from tilery.ir.expressions import Buffer, Const, Expr, Load, ThreadCount, Var
from tilery.ir.statements import Allocate, Block, For, If, Let, LoopKind, Stmt, Store
from tilery.ir.types import FLOAT64, INDEX
from tilery.location import Location
from tilery.remarks import Topic
from tilery.schedule.nest import NestContext

_FINER = 4  # Pieces whose work depends on data are so many times as short.


@dataclass(frozen=True)
class TaskAxis:
    span: Span
    grain: int = 1  # Every piece but the last is a multiple of this.
    cap: Expr | None = None  # No piece is longer. It is a multiple of the grain.


@dataclass(frozen=True)
class Task:
    context: NestContext
    spans: list[Span]  # None of them is empty.
    number: Expr


def task_count(context: NestContext, work: Expr, most: Expr) -> Expr:
    """Return as many tasks, up to `most`, as keep each worth its overhead."""
    affordable = div(work, max(context.options.tuning.thread_threshold / 2, 1))
    return max_(cast(min_(affordable, cast(most, FLOAT64)), INDEX), 1)


def in_tasks(
    context: NestContext,
    axes: Sequence[TaskAxis],
    work: Expr,
    body_of: Callable[[Task], Stmt],
    loc: Location | None,
    per_thread: int,
    max_duplicated_nodes: int = 0,
) -> Stmt:
    """Return a loop over tasks. The earlier axes are the first to be cut for threads.

    Within another loop, a small task is also inlined, so that short runs of it make no call.
    """
    cutter = Cutter(context, axes)
    if not context.may_thread(work):
        return cutter.loop(body_of, loc)
    test: list[Stmt] = []
    amount = context.let(test, "work", work)
    enough = context.let(test, "enough", context.repays_threads(amount))
    cutter.share(enough, task_count(context, amount, mul(ThreadCount(), per_thread)), ThreadCount())
    loop = cutter.loop(body_of, loc, threaded_if=enough)
    uncut = all(axis.cap is None for axis in axes)
    if context.in_loop and uncut and cutter.body.node_count <= max_duplicated_nodes:
        return block(*test, If(enough, block(*cutter.out, loop), cutter.whole()))
    return block(*test, *cutter.out, loop)


class Cutter:
    """Writes to `out` the statements that size the pieces."""

    def __init__(self, context: NestContext, axes: Sequence[TaskAxis]) -> None:
        self._context, self._axes = context, axes
        self.out: list[Stmt] = []
        self._lengths = [max_(axis.span.length, 0) for axis in axes]
        self._sizes = [axis.cap or length for axis, length in zip(axes, self._lengths, strict=True)]
        self._counts = [
            ceildiv(length, axis.cap) if axis.cap else min_(length, 1)
            for axis, length in zip(axes, self._lengths, strict=True)
        ]
        self._spans = [
            Span(context.names.fresh("first"), context.names.fresh("stop")) for _ in axes
        ]
        self.body: Stmt = Block()

    @property
    def count(self) -> Expr:
        return reduce(mul, self._counts)

    def share(self, condition: Expr, wanted: Expr, threads: Expr | None = None) -> None:
        """If the condition holds, cut into about this many even pieces, and as many per thread."""
        context = self._context
        finer: list[Stmt] = []
        wanted = context.let(finer, "wanted", wanted)
        sizes, counts = self._in_cells("size", self._sizes), self._in_cells("count", self._counts)
        self._sizes, self._counts = [*map(Load, sizes)], [*map(Load, counts)]
        for axis, length, size, count in zip(self._axes, self._lengths, sizes, counts, strict=True):
            pieces = mul(Load(count), ceildiv(wanted, self.count))
            if threads and axis is self._axes[0]:
                # Few long tasks leave a thread idle at the end, unless each gets as many.
                rounded = mul(ceildiv(pieces, threads), threads)
                pieces = select(lt(threads, pieces), rounded, pieces)
            even = mul(ceildiv(ceildiv(length, pieces), axis.grain), axis.grain)
            finer += Store(size, (), even), Store(count, (), ceildiv(length, Load(size)))
        self.out.append(If(condition, block(*finer)))
        self._sizes = [context.let(self.out, "size", size) for size in self._sizes]
        self._counts = [context.let(self.out, "count", count) for count in self._counts]

    def share_finely(self, work: Expr, most: int) -> Expr:
        """Cut into short pieces, if the work repays threads. Return the test that it does."""
        amount = self._context.let(self.out, "work", work)
        enough = self._context.let(self.out, "enough", self._context.repays_threads(amount))
        self.share(enough, task_count(self._context, mul(amount, _FINER), Const(most)))
        return enough

    def _in_cells(self, name: str, values: Sequence[Expr]) -> list[Buffer]:
        cells = [Buffer(name, INDEX) for _ in values]
        for cell, value in zip(cells, values, strict=True):
            self.out += Allocate(cell), Store(cell, (), value)
        return cells

    def loop(
        self, body_of: Callable[[Task], Stmt], loc: Location | None, threaded_if: Expr | None = None
    ) -> For:
        """Return the loop over the pieces. It is serial unless `threaded_if` is given."""
        context, number = self._context, self._context.names.fresh("task")
        lets: list[Stmt] = []
        rest: Expr = number
        for n in reversed(range(len(self._axes))):
            whole, part, size = self._axes[n].span, self._spans[n], self._sizes[n]
            position = mod(rest, self._counts[n]) if n else rest
            rest = context.let(lets, "rest", floordiv(rest, self._counts[n])) if n else rest
            lets += _declare(
                part, add(whole.start, mul(position, size)), min_(add(part.start, size), whole.stop)
            )
            facts = (
                le(whole.start, part.start),
                lt(part.start, part.stop),
                le(part.stop, whole.stop),
            )
            context = context.knowing(*facts, bounded=[part.start, part.stop])
        inner = replace(context, threads=context.threads and threaded_if is None)
        self.body = body_of(Task(inner, self._spans, number))
        loop = For(number, Const(0), self.count, block(*lets, self.body), loc=loc)
        if threaded_if is None:
            return loop
        context.remark(Topic.THREADING, loc, "runs on threads when there is enough work")
        return replace(loop, kind=LoopKind.PARALLEL, threaded_if=threaded_if)

    def whole(self) -> Block:
        """Return the body run once, over the whole box."""
        pairs = list(zip(self._spans, self._axes, strict=True))
        lets = [
            let for part, axis in pairs for let in _declare(part, axis.span.start, axis.span.stop)
        ]
        return block(
            *lets, If(all_of(lt(part.start, part.stop) for part, _ in pairs), block(self.body))
        )


def _declare(span: Span, start: Expr, stop: Expr) -> list[Stmt]:
    assert isinstance(span.start, Var) and isinstance(span.stop, Var)
    return [Let(span.start, start), Let(span.stop, stop)]


def restricted(loops: Sequence[For], spans: Sequence[Span]) -> For:
    """Return perfectly nested loops cut down to their spans in a task."""
    box = box_of(loops)
    body = loops[-1].body
    for loop, span in reversed(list(zip(loops, spans, strict=True))):
        rectangular = box[loop.var] == Span(loop.start, loop.stop)
        part = replace(loop, start=span.start, stop=span.stop) if rectangular else span.clip(loop)
        outer = replace(part, body=body)
        body = block(outer)
    return outer
