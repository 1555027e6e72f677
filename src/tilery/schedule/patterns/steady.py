"""Parts a statement into what depends on earlier iterations and the dear work that does not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, Expr, Load, Var
from tilery.ir.names import Names
from tilery.ir.statements import Check, Let, Stmt, Store
from tilery.ir.visit import Node, free_vars, map_children

DEAR = 25  # work that repays a loop of its own, in lanes, and a trip through memory


def steady_first(
    body: Sequence[Stmt], changing: Collection[Buffer], names: Names
) -> tuple[tuple[Stmt, ...], tuple[Stmt, ...]] | None:
    """The lets and checks that read nothing that changes, and the rest, which uses those lets.

    This is how the terms of a sum that must keep its order still get lanes and threads.
    """
    if not all(isinstance(stmt, Let | Check | Store) for stmt in body):
        return None
    steady: list[Stmt] = []
    rest: list[Stmt] = []
    unsteady: set[str] = set()

    def is_steady(node: Node) -> bool:
        reads = effects(node).reads
        return unsteady.isdisjoint(free_vars(node)) and not any(b in changing for b in reads)

    def lift(node: Expr) -> Expr:
        if isinstance(node, Var | Load) or not free_vars(node):
            return node
        if not is_steady(node):
            return map_children(node, lift)
        steady.append(let := Let(names.fresh("term", node.type), node, loc=node.loc))
        return let.var

    for stmt in body:
        if not isinstance(stmt, Store) and is_steady(stmt):
            steady.append(stmt)
        elif isinstance(stmt, Let | Store):
            rest.append(replace(stmt, value=lift(stmt.value)))
            unsteady.update([stmt.var.name] if isinstance(stmt, Let) else [])
        else:
            rest.append(stmt)
    return (tuple(steady), tuple(rest)) if cost(*steady) >= DEAR else None
