"""Move into the guard the checks on indices that are not affine.

    for i in range(n):                    if n <= 0 or 0 <= least and greatest < len(a):
        check(0 <= i * m < len(a))   ->       for i in range(n):
        s += a[i * m]                             s += a[i * m]

The ends of `i * m` are computed from those of `i`. If the guard fails, the plain nest runs, and
raises just where Python does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import conjuncts
from tilery.analysis.integers.boxes import Extremes, box_of
from tilery.analysis.integers.constants import CHECKED_OPERATION
from tilery.ir.build import TRUE, all_of, any_of, le, lt, or_
from tilery.ir.expressions import Binary, Const, Expr, Op, Wide
from tilery.ir.statements import Block, Check, For, If, Let, Stmt
from tilery.ir.types import INDEX
from tilery.ir.visit import map_children, walk
from tilery.polyhedral.assume import Assumed
from tilery.polyhedral.extract import extract
from tilery.polyhedral.surroundings import Surroundings


def assume_intervals(assumed: Assumed) -> Assumed:
    tests: list[Expr] = []
    body = tuple(
        _bounded(stmt, assumed.around, tests)
        if isinstance(stmt, For)
        and (effects(stmt).checks or _has_wide_ints(stmt))
        and _may_be_reordered(stmt, assumed.around)
        else stmt
        for stmt in assumed.body
    )
    guard = all_of([assumed.guard, *dict.fromkeys(tests)])
    return replace(assumed, body=body, guard=guard) if tests else assumed


def _has_wide_ints(nest: For) -> bool:
    return effects(nest).has_math and any(isinstance(node, Wide) for node in walk(nest))


def _bounded(nest: For, around: Surroundings, tests: list[Expr]) -> Stmt:
    bounder = _Bounder(nest, around, tests)
    return bounder.statement(nest, bounder.place((), {}))


def _may_be_reordered(loop: For, around: Surroundings) -> bool:
    """Return whether a schedule could use the guard. If not, inner loops get their own."""
    accesses = (access for stmt in extract([loop], around).statements for access in stmt.accesses)
    return not any(
        a.write and a.subscripts and not any(a.affine) and not a.private for a in accesses
    )


@dataclass(frozen=True)
class _Nesting:
    """Holds the loops around a block, and the lets that it has passed."""

    loops: tuple[For, ...]
    lets: dict[str, Expr]
    extremes: Extremes


class _Bounder:
    def __init__(self, nest: For, around: Surroundings, tests: list[Expr]) -> None:
        self._around, self._tests, self._inner = around, tests, effects(nest).binds

    def place(self, loops: tuple[For, ...], lets: dict[str, Expr]) -> _Nesting:
        is_affine = partial(self._is_static, loops=loops)
        return _Nesting(loops, lets, Extremes(box_of(loops), lets, self._is_invariant, is_affine))

    def statement(self, stmt: Stmt, at: _Nesting) -> Stmt:
        """Return the statement without the checks that the guard takes over.

        Code that runs only for some data is left alone.
        """
        match stmt:
            case For(start=start, stop=stop) if all(
                self._is_static(end, at.loops) for end in (start, stop)
            ):
                body = self.statement(stmt.body, self.place((*at.loops, stmt), at.lets))
                assert isinstance(body, Block)
                return replace(stmt, body=body)
            case Block(inside):
                at = self.place(at.loops, dict(at.lets))
                changed = (self.statement(inner, at) for inner in inside)
                return replace(stmt, body=tuple(inner for inner in changed if inner != Block()))
            case If(condition) if self._is_static(condition, at.loops):
                return map_children(
                    stmt, lambda x: self.statement(x, at) if isinstance(x, Block) else x
                )
            case Check(Binary(Op.NE, divisor, Const(0))) if divisor.type == INDEX:
                if not (ends := at.extremes.of(divisor)):
                    return stmt
                self._require(at, *ends.tests, or_(lt(0, ends.low), lt(ends.high, 0)))
                return Block()
            case Check(condition):
                left = all_of(self._expr(part, at) for part in conjuncts(condition))
                return Block() if left == TRUE else replace(stmt, condition=left)
        stmt = map_children(stmt, lambda x: self._expr(x, at) if isinstance(x, Expr) else x)
        if isinstance(stmt, Let):
            at.lets[stmt.var.name] = stmt.value
        return stmt

    def _expr(self, expr: Expr, at: _Nesting) -> Expr:
        expr = map_children(expr, lambda child: self._expr(child, at))
        if not isinstance(expr, Binary) or expr.a.type != INDEX:
            return expr
        if expr.op in CHECKED_OPERATION:
            if self._is_invariant(expr):  # Its ends would be the wrapped result, with no test.
                self._require(at, expr)
                return TRUE
            if ends := at.extremes.of(Binary(CHECKED_OPERATION[expr.op], expr.a, expr.b)):
                self._require(at, *ends.tests)
                return TRUE
        elif (
            expr.op in (Op.WRAP, Op.IN_RANGE)
            and self._is_invariant(expr.b)
            and not self._is_static(expr.a, at.loops)  # That has been judged exactly already.
            and (ends := at.extremes.of(expr.a))
        ):
            self._require(at, *ends.tests, le(0, ends.low), lt(ends.high, expr.b))
            return expr.a if expr.op is Op.WRAP else TRUE
        return expr

    def _require(self, at: _Nesting, *tests: Expr) -> None:
        empty = any_of(le(span.stop, span.start) for span in box_of(at.loops).values())
        self._tests.append(or_(empty, all_of(tests)))

    def _is_static(self, expr: Expr, loops: Sequence[For]) -> bool:
        return self._around.is_static(expr, [loop.var for loop in loops])

    def _is_invariant(self, expr: Expr) -> bool:
        found = effects(expr)
        return self._inner.isdisjoint(found.names) and not found.reads
