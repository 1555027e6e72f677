"""Describes how a statement's iterations differ from the box that holds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

from tilery.analysis.integers.affine import conjuncts
from tilery.analysis.integers.boxes import Box, Span, greatest, least, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions, slope
from tilery.ir.build import FALSE, add, all_of, le, lt, max_, min_, sub
from tilery.ir.expressions import Binary, Expr, Op, Unary, UnaryOp
from tilery.ir.types import INDEX
from tilery.polyhedral.scop import Loop, Statement


@dataclass(frozen=True)
class Constraints:
    # None of these is negative. They and the other conditions are free of the depth loops.
    margins: list[Expr] = field(default_factory=list)
    others: list[Expr] = field(default_factory=list)
    starts: list[Expr] = field(default_factory=list)  # These bound the one depth loop.
    stops: list[Expr] = field(default_factory=list)

    @property
    def inside(self) -> Expr:
        return all_of([*(le(0, margin) for margin in self.margins), *self.others])

    def everywhere_in(self, box: Box) -> Expr:
        """Return a sufficient condition for `inside` throughout the box."""
        return FALSE if self.others else all_of(le(0, least(m, box)) for m in self.margins)

    def somewhere_in(self, box: Box) -> Expr:
        """Return a necessary condition for `inside` anywhere in the box."""
        return all_of(le(0, greatest(margin, box)) for margin in self.margins)

    def depth_of_any(self, span: Span, box: Box) -> Span:
        """Return a range that holds the part of the span that any point of the box runs."""
        start = reduce(max_, (least(bound, box) for bound in self.starts), span.start)
        return Span(start, reduce(min_, (greatest(bound, box) for bound in self.stops), span.stop))

    def depth_of_all(self, span: Span, box: Box) -> Span:
        """Return a part of the span that every point of the box runs, never beyond its ends."""
        start = reduce(max_, (greatest(bound, box) for bound in self.starts), span.start)
        stop = reduce(min_, (least(bound, box) for bound in self.stops), span.stop)
        start = min_(start, span.stop) if self.starts else start
        return Span(start, max_(stop, start) if self.stops else stop)


def constraints_of(stmt: Statement, depth: Sequence[Loop]) -> Constraints | None:
    """Return None if the depth loops are bounded in a way that `Constraints` cannot hold."""
    found = Constraints()
    for control in stmt.controls:
        for condition in (part for whole in control.conditions for part in _parts(whole)):
            involved = [loop for loop in stmt.loops if mentions(loop.var, condition)]
            if isinstance(control, Loop) and involved == [control]:
                continue  # It is a side of the box.
            margin = _margin(condition)
            if not any(loop in depth for loop in involved):
                (found.margins if margin else found.others).append(margin or condition)
                continue
            counter = depth[0].var
            if margin is None or len(depth) > 1 or slope(margin, counter) not in (1, -1):
                return None
            if Linear.of(margin).coefficient(counter) == 1:
                found.starts.append(tidy(sub(counter, margin)))
            else:
                found.stops.append(tidy(add(add(margin, counter), 1)))
    return found


def _parts(condition: Expr) -> Iterator[Expr]:
    for part in conjuncts(condition):
        match part:
            case Binary(Op.LT | Op.LE as op, a, Binary(Op.MIN, b, c)):
                yield from (*_parts(Binary(op, a, b)), *_parts(Binary(op, a, c)))
            case Binary(Op.LT | Op.LE as op, Binary(Op.MAX, a, b), c):
                yield from (*_parts(Binary(op, a, c)), *_parts(Binary(op, b, c)))
            case Unary(UnaryOp.NOT, Binary(Op.LT | Op.LE as op, a, b)) if a.type == INDEX:
                yield from _parts(le(b, a) if op is Op.LT else lt(b, a))
            case _:
                yield part


def _margin(condition: Expr) -> Expr | None:
    """Return by how much an inequality holds, or None for any other condition."""
    match condition:
        case Binary(Op.LT | Op.LE as op, a, b) if a.type == INDEX:
            return tidy(sub(sub(b, a), int(op is Op.LT)))
    return None
