"""Cut out of a loop the code that leaves it. That runs once, so the interpreter may run it.

for x in a:                     for x in a:
    if x < 0:                       if x < 0:
        log.warning(x)    ->            return 1    # the interpreter logs
        break                   return 0
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from tilery.syntax.liveness import Liveness
from tilery.syntax.names import FUNCTIONS, LOOPS, Names

RESULT = "<result>"  # This holds the value of a `return` that a region has computed.


@dataclass(frozen=True)
class RegionExit:
    """A way out of a region: what the interpreter runs next, and the variables that are live."""

    tail: Sequence[ast.stmt]
    live: Names


class TakeExit(ast.Return):
    """Takes the exit whose number is its value."""

    @classmethod
    def by(cls, number: int, place: ast.stmt) -> TakeExit:
        return ast.copy_location(cls(ast.copy_location(ast.Constant(number), place)), place)


class SideExit(TakeExit):
    """Leaves a resumable loop, which will go on. So the loop does not wait for this."""


def cut_exits(
    loop: ast.For | ast.While, liveness: Liveness
) -> tuple[list[ast.stmt], list[RegionExit]]:
    """Return statements in which every path ends in a `TakeExit`, and the exits, from a copy."""
    exits: list[RegionExit] = []

    def leave(tail: Sequence[ast.stmt], live: Names, place: ast.stmt) -> TakeExit:
        exits.append(RegionExit(tail, live))
        return TakeExit.by(len(exits) - 1, place)

    def guarded(node: Any, nested: bool) -> Any:
        """Cut only the jumps out of a `try` or a `with`, which must see what the rest raises."""
        if isinstance(node, ast.Break) and not nested:
            return [leave((), liveness.before[node], node)]
        if isinstance(node, ast.Return):
            kept, exit = cut_return(node, liveness)
            return [kept, leave(exit.tail, exit.live, node)]
        node = node if isinstance(node, FUNCTIONS) else copy(node)
        for field, inner in () if isinstance(node, FUNCTIONS) else blocks_of(node):
            is_nested = nested or (isinstance(node, LOOPS) and field == "body")
            setattr(node, field, [new for old in inner for new in guarded(old, is_nested)])
        return [node]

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
        if isinstance(stmt, ast.Try | ast.With | ast.Match):
            return guarded(stmt, nested)[0]  # type: ignore[no-any-return]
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


def cut_return(stmt: ast.Return, liveness: Liveness) -> tuple[ast.stmt, RegionExit]:
    """Return a statement that computes what is returned, and the exit that then returns it."""
    assignment = ast.Assign([ast.Name(RESULT, ast.Store())], stmt.value or ast.Constant(None))
    kept, tail = (
        ast.fix_missing_locations(ast.copy_location(new, stmt))
        for new in (assignment, ast.Return(ast.Name(RESULT, ast.Load())))
    )
    # What a `finally` reads is live on an exception too.
    return kept, RegionExit([tail], liveness.on_exception[stmt] | {RESULT})


def blocks_of(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    """Yield the fields that hold statements, or clauses with statements."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        if isinstance(found := getattr(node, field, None), list):
            yield field, found


def _jumps(node: ast.AST) -> bool:
    """Return whether it has a `break` or a `continue` that belongs to a loop around it."""
    children = node.orelse if isinstance(node, LOOPS) else ast.iter_child_nodes(node)
    inner = (child for child in children if not isinstance(child, ast.expr))
    return isinstance(node, ast.Break | ast.Continue) or any(map(_jumps, inner))
