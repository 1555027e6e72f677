"""Finds the parts of a large function that need not be simplified again after a pass.

A pass mostly changes one nest of a whole program. The statements that it left alone are settled:
the simplifier steps over each, and asks `effects` what it does. What the change would have taught
about them waits for the next simplification of the whole function.
"""

from __future__ import annotations

from collections.abc import Container

from tilery.analysis.effects import effects
from tilery.ir.statements import Block, Function, If, Stmt
from tilery.location import Location

_MIN_FUNCTION_NODES = 4000  # A smaller function is quickly simplified whole.
_MIN_STATEMENT_NODES = 30

Settled = dict[int, Stmt]  # The key is the identity, since equal code may stand in other places.


def settled_statements(simplified: Function, branches: Container[Location | None] = ()) -> Settled:
    """Return the statements worth stepping over. None holds a branch at one of these places."""
    settled: Settled = {}

    def visit(stmt: Stmt) -> bool:
        inner = [visit(x) for x in stmt.substatements if x.substatements]
        if not all(inner) or (isinstance(stmt, If) and stmt.loc in branches):
            return False
        if stmt.node_count >= _MIN_STATEMENT_NODES and not isinstance(stmt, Block):
            settled[id(stmt)] = stmt
        return True

    if simplified.body.node_count >= _MIN_FUNCTION_NODES:
        visit(simplified.body)
    return settled


def outer_names(stmt: Stmt) -> set[str]:
    """Return the variables that a statement uses but does not declare. Nothing in it may shadow."""
    found = effects(stmt)
    return found.names - found.binds
