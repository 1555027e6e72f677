"""Walks and rewrites any node. A rewrite that changes nothing returns the very same node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar, cast

from tilery.ir.expressions import Expr, Var
from tilery.ir.statements import Block, Call, For, Let, Stmt

Node = Expr | Stmt
N = TypeVar("N", bound=Node)

children: Callable[[Node], tuple[Node, ...]] = attrgetter("children")


def walk(*roots: Node) -> Iterator[Node]:
    """Yield every node, parents first and in source order."""
    stack = list(roots[::-1])
    while stack:
        node = stack.pop()
        yield node
        if node.children:
            stack += node.children[::-1]


def statements(*roots: Stmt) -> Iterator[Stmt]:
    """Yield every statement, parents first and in source order."""
    stack = list(roots[::-1])
    while stack:
        node = stack.pop()
        yield node
        if node.substatements:
            stack += node.substatements[::-1]


def operands(stmt: Stmt) -> list[Expr]:
    """Return a statement's own expressions, without those of the statements in it."""
    return [child for child in stmt.children if isinstance(child, Expr)]


def flattened(block: Block) -> tuple[Stmt, ...]:
    """Return a block's statements, from inside any blocks that are all that it holds."""
    only = block.body[0] if len(block.body) == 1 else None
    return flattened(only) if isinstance(only, Block) else block.body


def map_children(node: N, function: Callable[[Any], Node]) -> N:
    """Return the node with `function` applied to each child, in order."""
    return node.map_children(function)  # type: ignore[return-value]


def map_variables(stmt: N, function: Callable[[Expr], Expr | None]) -> N:
    """Rewrite a statement's source variables; those mapped to None are dropped."""
    if not isinstance(stmt, Stmt) or not stmt.variables:
        return stmt
    kept, has_changed = [], False
    for name, old in stmt.variables:
        if new := function(old):
            kept.append((name, new))
        has_changed |= new is not old
    return replace(stmt, variables=tuple(kept)) if has_changed else stmt


def rewrite(node: N, rule: Callable[[Any], Node]) -> N:
    """Apply a rule to every node, children first. The rule keeps a block a block."""

    def visit(node: Node) -> Node:
        return rule(node.map_children(visit) if node.children else node)

    return cast(N, visit(node))


def rewrite_statements(node: N, rule: Callable[[Stmt], Stmt]) -> N:
    """Apply a rule to every statement, children first."""

    def visit(node: Node) -> Node:
        if not isinstance(node, Stmt):
            return node
        return rule(node.map_children(visit) if node.substatements else node)

    return cast(N, visit(node))


def substitute(node: N, values: Mapping[str, Expr]) -> N:
    """Replace variables by name, in source variables too. Nothing in `node` may shadow or capture.

    Where `node` is itself a variable, the result may be any expression.
    """

    def visit(node: Any) -> Any:
        if isinstance(node, Var):
            return values.get(node.name, node)
        if isinstance(node, Expr):
            return node.map_children(visit)
        return map_variables(node.map_children(visit), visit)

    return cast(N, visit(node)) if values else node


def declared_vars(stmt: Stmt) -> tuple[Var, ...]:
    """Return the variables that a statement declares for the rest of its block."""
    if isinstance(stmt, Let):
        return (stmt.var,)
    return stmt.results if isinstance(stmt, Call) else ()


def free_vars(*roots: Node) -> dict[str, Var]:
    """Return the variables that are used but not declared, in the order of their first use."""
    free: dict[str, Var] = {}
    bound: dict[str, int] = {}  # It counts the declarations of each name that are in scope.

    def bind(variables: Iterable[Var], by: int) -> None:
        for var in variables:
            bound[var.name] = bound.get(var.name, 0) + by

    def visit(node: Node) -> None:
        if isinstance(node, Expr):
            for part in walk(node) if node.children else (node,):
                if isinstance(part, Var) and not bound.get(part.name):
                    free.setdefault(part.name, part)
        elif isinstance(node, Block):
            declared: list[Var] = []
            for stmt in node.body:
                visit(stmt)
                if new := declared_vars(stmt):
                    declared += new
                    bind(new, +1)
            bind(declared, -1)
        else:
            for child in node.children:
                if isinstance(node, For) and child is node.body:
                    bind([node.var], +1)
                    visit(child)
                    bind([node.var], -1)
                else:
                    visit(child)

    for root in roots:
        visit(root)
    return free
