"""Cut out of a loop the code that leaves it. That runs once, so the interpreter may run it.

for x in a:                     for x in a:
    if x < 0:                       if x < 0:
        log.warning(x)    ->            return 1    # the interpreter logs
        break                   return 0
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

from tilery.syntax.liveness import Liveness
from tilery.syntax.names import LOOPS, Names


@dataclass(frozen=True)
class RegionExit:
    """A way out of a region: what the interpreter runs next, and the variables that are live."""

    tail: Sequence[ast.stmt]
    live: Names


class TakeExit(ast.Return):
    """Takes the exit whose number is its value."""

    @staticmethod
    def by(number: int, place: ast.stmt) -> TakeExit:
        return ast.copy_location(TakeExit(ast.copy_location(ast.Constant(number), place)), place)


def cut_exits(
    loop: ast.For | ast.While, liveness: Liveness
) -> tuple[list[ast.stmt], list[RegionExit]]:
    """Return statements in which every path ends in a `TakeExit`, and the exits, from a copy."""
    exits: list[RegionExit] = []

    def leave(tail: Sequence[ast.stmt], live: Names, place: ast.stmt) -> TakeExit:
        exits.append(RegionExit(tail, live))
        return TakeExit.by(len(exits) - 1, place)

    def block(body: list[ast.stmt], *, nested: bool, conditional: bool = False) -> list[ast.stmt]:
        last = body[-1] if body else None
        if not (
            isinstance(last, ast.Return | ast.Raise) or (isinstance(last, ast.Break) and not nested)
        ):
            return [statement(stmt, nested) for stmt in body]
        start = 0 if conditional and not any(map(_jumps, body[:-1])) else len(body) - 1
        tail = body[start : -1 if isinstance(last, ast.Break) else None]
        kept = [statement(stmt, nested) for stmt in body[:start]]
        return [*kept, leave(tail, liveness.before[body[start]], body[start])]

    def statement(stmt: ast.stmt, nested: bool) -> ast.stmt:
        if isinstance(stmt, ast.Return) or (isinstance(stmt, ast.Break) and not nested):
            return block([stmt], nested=nested)[0]  # The code after it is unreachable.
        if not isinstance(stmt, ast.If | ast.For | ast.While):
            return stmt
        is_branch, stmt = isinstance(stmt, ast.If), copy(stmt)
        stmt.body = block(stmt.body, nested=nested or not is_branch, conditional=is_branch)
        stmt.orelse = block(stmt.orelse, nested=nested, conditional=True)
        return stmt

    live = liveness.at_else[loop]
    finish = leave(loop.orelse, live, loop)
    cut = copy(loop)
    cut.body, cut.orelse = block(loop.body, nested=False), []
    return [cut, finish], exits


def _jumps(node: ast.AST) -> bool:
    """Return whether it has a `break` or a `continue` that belongs to a loop around it."""
    children = node.orelse if isinstance(node, LOOPS) else ast.iter_child_nodes(node)
    inner = (child for child in children if not isinstance(child, ast.expr))
    return isinstance(node, ast.Break | ast.Continue) or any(map(_jumps, inner))
