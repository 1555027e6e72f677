"""Maintains the source variables that statements carry for the debugger."""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.scope import Scope
from tilery.ir.statements import Allocate, Bind, Block, For, Free, Function, Stmt
from tilery.ir.visit import children, declared_vars, map_children, map_variables


def drop_stale_variables(function: Function) -> Function:
    """Forget the source variables that mention anything which is no longer in scope."""
    scope: Scope[str | Buffer, bool] = Scope()
    for param in function.params:
        scope[param.name] = True

    def is_fresh(value: Expr | Stmt) -> bool:
        if isinstance(value, Var):
            return value.name in scope
        if isinstance(value, (Load, AddressOf, OwnerOf)) and not scope.get(value.buffer):
            return False
        return all(map(is_fresh, children(value)))

    def visit(node: Expr | Stmt) -> Expr | Stmt:
        if isinstance(node, Expr):
            return node
        stmt = node
        if not all(is_fresh(value) for _, value in node.variables):
            stmt = map_variables(node, lambda value: value if is_fresh(value) else None)
        if isinstance(stmt, (Block, For)):
            with scope.nested():
                if isinstance(stmt, For):
                    scope[stmt.var.name] = True
                return map_children(stmt, visit)
        if isinstance(stmt, (Allocate, Bind, Free)):
            scope[stmt.buffer] = not isinstance(stmt, Free)
        for var in declared_vars(stmt):
            scope[var.name] = True
        return map_children(stmt, visit) if stmt.substatements else stmt

    return with_body(function, visit(function.body))


def with_body(function: Function, body: Expr | Stmt) -> Function:
    """Return the function with this body, or the very same function if it has it already."""
    assert isinstance(body, Block)
    return function if body is function.body else replace(function, body=body)
