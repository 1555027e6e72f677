"""Make conditional again each store that could undo a write of another thread's.

    for i in range(n):                       for i in range(n):
        a[i] = x[i] if c[i] else a[i]   ->       if is_alone: a[i] = x[i] if c[i] else a[i]
                                                 elif c[i]: a[i] = x[i]

The scheduler writes a conditional store as a select. That form stays in the function's own arrays,
and for a call that has its arguments to itself. Vectors with fast masks have no use for it.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.failures import Failures
from tilery.ir.build import block, when
from tilery.ir.expressions import Expr, Load, Select
from tilery.ir.intrinsics import ask_if_alone
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Function, If, Let, LoopKind, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children, rewrite
from tilery.schedule.rewrites import differs, rewritten_buffers
from tilery.targets.cpu import Cpu


def guard_rewrites(function: Function, cpu: Cpu) -> Function:
    """Return the function with no store left that `rewrites`."""
    if not (rewritten := rewritten_buffers(function.body)):
        return function
    failures, declarations = Failures(function), effects(function.body).declares
    shared = {x for x in rewritten if failures.is_visible(x, declarations)}
    names = Names(function)
    question, is_alone = ask_if_alone(names)

    def visit(node: Node, has_masks: bool) -> Node:
        if isinstance(node, Store) and node.rewrites:
            store = replace(node, rewrites=False)
            if store.buffer not in shared:
                return store
            exact = _if_changed(store, names)
            return exact if has_masks else If(is_alone, block(store), block(exact), loc=store.loc)
        if isinstance(node, Expr) or not node.substatements:
            return node
        has_masks |= cpu.fast_masks and isinstance(node, For) and node.kind is LoopKind.VECTOR
        return map_children(node, lambda child: visit(child, has_masks))

    body = visit(function.body, False)
    assert isinstance(body, Block)
    asks = [question] * (is_alone.name in effects(body).names)
    return with_body(function, block(*asks, *body.body))


def _if_changed(store: Store, names: Names) -> Stmt:
    element = Load(store.buffer, store.indices)
    if isinstance(store.value, Select) and store.value.otherwise == element:
        return when(store.value.condition, replace(store, value=store.value.then))
    # One load serves the value and the test, since another thread may store between two.
    old, new = (names.fresh(stem, element.type) for stem in ("old", "new"))
    value = rewrite(store.value, lambda node: old if node == element else node)
    lets = Let(old, element, loc=store.loc), Let(new, value, loc=store.loc)
    return block(*lets, when(differs(new, old), replace(store, value=new)))
