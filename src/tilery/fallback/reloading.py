"""Make a region reload its linked variables wherever other code may have changed their places.

    while `(o.runs)`:                while (`(o.runs)` := latest(`(o.runs)`),) and `(o.runs)`:
        `o.n` += f(x)                    `<term>` = f(x)
        for i in range(n):     ->        `o.n` = latest(`o.n`)
            a[i] *= `o.gain`             `o.n` += `<term>`
                                         `o.gain` = latest(`o.gain`)
                                         for i in range(n):
                                             a[i] *= `o.gain`

A nest that neither waits nor assigns such a variable reads it once, and is optimised as any other.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from tilery.fallback.region_exits import blocks_of
from tilery.fallback.waiting import Waits, position
from tilery.syntax.names import Names, bound_names, own_nodes

_TERM = "<term>"


class Reloader:
    """`latest` returns the call that gives a variable's value, and `is_note` tells a note."""

    def __init__(
        self,
        waits: Waits,
        linked: Names,
        reloaded: Names,
        latest: Callable[[str], ast.expr],
        is_note: Callable[[ast.stmt], bool],
    ) -> None:
        self._waits, self._linked, self._reloaded = waits, linked, reloaded
        self._latest, self._is_note = latest, is_note

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [
            ast.fix_missing_locations(new if new is old else ast.copy_location(new, old))
            for old in body
            for new in self._statement(old)
        ]

    def _statement(self, stmt: ast.stmt) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        match stmt:
            case ast.FunctionDef() | ast.Return():
                return [stmt]
            case ast.For() | ast.While() if not self._meets_others(stmt):
                return [*self._reloads(stmt), stmt]
            case ast.While(test):
                if names := self._read_by(test):
                    reloads = [ast.NamedExpr(_target(x), self._latest(x)) for x in names]
                    is_and = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
                    operands = test.values if isinstance(test, ast.BoolOp) and is_and else [test]
                    whole = ast.BoolOp(ast.And(), [ast.Tuple([*reloads], ast.Load()), *operands])
                    stmt.test = ast.copy_location(whole, test)
            case ast.For(iter=head) | ast.If(head):
                before = self._reloads(head)
            case ast.Try() | ast.With() | ast.Match():
                heads = [
                    x for x in ast.iter_child_nodes(stmt) if isinstance(x, ast.expr | ast.withitem)
                ]
                return [*(x for head in heads for x in self._reloads(head)), self._clauses(stmt)]
            case ast.AugAssign(ast.Name(name), _, value) if name in self._reloaded and _may_poll(
                value
            ):
                stmt.value = ast.copy_location(ast.Name(_TERM, ast.Load()), value)
                term = ast.Assign([_target(_TERM)], value)
                return [*self._reloads(value), term, *self._reloads(stmt), stmt]
            case _:
                return [stmt] if self._is_note(stmt) else [*self._reloads(stmt), stmt]
        stmt.body, stmt.orelse = self.block(stmt.body), self.block(stmt.orelse)
        return [*before, stmt]

    def _clauses(self, node: Any) -> Any:
        for field, block in blocks_of(node):
            has_clauses = field in ("handlers", "cases")
            setattr(
                node, field, list(map(self._clauses, block)) if has_clauses else self.block(block)
            )
        return node

    def _meets_others(self, loop: ast.stmt) -> bool:
        loops = (node for node in own_nodes(loop) if isinstance(node, ast.For | ast.While))
        waits = any(position(inner) in self._waits.loops for inner in loops)
        return waits or bool(bound_names(loop) & self._linked)

    def _read_by(self, node: ast.AST) -> list[str]:
        return sorted(self._waits.reads(node) & self._reloaded)

    def _reloads(self, node: ast.AST) -> list[ast.stmt]:
        return [ast.Assign([_target(name)], self._latest(name)) for name in self._read_by(node)]


def _target(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def _may_poll(value: ast.expr) -> bool:
    """Return whether an expression whose value is a number may hold a loop."""
    return any(isinstance(node, ast.Call | ast.MatMult) for node in ast.walk(value))
