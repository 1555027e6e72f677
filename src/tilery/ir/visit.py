"""Generic walks and rewrites. A rewrite that changes nothing returns the very same node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from operator import is_
from typing import Any, TypeVar, cast

from tilery.ir.expressions import Expr, Var
from tilery.ir.statements import Block, Call, For, Let, Stmt

Node = Expr | Stmt
N = TypeVar("N", bound=Node)

# Binders are annotated `Var`, and so are not children.
_CHILD_ANNOTATIONS = {"Expr", "Expr | None", "tuple[Expr, ...]", "Block", "tuple[Stmt, ...]"}
_class_of: Callable[[object], Any] = type


@cache
def _child_fields(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(cls) if field.type in _CHILD_ANNOTATIONS)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in _child_fields(_class_of(node)):
        child = getattr(node, name)
        if isinstance(child, tuple):
            found += child
        elif child is not None:
            found.append(child)
    return found


def walk(*roots: Node) -> Iterator[Node]:
    """Every node, parents first and in source order."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def statements(*roots: Stmt) -> Iterator[Stmt]:
    """Like `walk`, without looking into expressions."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        stack += [child for child in reversed(children(node)) if isinstance(child, Stmt)]


def flattened(block: Block) -> tuple[Stmt, ...]:
    """A block's statements, from inside any blocks that are all that it holds."""
    only = block.body[0] if len(block.body) == 1 else None
    return flattened(only) if isinstance(only, Block) else block.body


def map_children(node: N, function: Callable[[Any], Node]) -> N:
    changes: dict[str, Any] = {}
    for name in _child_fields(_class_of(node)):
        old = getattr(node, name)
        if isinstance(old, tuple):
            items = tuple([function(item) for item in old])
            if not all(map(is_, items, old)):
                changes[name] = items
        elif old is not None and (new := function(old)) is not old:
            changes[name] = new
    return replace(node, **changes) if changes else node


def map_variables(stmt: N, function: Callable[[Expr], Expr | None]) -> N:
    """Rewrite a statement's source variables; those mapped to None are dropped."""
    if not isinstance(stmt, Stmt) or not stmt.variables:
        return stmt
    values = [function(value) for _, value in stmt.variables]
    if all(new is old for new, (_, old) in zip(values, stmt.variables, strict=True)):
        return stmt
    pairs = zip(stmt.variables, values, strict=True)
    return replace(stmt, variables=tuple((name, new) for (name, _), new in pairs if new))


def rewrite(node: N, rule: Callable[[Any], Node]) -> N:
    """Apply a rule to every node, children first. The rule keeps a block a block."""

    def visit(node: Node) -> Node:
        return rule(map_children(node, visit))

    return cast(N, visit(node))


def rewrite_statements(node: N, rule: Callable[[Stmt], Stmt]) -> N:
    """Like `rewrite`, without looking into expressions."""

    def visit(node: Node) -> Node:
        return rule(map_children(node, visit)) if isinstance(node, Stmt) else node

    return cast(N, visit(node))


def substitute(node: N, values: Mapping[str, Expr]) -> N:
    """Replace variables by name, in source variables too. Nothing in `node` may shadow or capture.

    Where `node` is itself a variable, the result may be any expression.
    """

    def visit(node: Any) -> Any:
        if isinstance(node, Var):
            return values.get(node.name, node)
        return map_variables(map_children(node, visit), visit)

    return cast(N, visit(node)) if values else node


def declared_vars(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that a statement declares for the rest of its block."""
    if isinstance(stmt, Let):
        return (stmt.var,)
    return stmt.results if isinstance(stmt, Call) else ()


def bound_names(*roots: Stmt) -> set[str]:
    """The names of all the variables that are declared within, loop counters included."""
    return {
        var.name
        for stmt in statements(*roots)
        for var in ((stmt.var,) if isinstance(stmt, For) else declared_vars(stmt))
    }


def free_vars(*roots: Node) -> dict[str, Var]:
    """The variables that are used but not declared, in the order of their first use."""
    free: dict[str, Var] = {}
    bound: dict[str, int] = {}

    def bind(variables: list[Var], by: int) -> None:
        for var in variables:
            bound[var.name] = bound.get(var.name, 0) + by

    def visit(node: Node) -> None:
        if isinstance(node, Var):
            if not bound.get(node.name):
                free.setdefault(node.name, node)
        elif isinstance(node, Block):
            declared: list[Var] = []
            for stmt in node.body:
                visit(stmt)
                declared += (new := list(declared_vars(stmt)))
                bind(new, +1)
            bind(declared, -1)
        else:
            for child in children(node):
                counter = [node.var] if isinstance(node, For) and child is node.body else []
                bind(counter, +1)
                visit(child)
                bind(counter, -1)

    for root in roots:
        visit(root)
    return free
