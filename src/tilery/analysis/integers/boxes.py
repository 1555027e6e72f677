"""Bounds on affine expressions, over the boxes that hold loops' iterations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, floordiv, lt, max_, min_, neg, select, sub
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, UnaryOp, Var
from tilery.ir.statements import For
from tilery.ir.visit import free_vars

_FAR = 1 << 60  # beyond any counter, and too far for the model to take for affine


@dataclass(frozen=True)
class Span:
    """`range(start, stop)`."""

    start: Expr
    stop: Expr

    @property
    def length(self) -> Expr:
        return tidy(sub(self.stop, self.start))

    def shifted(self, start: Expr | int, stop: Expr | int) -> Span:
        return Span(tidy(add(self.start, start)), tidy(add(self.stop, stop)))

    def clip(self, loop: For) -> For:
        """The loop over only those of its iterations that lie in the span."""
        return replace(loop, start=max_(loop.start, self.start), stop=min_(loop.stop, self.stop))


Box = Mapping[Var, Span]


def tidy(expr: Expr) -> Expr:
    return Linear.of(expr).expr()


def constant_trips(loop: For) -> int | None:
    length = Span(loop.start, loop.stop).length
    return max(int(length.value), 0) if isinstance(length, Const) else None


def box_of(loops: Iterable[For]) -> dict[Var, Span]:
    """For nested loops, outermost first: spans that mention none of their counters."""
    box: dict[Var, Span] = {}
    for loop in loops:
        box[loop.var] = Span(least(loop.start, box), greatest(loop.stop, box))
    return box


def hull(spans: Iterable[Span]) -> Span:
    """An empty span counts for nothing, wherever it lies."""
    distinct = list(dict.fromkeys(spans))
    if len(distinct) == 1:
        return distinct[0]
    starts = (select(lt(span.start, span.stop), span.start, _FAR) for span in distinct)
    stops = (select(lt(span.start, span.stop), span.stop, -_FAR) for span in distinct)
    return Span(reduce(min_, starts), reduce(max_, stops))


def least(expr: Expr, box: Box) -> Expr:
    return _extreme(expr, box, False)


def greatest(expr: Expr, box: Box) -> Expr:
    return _extreme(expr, box, True)


def _extreme(expr: Expr, box: Box, upper: bool) -> Expr:
    if not any(var in box for var in free_vars(expr).values()):
        return expr
    linear = Linear.of(expr)
    total = Linear({}, linear.constant)
    for term, coefficient in linear.terms.items():
        total += Linear.of(_extreme_of_term(term, box, upper == (coefficient > 0))) * coefficient
    return total.expr()


def _extreme_of_term(term: Expr, box: Box, upper: bool) -> Expr:
    either = max_ if upper else min_
    match term:
        case _ if not any(var in box for var in free_vars(term).values()):
            return term
        case Var():
            return sub(box[term].stop, 1) if upper else box[term].start
        case Binary(Op.MIN | Op.MAX as op, a, b):
            return Binary(op, _extreme(a, box, upper), _extreme(b, box, upper))
        case Binary(Op.FLOORDIV, a, divisor):
            return floordiv(_extreme(a, box, upper), divisor)
        case Binary(Op.MOD, _, divisor):
            return sub(divisor, 1) if upper else Const(0)
        case Binary(Op.WRAP, a, extent):
            return either(_extreme(a, box, upper), _extreme(add(a, extent), box, upper))
        case Unary(UnaryOp.ABS, a):
            return max_(greatest(a, box), greatest(neg(a), box)) if upper else Const(0)
    assert isinstance(term, Select), "the expression is not affine"
    return either(_extreme(term.then, box, upper), _extreme(term.otherwise, box, upper))
