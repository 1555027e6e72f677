"""Copy a small recursive function into itself once, which halves its calls.

    def f(n):                      def f(n):
        if n == 0: return 1            if n == 0: return 1
        return n * f(n - 1)   ->       t = 1 if n - 1 == 0 else (n - 1) * f(n - 2)
                                       return n * t

A call tests the depth and the stack, and counts towards a poll. That is most of such a function.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import block
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Load
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Block,
    Call,
    Exit,
    Function,
    Label,
    Labelled,
    Let,
    Return,
    Role,
    Stmt,
    Store,
)
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, statements

_MAX_COPIED_NODES = 250  # This limits all the copies together.


def unroll_recursion(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    if function.role is not Role.RECURSIVE or effects(function.body).has_loop:
        return function
    calls = [stmt for stmt in statements(function.body) if isinstance(stmt, Call)]
    if (
        any(call.function != function.name for call in calls)
        or len(calls) * function.body.node_count > _MAX_COPIED_NODES
        or OWNER in (*function.results, *(param.type for param in function.params))
    ):
        return function
    names = Names(function)

    def rule(stmt: Stmt) -> Stmt:
        if not (isinstance(stmt, Block) and any(isinstance(x, Call) for x in stmt.body)):
            return stmt
        parts = (_inlined(x, function, names) if isinstance(x, Call) else [x] for x in stmt.body)
        return replace(stmt, body=tuple(new for part in parts for new in part))

    return with_body(function, rewrite_statements(function.body, rule))


def _inlined(call: Call, function: Function, names: Names) -> list[Stmt]:
    params = {old.name: names.fresh("argument", old.type) for old in function.params}
    cells, end = [Buffer("result", var.type) for var in call.results], Label("return")

    def rule(stmt: Stmt) -> Stmt:
        match stmt:
            case Return(values):
                stores = (Store(x, (), y, loc=stmt.loc) for x, y in zip(cells, values, strict=True))
                return block(*stores, Exit(end, loc=stmt.loc))
            case Call():
                return replace(stmt, levels=stmt.levels + 1)
        return stmt

    code = (
        *map(Let, params.values(), call.args),
        *map(Allocate, cells),
        Labelled(end, rewrite_statements(Copier(names, params).copy(function.body), rule)),
        *map(Let, call.results, map(Load, cells)),
    )
    return [replace(stmt, loc=call.loc) for stmt in code]
