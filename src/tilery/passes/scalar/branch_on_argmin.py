"""Give back its branch to a search for the position of a minimum or a maximum.

    best = select(a[j] < a[best], j, best)   ->   if a[j] < a[best]:
                                                      best = j

As a select, each comparison would wait for a load that waits for the comparison before. A new
minimum is rare, so the processor does better to predict. The same goes for a minimum that must
stay in memory, since the loop reads its array elsewhere:

    best[t] = min(best[t], best[t - v] + 1)   ->   if best[t - v] + 1 < best[t]:
                                                       best[t] = best[t - v] + 1
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tilery.analysis.effects import effects
from tilery.ir.build import block, lt
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Select, Var
from tilery.ir.statements import For, Function, If, Let, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, walk
from tilery.passes.versions import with_statements


def branch_on_argmin(function: Function) -> Function:
    def rule(loop: Stmt) -> Stmt:
        if not isinstance(loop, For):
            return loop
        sources = _Sources()
        body = with_statements(loop.body, [sources.branched(stmt) for stmt in loop.body.body])
        if not effects(body).has_loop:
            body = rewrite_statements(body, partial(_branched_in_memory, loop))
        return loop if body is loop.body else replace(loop, body=body)

    return with_body(function, rewrite_statements(function.body, rule))


def _branched_in_memory(loop: For, stmt: Stmt) -> Stmt:
    match stmt:
        case Store(buffer, indices, Binary(Op.MIN | Op.MAX as op, old, new), None) if indices:
            if old.type.is_integer and new == Load(buffer, indices):
                old, new = new, old
            if old != Load(buffer, indices) or old.type.lanes > 1:
                return stmt
            inside, subscripts = effects(loop), effects(*indices)
            is_fixed = not subscripts.reads and subscripts.names.isdisjoint(inside.binds)
            if is_fixed and any(other != indices for other in inside.reads[buffer]):
                is_better = lt(new, old) if op is Op.MIN else lt(old, new)
                return If(is_better, block(replace(stmt, value=new)), rare=True, loc=stmt.loc)
    return stmt


class _Sources:
    """Records for each let the cells that it depends on, and those that its subscripts do."""

    def __init__(self) -> None:
        self._of_lets: dict[Expr, tuple[set[Buffer], set[Buffer]]] = {}

    def _of(self, *values: Expr) -> tuple[set[Buffer], set[Buffer]]:
        cells: set[Buffer] = set()
        in_subscripts: set[Buffer] = set()
        for node in walk(*values):
            if isinstance(node, Var) and node in self._of_lets:
                cells |= self._of_lets[node][0]
                in_subscripts |= self._of_lets[node][1]
            elif isinstance(node, Load) and node.indices:
                in_subscripts |= self._of(*node.indices)[0]
            elif isinstance(node, Load):
                cells.add(node.buffer)
        return cells, in_subscripts

    def branched(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Let(var, value):
                self._of_lets[var] = self._of(value)
            case Store(cell, (), Select(condition, new, old)) if condition.type.lanes == 1:
                if cell in self._of(condition)[1] and cell not in self._of(new)[0]:
                    then, otherwise = (block(replace(stmt, value=value)) for value in (new, old))
                    return If(condition, then, otherwise, rare=True, loc=stmt.loc)
        return stmt
