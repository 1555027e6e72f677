"""Gives the ends of an index as run-time expressions, over a box that holds a nest's iterations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import NamedTuple

from tilery.analysis.integers.constants import CHECKED_OPERATION
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, floordiv, lt, max_, min_, neg, select, sub
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, UnaryOp, Var
from tilery.ir.statements import For
from tilery.ir.visit import walk

_FAR = 1 << 60  # It lies beyond any counter, and is too large to be taken for affine.
_MAX_NODES = 200  # The ends of an operation's operands may be so large together.
_FITS = {op: fits for fits, op in CHECKED_OPERATION.items()}
_MONOTONE = {*_FITS, Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX}


@dataclass(frozen=True)
class Span:
    """Stands for `range(start, stop)`."""

    start: Expr
    stop: Expr

    @property
    def length(self) -> Expr:
        return tidy(sub(self.stop, self.start))

    def shifted(self, start: Expr | int, stop: Expr | int) -> Span:
        return Span(tidy(add(self.start, start)), tidy(add(self.stop, stop)))

    def clip(self, loop: For) -> For:
        """Return the loop over only those of its iterations that lie in the span."""
        return replace(loop, start=max_(loop.start, self.start), stop=min_(loop.stop, self.stop))


Box = Mapping[Var, Span]


def tidy(expr: Expr) -> Expr:
    """Return an index in normal form."""
    return Linear.of(expr).expr()


def constant_trips(loop: For) -> int | None:
    length = Span(loop.start, loop.stop).length
    return max(int(length.value), 0) if isinstance(length, Const) else None


def box_of(loops: Iterable[For]) -> dict[Var, Span]:
    """Return spans that mention none of the counters, for nested loops with the outermost first."""
    box: dict[Var, Span] = {}
    for loop in loops:
        box[loop.var] = Span(least(loop.start, box), greatest(loop.stop, box))
    return box


def hull(spans: Iterable[Span]) -> Span:
    """Return a span that covers them all. An empty one counts for nothing, wherever it lies."""
    distinct = list(dict.fromkeys(spans))
    if len(distinct) == 1:
        return distinct[0]
    starts = (select(lt(span.start, span.stop), span.start, _FAR) for span in distinct)
    stops = (select(lt(span.start, span.stop), span.stop, -_FAR) for span in distinct)
    return Span(reduce(min_, starts), reduce(max_, stops))


def least(expr: Expr, box: Box) -> Expr:
    """Return a lower bound of an affine expression over the box."""
    return _extreme(expr, box, False)


def greatest(expr: Expr, box: Box) -> Expr:
    """Return an upper bound of an affine expression over the box."""
    return _extreme(expr, box, True)


def is_at_most(value: Linear, limit: int) -> bool:
    """Return whether its minima and maxima keep a value within a limit, if nothing overflows."""
    if not value.terms:
        return value.constant <= limit
    for term, coefficient in value.terms.items():
        if isinstance(term, Binary) and (term.op, coefficient) in ((Op.MIN, 1), (Op.MAX, -1)):
            others = value - Linear({term: coefficient})
            bounds = (others + Linear.of(side) * coefficient for side in (term.a, term.b))
            if any(is_at_most(bound, limit) for bound in bounds):
                return True
    return False


class Ends(NamedTuple):
    """A value lies from `low` to `high`, both included, wherever all the tests hold."""

    low: Expr
    high: Expr
    tests: tuple[Expr, ...] = ()


class Extremes:
    """Extends `least` and `greatest` to products and quotients, such as `i * n + j`."""

    def __init__(
        self,
        box: Box,
        lets: Mapping[str, Expr],
        is_invariant: Callable[[Expr], bool],
        is_affine: Callable[[Expr], bool],
    ) -> None:
        self._box, self._lets = box, lets
        self._is_invariant, self._is_affine = is_invariant, is_affine
        self._of_lets: dict[str, Ends | None] = {}

    def of(self, expr: Expr) -> Ends | None:
        """Return the ends over the box, with tests that nothing overflows on the way."""
        if self._is_invariant(expr):
            return Ends(expr, expr)
        if self._is_affine(expr):
            return Ends(least(expr, self._box), greatest(expr, self._box))
        if isinstance(expr, Var) and expr.name in self._lets:
            if expr.name not in self._of_lets:
                self._of_lets[expr.name] = self.of(self._lets[expr.name])
            return self._of_lets[expr.name]
        if not isinstance(expr, Binary) or expr.op not in _MONOTONE:
            return None
        a, b = self.of(expr.a), self.of(expr.b)
        if a is None or b is None or sum(x.node_count for x in (*a[:2], *b[:2])) > _MAX_NODES:
            return None
        tests = [*a.tests, *b.tests]
        if expr.op in (Op.FLOORDIV, Op.MOD):
            tests.append(lt(0, b.low))
        if expr.op is Op.MOD:
            return Ends(Const(0), sub(b.high, 1), tuple(dict.fromkeys(tests)))
        corners = list(dict.fromkeys(product(a[:2], b[:2])))
        if expr.op in _FITS:
            tests += (Binary(_FITS[expr.op], *corner) for corner in corners)
        values: list[Expr] = [Binary(expr.op, *corner) for corner in corners]
        return Ends(reduce(min_, values), reduce(max_, values), tuple(dict.fromkeys(tests)))


def _mentions(expr: Expr, box: Box) -> bool:
    return any(isinstance(node, Var) and node in box for node in walk(expr))


def _extreme(expr: Expr, box: Box, upper: bool) -> Expr:
    if not _mentions(expr, box):
        return expr
    linear = Linear.of(expr)
    total = Linear({}, linear.constant)
    for term, coefficient in linear.terms.items():
        total += Linear.of(_extreme_of_term(term, box, upper == (coefficient > 0))) * coefficient
    return total.expr()


def _extreme_of_term(term: Expr, box: Box, upper: bool) -> Expr:
    either = max_ if upper else min_
    match term:
        case _ if not _mentions(term, box):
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
