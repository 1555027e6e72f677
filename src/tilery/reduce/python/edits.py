"""Edits syntax trees. An edit maps some nodes to what takes their place."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)

# A replacement may be, or hold, nodes of the old tree. An empty one removes the node.
Edit = Mapping[Any, Sequence[ast.AST]]


class Sweeping(dict[ast.AST, Sequence[ast.AST]]):
    """Marks an edit that also removes the definitions which it leaves unused."""


def nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in source order, so that a chunk of edits is one stretch of the program."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(ast.iter_child_nodes(node)))


def applied(tree: Node, edits: Iterable[Edit]) -> Node:
    """Return a new tree in which no node occurs twice. Of two edits of a node, the first wins."""
    chosen: dict[ast.AST, Sequence[ast.AST]] = {}
    for edit in edits:
        if chosen.keys().isdisjoint(edit):
            chosen.update(edit)
    [result] = _rebuilt(tree, chosen, frozenset())
    assert isinstance(result, type(tree))
    return result


def _rebuilt(node: Any, chosen: Edit, within: frozenset[ast.AST]) -> list[Any]:
    if not isinstance(node, ast.AST):
        return [node]
    if node in chosen and node not in within:
        return [new for old in chosen[node] for new in _rebuilt(old, chosen, within | {node})]
    fields: dict[str, Any] = {}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            fields[name] = [new for old in value for new in _rebuilt(old, chosen, within)]
        else:
            found = _rebuilt(value, chosen, within)
            if not found and not hasattr(type(node), name):  # Only optional fields have a default.
                removed = {old for old, new in chosen.items() if not new}
                found = _rebuilt(value, chosen, within | removed)
            fields[name] = next(iter(found), None)
    if fields.get("body") == [] and not isinstance(node, ast.Module):
        fields["body"] = [ast.Pass()]
    if isinstance(node, ast.stmt):
        fields["lineno"] = 0  # `ast.unparse` reads this field.
    return [type(node)(**fields)]


def with_fields(node: Node, **fields: object) -> Node:
    return type(node)(**{**dict(ast.iter_fields(node)), **fields})


def changed(node: ast.AST, **fields: object) -> Edit:
    return {node: [with_fields(node, **fields)]}
