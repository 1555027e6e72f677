"""Turn a conditional store into the store of a select, which needs neither branch nor mask.

    if x[i] > a[i]:
        a[i] = x[i]        ->     a[i] = x[i] if x[i] > a[i] else a[i]

This is done only where every element involved is read anyway, and so is known to exist. The model
takes a store that may happen for one that does, so no new dependence arises. The pass
`guard_rewrites` later sees to other threads.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.analysis.integers.affine import conjuncts
from tilery.ir.expressions import Expr, Load, Select
from tilery.ir.statements import Block, If, Let, Stmt, Store
from tilery.ir.types import BOOL
from tilery.ir.visit import rewrite_statements, walk
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import IfConvert
from tilery.schedule.nest import Nest, Rewritten


@rewrite_nest.register
def if_convert(directive: IfConvert, nest: Nest) -> Rewritten:
    if not nest.context.rewrites:
        return Rewritten(nest)

    def is_static(expr: Expr) -> bool:
        return nest.context.around.is_static(expr, (loop.var for loop in nest.scop.loops))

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
                    and store.buffer.type != BOOL  # Loading a bool does not keep its byte.
                    and all(map(is_static, store.indices))
                    and not any(map(is_static, conjuncts(condition)))
                    and cost(store) <= nest.policy.max_converted_cost
                ):
                    old = Load(store.buffer, store.indices)
                    if read >= {old, *(x for x in walk(store.value) if isinstance(x, Load))}:
                        value = Select(condition, store.value, old)
                        stmt = replace(store, value=value, rewrites=True)
            body.append(stmt)
        changed = any(new is not old for new, old in zip(body, node.body, strict=True))
        return replace(node, body=tuple(body)) if changed else node

    loop = rewrite_statements(nest.loop, rule)
    return Rewritten(nest if loop is nest.loop else Nest(loop, nest.context))
