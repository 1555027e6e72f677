"""Drop the checks and polls of `while` loops whose variables only rise or only fall.

    j = i                               j = i
    while gap <= j:                     while gap <= j:
        check 0 <= j - gap < n    ->        a[j] = a[j - gap]
        check 0 <= j < n                    j = j - gap
        a[j] = a[j - gap]
        j = j - gap

A first walk finds the direction in which each store moves its cell. A second one then knows that
such a cell never passes the value with which it entered a loop.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Flag, auto
from itertools import count
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.bounds import Bounds, is_bounded
from tilery.analysis.integers.counters import counter_intervals
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import may_grow
from tilery.ir.build import le
from tilery.ir.expressions import PREDICATES, Binary, Buffer, Const, Expr, Load, Op, Var, Wide
from tilery.ir.statements import Allocate, Block, Check, For, Function, If, Let, Stmt, Store, While
from tilery.ir.types import INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, rewrite, statements, walk
from tilery.passes.versions import with_statements


class _Trend(Flag):
    """What some stores are known to do to a cell."""

    NEVER_FALL = auto()
    NEVER_RISE = auto()
    CHANGE = auto()


_Trends = dict[int, _Trend]  # The keys are the identities of stores.


def bound_loop_variables(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    found = effects(function.body)
    if not (found.checks and any(isinstance(x, While) for x in statements(function.body))):
        return function
    first = _Walk(function, {})
    first.block(function.body)
    if not any(first.trends.values()):
        return function
    return with_body(function, _Walk(function, first.trends).block(function.body))


class _Walk:
    """Walks forward, and has a symbolic variable for what each cell holds."""

    def __init__(self, function: Function, known: _Trends) -> None:
        self.trends: _Trends = {}
        self._known = known
        self._cells = {cell for cell in Memory(function).cells if cell.type == INDEX}
        self._counts = counter_intervals(function, self._cells)
        self._bounds = Bounds(function)
        self._contents: dict[Buffer, Var] = {}
        self._numbers = count()

    def block(self, block: Block, given: tuple[Expr, bool] | None = None) -> Block:
        before = dict(self._contents)
        with self._bounds.nested():
            if given:
                self._bounds.assume(*given)
            body = [new for old in block.body if (new := self._statement(old))]
        self._contents = before
        return with_statements(block, body)

    def _statement(self, stmt: Stmt) -> Stmt | None:
        bounds = self._bounds
        match stmt:
            case Let(var, Binary(Op.WRAP, index)) if bounds.at_most(Const(0), self._now(index)):
                bounds.define(var, self._now(index))
                return replace(stmt, value=index)
            case Let(var, Wide() as wide) if self._is_certain(self._now(wide.fits)):
                bounds.define(var, self._now(wide.narrow))
                return replace(stmt, value=wide.narrow)
            case Let(var, value):
                bounds.define(var, self._now(value))
            case Check(condition):
                if self._is_certain(condition := self._now(condition)):
                    return None
                bounds.assume(condition)
            case Allocate(cell) if cell in self._cells:
                self._forget(cell)
            case Store(cell, _, value) if cell in self._cells:
                self._store(stmt, cell, self._now(value))
            case _ if stmt.substatements:
                return self._compound(stmt)
        return stmt

    def _compound(self, stmt: Stmt) -> Stmt:
        bounds, result = self._bounds, stmt
        match stmt:
            case If(condition, then, otherwise):
                holds = self._now(condition)
                first = self.block(then, (holds, True))
                # A general version stays right for every input.
                second = otherwise if stmt.guard else self.block(otherwise, (holds, False))
                if first is not then or second is not otherwise:
                    result = replace(stmt, then=first, otherwise=second)
                if stmt.guard:
                    self.trends |= dict.fromkeys(map(id, statements(otherwise)), _Trend(0))
                elif not (effects(then).falls_through and effects(otherwise).falls_through):
                    bounds.assume(holds, effects(then).falls_through)
                self._run_through(stmt)
            case For() | While():
                ends = (
                    (self._now(stmt.start), self._now(stmt.stop)) if isinstance(stmt, For) else ()
                )
                # From here on the variables stand for the contents at any step, or at the end.
                before = dict(self._contents)
                with bounds.nested():
                    self._run_through(stmt)
                    if isinstance(stmt, For):
                        bounds.enter_loop(stmt.var, *ends)
                    body = self.block(stmt.body)
                result = stmt if body is stmt.body else replace(stmt, body=body)
                if isinstance(result, While) and self._walks_memory(stmt):
                    result = replace(result, walks_memory=True)
                self._contents = before
                self._run_through(stmt)
            case _:
                result = (
                    self.block(stmt) if isinstance(stmt, Block) else map_children(stmt, self.block)
                )
                self._run_through(stmt)
        return result

    def _now(self, value: Expr) -> Expr:
        def rule(node: Any) -> Any:
            return self._contents.get(node.buffer, node) if isinstance(node, Load) else node

        return rewrite(value, rule)

    def _is_certain(self, condition: Expr) -> bool:
        match condition:
            case Binary(op, a) if op in PREDICATES and is_bounded(a.type):
                return bool(self._bounds.decide(condition))
        return False

    def _forget(self, cell: Buffer) -> Var:
        self._contents[cell] = var = Var(f"{cell.name} {next(self._numbers)}")
        self._bounds.declare(var, self._counts.get(cell))
        return var

    def _store(self, store: Stmt, cell: Buffer, value: Expr) -> None:
        bounds, old, trend = self._bounds, self._contents[cell], _Trend(0)
        bounds.define(new := self._forget(cell), value)
        for low, high, direction in (old, new, _Trend.NEVER_FALL), (new, old, _Trend.NEVER_RISE):
            if bounds.at_most(low, high):
                trend |= direction | (_Trend.CHANGE if bounds.at_most(low, high, 1) else direction)
        self.trends[id(store)] = self.trends.get(id(store), trend) & trend

    def _trends_in(self, code: Stmt) -> dict[Buffer, _Trend]:
        """Return what all the stores of some code have in common, for each outer cell."""
        found = effects(code)
        trends = {cell: ~_Trend(0) for cell in found.outer(found.writes) if cell in self._cells}
        for stmt in statements(code) if trends else ():
            if isinstance(stmt, Store) and stmt.buffer in trends:
                trends[stmt.buffer] &= self._known.get(id(stmt), _Trend(0))
        return trends

    def _run_through(self, code: Stmt) -> None:
        """Give the cells whatever contents they may have during or after the code."""
        # The prover bounds a variable by older ones, and it is upper bounds that are hard to find.
        trends = self._trends_in(code).items()
        for cell, trend in sorted(trends, key=lambda item: _Trend.NEVER_FALL in item[1]):
            old, new = self._contents[cell], self._forget(cell)
            if _Trend.NEVER_FALL in trend:
                self._bounds.assume(le(old, new))
            if _Trend.NEVER_RISE in trend:
                self._bounds.assume(le(new, old))

    def _walks_memory(self, loop: While | For) -> bool:
        """Return whether each iteration takes some subscript further in one direction."""
        inside, always = effects(loop), [x for x in loop.body.body if not x.substatements]
        trends = self._trends_in(loop)
        moving = {
            stmt.buffer
            for stmt in always
            if isinstance(stmt, Store) and len(inside.writes[stmt.buffer]) == 1
            if _Trend.CHANGE in trends.get(stmt.buffer, _Trend(0))
        }
        subscripts: set[Expr] = set(map(Load, moving))

        def moves(value: Expr) -> bool:
            if isinstance(value, Binary) and value.op is Op.WRAP:
                value = value.a
            varying = [
                term
                for term in Linear.of(value).terms
                if not isinstance(term, Var) or term.name in inside.binds
            ]
            is_steady = len(varying) == 1 and abs(Linear.of(value).terms[varying[0]]) == 1
            return is_steady and varying[0] in subscripts

        for stmt in loop.body.body:
            if isinstance(stmt, Let) and stmt.var.type == INDEX and moves(stmt.value):
                subscripts.add(stmt.var)
            parts = (stmt.condition,) if isinstance(stmt, If) else (stmt,) * (stmt in always)
            for node in walk(*parts):
                if (
                    isinstance(node, Load | Store)
                    and not (node.mask or may_grow(node.buffer, loop))
                    and any(map(moves, node.indices))
                ):
                    return True
        return False
