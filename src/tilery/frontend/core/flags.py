"""Takes the flags that only record "this loop has run" out of their loops.

In `s = 0; for ...: s += a[i]`, a later `s / n` needs to know whether `s` is still an int. That
follows from the loop's bounds, and so the loop itself can stay a plain sum.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.frontend.core import expr_builders
from tilery.ir.build import TRUE
from tilery.ir.expressions import Buffer, Const, Expr, Load, Select, Var
from tilery.ir.statements import Allocate, Block, For, Stmt, Store
from tilery.ir.types import BOOL
from tilery.ir.visit import declared_vars, walk


def sink_flags(loop: For, cells: set[Buffer]) -> list[Stmt]:
    """Return the loop, followed by the stores that were taken out of it."""
    local = {loop.var, *(var for stmt in loop.body.body for var in declared_vars(stmt))}
    settings = [found for stmt in loop.body.body if (found := _setting(stmt, local))]
    settings = [setting for setting in settings if setting[0].buffer in cells]
    if not settings or effects(loop.body).jumps:
        return [loop]
    accesses = (node for node in walk(loop.body) if isinstance(node, Load | Store | Allocate))
    uses = Counter(node.buffer for node in accesses)
    settings = [s for s in settings if uses[s[0].buffer] == 1 + isinstance(s[0].value, Select)]

    sunk: list[Stmt] = []
    for store, when, value in settings:
        has_run = expr_builders.and_(expr_builders.lt(loop.start, loop.stop), when)
        sunk.append(replace(store, value=Select(has_run, value, Load(store.buffer)), variables=()))
    body = (stmt for stmt in loop.body.body if all(stmt is not s[0] for s in settings))
    return [replace(loop, body=Block(tuple(body))), *sunk]


def _setting(stmt: Stmt, local: set[Var]) -> tuple[Store, Expr, Const] | None:
    """Match a store of a constant to a flag, under a condition that no iteration changes."""
    match stmt:
        case Store(flag, (), Const() as value) if flag.type == BOOL:
            return stmt, TRUE, value
        case Store(flag, (), Select(when, Const() as value, Load(old, ()))) if old is flag:
            variables = (node for node in walk(when) if isinstance(node, Var))
            if flag.type == BOOL and local.isdisjoint(variables) and not effects(when).reads:
                return stmt, when, value
    return None
