"""Turns `if c: a[i] = v` into `a[i] = v if c else a[i]`, which needs neither branch nor mask."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.ir.expressions import Expr, Load, Select
from tilery.ir.statements import Block, If, Let, Stmt, Store
from tilery.ir.types import BOOL
from tilery.ir.visit import rewrite_statements, walk
from tilery.schedule.site import Nest

_MAX_COST = 12


def blend_stores(nest: Nest) -> Nest:
    """Only where every element involved is read anyway, and so is known to exist.

    The model takes a store that may happen for one that does, so no new dependence arises.
    """
    counters = [loop.var for loop in nest.scop.loops]

    def is_static(expr: Expr) -> bool:
        return nest.site.around.is_static(expr, counters)

    def rule(node: Stmt) -> Stmt:
        if not isinstance(node, Block) or not any(isinstance(stmt, If) for stmt in node.body):
            return node
        read: set[Load] = set()
        body = []
        for stmt in node.body:
            sure = stmt.condition if isinstance(stmt, If) else stmt
            if isinstance(stmt, If | Let | Store):
                read.update(load for load in walk(sure) if isinstance(load, Load))
            match stmt:
                case If(condition, Block((Store() as store,)), Block(())) if (
                    store.indices
                    and store.buffer.type != BOOL  # loading a bool does not keep its byte
                    and all(map(is_static, store.indices))
                    and not is_static(condition)
                    and cost(store) <= _MAX_COST
                ):
                    old = Load(store.buffer, store.indices)
                    if read >= {old, *(x for x in walk(store.value) if isinstance(x, Load))}:
                        stmt = replace(store, value=Select(condition, store.value, old))
            body.append(stmt)
        changed = any(new is not old for new, old in zip(body, node.body, strict=True))
        return replace(node, body=tuple(body)) if changed else node

    loop = rewrite_statements(nest.loop, rule)
    return nest if loop is nest.loop else Nest(loop, nest.site)
