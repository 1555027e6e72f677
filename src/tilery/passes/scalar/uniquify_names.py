"""Rename the variables that shadow others, so that code can move without being captured.

for i in range(n):            for i in range(n):
    for i in range(i):   ->       for i_1 in range(i):
        s += i                        s += i_1
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilery.ir.expressions import Expr, Var
from tilery.ir.names import Names
from tilery.ir.scope import Scope
from tilery.ir.statements import Block, Call, For, Function, Let
from tilery.ir.visit import free_vars, map_children, map_variables


def uniquify_names(function: Function) -> Function:
    """Give each let, call result or counter that shadows another the next unused `name_N`.

    Free variables are never renamed or captured. Bindings whose scopes do not overlap keep their
    names.
    """
    free = free_vars(function.body)
    names = Names(function, reserved=free)
    scope: Scope[str, Var] = Scope()
    for var in (*function.params, *free.values()):
        scope[var.name] = var

    renamed: set[str] = set()

    def bind(var: Var) -> Var:
        new = names.fresh(var.name, var.type) if var.name in scope else var
        if new is not var:
            renamed.add(var.name)
        scope[var.name] = new
        return new

    def visit(node: Any) -> Any:
        if isinstance(node, Var):
            new = scope.get(node.name)
            return node if new is None or new.name == node.name else replace(node, name=new.name)
        if isinstance(node, Expr):
            return node.map_children(visit) if renamed else node
        node = map_variables(node, visit)
        if isinstance(node, Block):
            with scope.nested():
                return map_children(node, visit)
        if isinstance(node, For):
            loop = map_children(node, lambda child: child if child is node.body else visit(child))
            with scope.nested():
                var, body = bind(loop.var), visit(loop.body)
            same = var is loop.var and body is loop.body
            return loop if same else replace(loop, var=var, body=body)
        node = map_children(node, visit)
        if isinstance(node, Let) and (var := bind(node.var)) is not node.var:
            return replace(node, var=var)
        if isinstance(node, Call) and (results := tuple(map(bind, node.results))) != node.results:
            return replace(node, results=results)
        return node

    body = visit(function.body)
    return function if body is function.body else replace(function, body=body)
