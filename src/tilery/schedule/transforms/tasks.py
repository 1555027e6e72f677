"""Cuts a box of independent iterations into tasks, as many as the work and the threads call for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import Span, box_of
from tilery.ir.build import (
    add,
    all_of,
    and_,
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
from tilery.ir.visit import walk
from tilery.location import Location
from tilery.remarks import Topic
from tilery.schedule.site import Site

TASKS_PER_THREAD = 8
_INLINE_NODES = 120  # a body this small is repeated, so that short runs of it make no call


@dataclass(frozen=True)
class Axis:
    span: Span
    grain: int = 1  # every piece but the last is a multiple of this
    cap: Expr | None = None  # no piece is longer; a multiple of the grain


@dataclass(frozen=True)
class Task:
    site: Site
    spans: list[Span]  # none is empty
    number: Expr


def may_thread(site: Site, work: Expr) -> bool:
    small = isinstance(work, Const) and work.value < site.options.tuning.thread_threshold
    return site.threads and not small


def is_enough(site: Site, work: Expr) -> Expr:
    """Whether the work repays starting threads."""
    return and_(le(site.options.tuning.thread_threshold, work), lt(1, ThreadCount()))


def task_count(site: Site, work: Expr, most: Expr) -> Expr:
    """As many tasks as keep each worth its overhead."""
    affordable = div(work, max(site.options.tuning.thread_threshold / 2, 1))
    return max_(cast(min_(affordable, cast(most, FLOAT64)), INDEX), 1)


def in_tasks(
    site: Site,
    axes: Sequence[Axis],
    work: Expr,
    body_of: Callable[[Task], Stmt],
    loc: Location | None,
    per_thread: int = TASKS_PER_THREAD,
) -> Stmt:
    """The earlier axes are the first to be cut for threads."""
    cutter = Cutter(site, axes)
    if not may_thread(site, work):
        return cutter.loop(body_of, loc)
    test: list[Stmt] = []
    amount = site.let(test, "work", work)
    enough = site.let(test, "enough", is_enough(site, amount))
    cutter.share(enough, task_count(site, amount, mul(ThreadCount(), per_thread)), ThreadCount())
    loop = cutter.loop(body_of, loc, threaded_if=enough)
    uncut = all(axis.cap is None for axis in axes)
    if site.repeated and uncut and sum(1 for _ in walk(cutter.body)) <= _INLINE_NODES:
        return block(*test, If(enough, block(*cutter.out, loop), cutter.whole()))
    return block(*test, *cutter.out, loop)


class Cutter:
    """Writes to `out` the statements that size the pieces."""

    def __init__(self, site: Site, axes: Sequence[Axis]) -> None:
        self._site, self._axes = site, axes
        self.out: list[Stmt] = []
        self._lengths = [max_(axis.span.length, 0) for axis in axes]
        self._sizes = [axis.cap or length for axis, length in zip(axes, self._lengths, strict=True)]
        self._counts = [
            ceildiv(length, axis.cap) if axis.cap else min_(length, 1)
            for axis, length in zip(axes, self._lengths, strict=True)
        ]
        self._spans = [Span(site.names.fresh("first"), site.names.fresh("stop")) for _ in axes]
        self.body: Stmt = Block()

    @property
    def count(self) -> Expr:
        return reduce(mul, self._counts)

    def share(self, condition: Expr, wanted: Expr, threads: Expr | None = None) -> None:
        """If the condition holds, cut into about this many even pieces, and as many per thread."""
        site = self._site
        finer: list[Stmt] = []
        wanted = site.let(finer, "wanted", wanted)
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
        self._sizes = [site.let(self.out, "size", size) for size in self._sizes]
        self._counts = [site.let(self.out, "count", count) for count in self._counts]

    def _in_cells(self, name: str, values: Sequence[Expr]) -> list[Buffer]:
        cells = [Buffer(name, INDEX) for _ in values]
        for cell, value in zip(cells, values, strict=True):
            self.out += Allocate(cell), Store(cell, (), value)
        return cells

    def loop(
        self, body_of: Callable[[Task], Stmt], loc: Location | None, threaded_if: Expr | None = None
    ) -> For:
        site, number = self._site, self._site.names.fresh("task")
        lets: list[Stmt] = []
        rest: Expr = number
        for n in reversed(range(len(self._axes))):
            whole, part, size = self._axes[n].span, self._spans[n], self._sizes[n]
            position = mod(rest, self._counts[n]) if n else rest
            rest = site.let(lets, "rest", floordiv(rest, self._counts[n])) if n else rest
            lets += _declare(
                part, add(whole.start, mul(position, size)), min_(add(part.start, size), whole.stop)
            )
            facts = (
                le(whole.start, part.start),
                lt(part.start, part.stop),
                le(part.stop, whole.stop),
            )
            site = site.knowing(*facts, bounded=[part.start, part.stop])
        inner = replace(site, threads=site.threads and threaded_if is None)
        self.body = body_of(Task(inner, self._spans, number))
        loop = For(number, Const(0), self.count, block(*lets, self.body), loc=loc)
        if threaded_if is None:
            return loop
        site.remark(Topic.THREADING, loc, "runs on threads when there is enough work")
        return replace(loop, kind=LoopKind.PARALLEL, threaded_if=threaded_if)

    def whole(self) -> Block:
        """The body once, over the whole box."""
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
    """Perfectly nested loops, over their part of a task."""
    box = box_of(loops)
    body = loops[-1].body
    for loop, span in reversed(list(zip(loops, spans, strict=True))):
        rectangular = box[loop.var] == Span(loop.start, loop.stop)
        part = replace(loop, start=span.start, stop=span.stop) if rectangular else span.clip(loop)
        outer = replace(part, body=body)
        body = block(outer)
    return outer
