"""Moves into the guard the checks on indices that are not affine, such as `i * n + j`.

Their failure does not depend on data, so it must come just where Python's does: in the plain nest.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import conjuncts
from tilery.analysis.integers.boxes import box_of, greatest, least
from tilery.ir.build import TRUE, all_of, any_of, le, lt, max_, min_, or_, sub
from tilery.ir.expressions import Binary, Const, Expr, Op, Var
from tilery.ir.statements import Block, Check, For, If, Let, Stmt
from tilery.ir.types import INDEX
from tilery.ir.visit import bound_names, free_vars, map_children, walk
from tilery.polyhedral.assume import EXACT_RESULT, Assumed
from tilery.polyhedral.extract import extract
from tilery.polyhedral.surroundings import Surroundings

_Interval = tuple[Expr, Expr]  # inclusive
_FITS = {op: fits for fits, op in EXACT_RESULT.items()}
_BOUNDED = {*_FITS, Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX}
_MAX_NODES = 200  # of an interval's ends


def assume_intervals(assumed: Assumed) -> Assumed:
    tests: list[Expr] = []
    body = tuple(
        _Bounder(stmt, assumed.around, tests).statement(stmt, [], {})
        if isinstance(stmt, For)
        and effects(stmt).checks
        and _may_be_reordered(stmt, assumed.around)
        else stmt
        for stmt in assumed.body
    )
    guard = all_of([assumed.guard, *dict.fromkeys(tests)])
    return replace(assumed, body=body, guard=guard) if tests else assumed


def _may_be_reordered(loop: For, around: Surroundings) -> bool:
    """Otherwise its inner loops get exact guards of their own."""
    accesses = (access for stmt in extract([loop], around).statements for access in stmt.accesses)
    return not any(
        a.write and a.subscripts and not any(a.affine) and not a.private for a in accesses
    )


class _Bounder:
    def __init__(self, nest: For, around: Surroundings, tests: list[Expr]) -> None:
        self._around, self._tests, self._inner = around, tests, bound_names(nest)
        self._of_lets: dict[object, tuple[object, _Interval | None, list[Expr]]] = {}

    def statement(self, stmt: Stmt, loops: Sequence[For], lets: dict[str, Expr]) -> Stmt:
        """Only code that runs whatever the data."""
        counters = [loop.var for loop in loops]
        match stmt:
            case For(start=start, stop=stop) if all(
                self._around.is_static(x, counters) for x in (start, stop)
            ):
                body = self.statement(stmt.body, [*loops, stmt], lets)
                assert isinstance(body, Block)
                return replace(stmt, body=body)
            case Block(inside):
                lets = dict(lets)
                changed = (self.statement(inner, loops, lets) for inner in inside)
                return replace(stmt, body=tuple(inner for inner in changed if inner != Block()))
            case If(condition) if self._around.is_static(condition, counters):
                return map_children(
                    stmt, lambda c: self.statement(c, loops, lets) if isinstance(c, Block) else c
                )
            case Check(Binary(Op.NE, divisor, Const(0))) if divisor.type == INDEX:
                tests: list[Expr] = []
                if not (found := self._interval(divisor, loops, lets, tests)):
                    return stmt
                self._require(loops, [*tests, or_(lt(0, found[0]), lt(found[1], 0))])
                return Block()
            case Check(condition):
                parts = (self._expr(part, loops, lets) for part in conjuncts(condition))
                left = all_of(parts)
                return Block() if left == TRUE else replace(stmt, condition=left)
        stmt = map_children(
            stmt, lambda c: self._expr(c, loops, lets) if isinstance(c, Expr) else c
        )
        if isinstance(stmt, Let):
            lets[stmt.var.name] = stmt.value
        return stmt

    def _expr(self, expr: Expr, loops: Sequence[For], lets: Mapping[str, Expr]) -> Expr:
        expr = map_children(expr, lambda child: self._expr(child, loops, lets))
        if not isinstance(expr, Binary) or expr.a.type != INDEX:
            return expr
        tests: list[Expr] = []
        result: Expr = TRUE
        if expr.op in EXACT_RESULT:
            found = self._interval(
                Binary(EXACT_RESULT[expr.op], expr.a, expr.b), loops, lets, tests
            )
        elif expr.op in (Op.WRAP, Op.IN_RANGE) and self._is_invariant(expr.b):
            # What is affine has been judged exactly already.
            exact = self._around.is_static(expr.a, [loop.var for loop in loops])
            if found := None if exact else self._interval(expr.a, loops, lets, tests):
                tests += le(0, found[0]), lt(found[1], expr.b)
            result = expr.a if expr.op is Op.WRAP else TRUE
        else:
            return expr
        if found is None:
            return expr
        self._require(loops, tests)
        return result

    def _require(self, loops: Sequence[For], tests: list[Expr]) -> None:
        empty = any_of(le(span.stop, span.start) for span in box_of(loops).values())
        self._tests.append(or_(empty, all_of(tests)))

    def _interval(
        self, expr: Expr, loops: Sequence[For], lets: Mapping[str, Expr], tests: list[Expr]
    ) -> _Interval | None:
        """Valid where the tests that it adds hold."""
        if self._is_invariant(expr):
            return expr, expr
        if self._around.is_static(expr, [loop.var for loop in loops]):
            return least(expr, box_of(loops)), greatest(expr, box_of(loops))
        if isinstance(expr, Var) and expr.name in lets:
            key = id(lets), expr.name  # one node may stand in loops with different bounds
            if key not in self._of_lets:
                needs: list[Expr] = []
                found = self._interval(lets[expr.name], loops, lets, needs)
                self._of_lets[key] = lets, found, needs
            _, found, needs = self._of_lets[key]
            tests += [test for test in needs if test not in tests] if found else []
            return found
        if not isinstance(expr, Binary) or expr.op not in _BOUNDED:
            return None
        a, b = (self._interval(side, loops, lets, tests) for side in (expr.a, expr.b))
        if a is None or b is None or sum(1 for _ in walk(*a, *b)) > _MAX_NODES:
            return None
        if expr.op in (Op.FLOORDIV, Op.MOD):
            tests.append(lt(0, b[0]))
        if expr.op is Op.MOD:
            return Const(0), sub(b[1], 1)
        corners = list(dict.fromkeys(product(a, b)))
        if expr.op in _FITS:
            tests += (Binary(_FITS[expr.op], *corner) for corner in corners)
        values: list[Expr] = [Binary(expr.op, *corner) for corner in corners]
        return reduce(min_, values), reduce(max_, values)

    def _is_invariant(self, expr: Expr) -> bool:
        return self._inner.isdisjoint(free_vars(expr)) and not effects(expr).reads
