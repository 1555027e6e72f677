"""Looks through lets, in a function where no two lets have one name."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.statements import Function, Let
from tilery.ir.visit import map_children, statements

_MAX_NODES = 200


class _NotClosed(Exception):
    pass


class Definitions:
    def __init__(self, function: Function) -> None:
        lets = (stmt for stmt in statements(function.body) if isinstance(stmt, Let))
        self.values = {let.var.name: let.value for let in lets}

    def resolve(self, value: Expr) -> Expr:
        """Return the value of a let, and anything else as it is."""
        return self.values.get(value.name, value) if isinstance(value, Var) else value

    def in_terms_of(
        self, value: Expr, scope: Container[object], cells: Mapping[Buffer, Expr] | None = None
    ) -> Expr | None:
        """Return the same value from the names and buffers of a scope, or None.

        The result is short, and reads no memory other than the cells whose contents are given.
        """
        nodes = 0

        def expand(node: Any) -> Any:
            nonlocal nodes
            nodes += 1
            if cells and isinstance(node, Load) and node.buffer in cells:
                return cells[node.buffer]
            is_foreign = isinstance(node, AddressOf | OwnerOf) and node.buffer not in scope
            if nodes > _MAX_NODES or isinstance(node, Load) or is_foreign:
                raise _NotClosed
            if not isinstance(node, Var) or node.name in scope:
                return map_children(node, expand)
            if node.name not in self.values:
                raise _NotClosed
            return expand(self.values[node.name])

        try:
            closed: Expr = expand(value)
        except _NotClosed:
            return None
        return closed
