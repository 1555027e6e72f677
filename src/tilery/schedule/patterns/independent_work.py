"""Finds the expensive part of a statement that waits for no earlier iteration.

In `total += exp(x[i])` that is `exp(x[i])`. Once it has a loop of its own, the terms of a sum that
must keep its order still get lanes and threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.ir.expressions import Expr, Load, Var
from tilery.ir.statements import Check, Let, Stmt, Store
from tilery.ir.visit import Node, free_vars, map_children
from tilery.schedule.nest import Nest


def split_independent_work(
    body: Sequence[Stmt], nest: Nest
) -> tuple[tuple[Stmt, ...], tuple[Stmt, ...]] | None:
    """Return the lets and checks that read nothing that the nest writes, and then the rest.

    Return None unless the first part is expensive.
    """
    if not all(isinstance(stmt, Let | Check | Store) for stmt in body):
        return None
    changing = effects(nest.loop).writes
    independent: list[Stmt] = []
    rest: list[Stmt] = []
    dependent: set[str] = set()

    def is_independent(node: Node) -> bool:
        found = effects(node)
        return dependent.isdisjoint(found.names) and changing.keys().isdisjoint(found.reads)

    def lift(node: Expr) -> Expr:
        if isinstance(node, Var | Load) or not free_vars(node):
            return node
        if not is_independent(node):
            return map_children(node, lift)
        independent.append(
            let := Let(nest.context.names.fresh("term", node.type), node, loc=node.loc)
        )
        return let.var

    for stmt in body:
        if not isinstance(stmt, Store) and is_independent(stmt):
            independent.append(stmt)
        elif isinstance(stmt, Let | Store):
            rest.append(replace(stmt, value=lift(stmt.value)))
            dependent.update([stmt.var.name] if isinstance(stmt, Let) else [])
        else:
            rest.append(stmt)
    is_expensive = cost(*independent) >= nest.policy.expensive_cost
    return (tuple(independent), tuple(rest)) if is_expensive else None
