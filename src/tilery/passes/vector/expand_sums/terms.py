"""Reaches the terms of a sum by their numbers, however many loops the sum has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import reduce
from itertools import pairwise

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects, reads_memory
from tilery.analysis.integers.boxes import tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.pairwise import LEAF, PairwiseSum
from tilery.analysis.strides import byte_strides, mentions, slope
from tilery.ir.build import (
    TRUE,
    add,
    all_of,
    ceildiv,
    eq,
    floordiv,
    le,
    max_,
    min_,
    mod,
    mul,
    select,
    sub,
)
from tilery.ir.expressions import Const, Expr, Load
from tilery.ir.statements import Allocate, Bind, LoopKind
from tilery.ir.visit import Node, rewrite, walk
from tilery.passes.vector.expand_sums.leaves import AddTerm
from tilery.passes.vector.expand_sums.writer import SumWriter


class Terms:
    """A *row* is a run of the innermost loop. Rows that leave no gaps in memory count as one."""

    def __init__(self, code: SumWriter, found: PairwiseSum, declarations: Declarations) -> None:
        self._code, self._sum = code, found
        self._starts = [code.let("start", loop.start) for loop in found.loops]
        self._lengths = [
            code.let("length", max_(tidy(sub(loop.stop, loop.start)), 0)) for loop in found.loops
        ]
        self.count = code.let("count", reduce(mul, self._lengths))
        self._width = self._lengths[-1]
        if len(found.loops) > 1 and (is_flat := self._flatness(declarations)):
            self._width = code.let("width", select(is_flat, self.count, self._width))

    def _flatness(self, declarations: Declarations) -> Expr | None:
        """Return the test that the innermost counter can run on through all the rows.

        It can if each row that is read ends where the next begins. Return None if that is unlikely.
        """
        counters, body = [loop.var for loop in self._sum.loops], self._sum.body
        if not effects(rewrite(body, _without_subscripts)).names.isdisjoint(
            counter.name for counter in counters
        ):
            return None
        tests = []
        for load in dict.fromkeys(x for x in walk(body) if isinstance(x, Load)):
            if not any(mentions(counter, load) for counter in counters):
                continue
            steps = list(self._steps(load, declarations.get(load.buffer)))
            if len(steps) < len(counters):
                return None
            for (outer, inner), length in zip(pairwise(steps), self._lengths[1:], strict=True):
                tests.append(eq(outer, mul(inner, length)))
        return all_of(dict.fromkeys(tests))

    def _steps(self, load: Load, declaration: Allocate | Bind | None) -> Iterator[Expr]:
        """Yield the bytes that each loop moves a load by, up to one that leaves gaps or repeats."""
        strides = byte_strides(declaration) if declaration else ()
        for position, loop in enumerate(self._sum.loops):
            moved = [n for n, index in enumerate(load.indices) if slope(index, loop.var) != 0]
            if not strides or len(moved) != 1 or reads_memory(strides[moved[0]]):
                return
            index = load.indices[moved[0]]
            if slope(index, loop.var) != 1 or (position and Linear.of(index).constant):
                return
            yield strides[moved[0]]

    def add(self, number: Expr, target: Load) -> None:
        """Add a term to an element. With several loops, this takes divisions."""
        counters = self._counters(*self._unravelled(number, self._lengths))
        self._code.emit(self._sum.add_term(self._code.names, counters, target))

    def in_one_row(self, first: Expr, count: Expr) -> tuple[Expr, Expr, AddTerm]:
        """Return the test that some terms lie in one row, and how to reach them if it holds.

        That is the first one's place in the row, and what adds the term of a place.
        """
        if len(self._lengths) == 1:
            return TRUE, first, self.add
        code = self._code
        row = code.let("row", floordiv(first, self._width))
        place = code.let("place", sub(first, mul(row, self._width)))
        outer = self._unravelled(row, self._lengths[:-1])

        def add_term(place: Expr, target: Load) -> None:
            code.emit(self._sum.add_term(code.names, self._counters(*outer, place), target))

        return le(add(place, count), self._width), place, add_term

    def buffered(self, first: Expr, count: Expr) -> AddTerm:
        """Compute the terms of up to two leaves, and return what adds them, numbered from 0."""
        code, terms = self._code, self._code.array("terms", self._sum.total.type, 2 * LEAF)
        stop, width = code.let("stop", add(first, count)), self._width
        outermost = self._sum.loops[0]
        vector = {"kind": LoopKind.VECTOR, "lanes": outermost.lanes, "copies": outermost.copies}

        def fill(outer: list[Expr], start: Expr, end: Expr, shift: Expr) -> None:
            with code.loop("term", start, end, **(vector if outermost.lanes else {})) as term:
                target = Load(terms, (add(term, shift),))
                code.emit(self._sum.store_term(code.names, self._counters(*outer, term), target))

        if len(self._lengths) == 1:
            fill([], first, stop, sub(0, first))
        else:
            with code.loop("row", floordiv(first, width), ceildiv(stop, width)) as row:
                before = code.let("before", mul(row, width))
                bounds = max_(sub(first, before), 0), min_(sub(stop, before), width)
                outer = self._unravelled(row, self._lengths[:-1])
                fill(outer, *bounds, code.let("shift", sub(before, first)))
        return lambda number, target: code.set(target, add(target, Load(terms, (number,))))

    def gathered(self, most: int) -> AddTerm:
        """Compute all the terms by scalar loops, and return what adds them. There are not many."""
        code, terms = self._code, self._code.array("terms", self._sum.total.type, most)
        number: Expr = Const(0)
        offsets = []
        with ExitStack() as loops:
            for length in self._lengths:
                loop = code.loop("offset", Const(0), length, is_remainder=True)
                offsets.append(loops.enter_context(loop))
                number = add(mul(number, length), offsets[-1])
            target = Load(terms, (number,))
            code.emit(self._sum.store_term(code.names, self._counters(*offsets), target))
        return lambda number, target: code.set(target, add(target, Load(terms, (number,))))

    def _counters(self, *offsets: Expr) -> list[Expr]:
        return [tidy(add(*pair)) for pair in zip(self._starts, offsets, strict=True)]

    def _unravelled(self, number: Expr, lengths: list[Expr]) -> list[Expr]:
        """Return how far nested loops of these lengths have counted in some iteration."""
        offsets = []
        for length in reversed(lengths[1:]):
            offsets.append(self._code.let("offset", mod(number, length)))
            number = self._code.let("number", floordiv(number, length))
        return [number, *reversed(offsets)]


def _without_subscripts(node: Node) -> Node:
    return Load(node.buffer, (Const(0),) * len(node.indices)) if isinstance(node, Load) else node
