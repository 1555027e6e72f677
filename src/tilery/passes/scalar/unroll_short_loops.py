"""Unroll inner loops of a few iterations, so that the loop around them becomes innermost.

for i in range(n):             for i in range(n):
    for k in range(2):    ->       y[i] += x[i, 0]
        y[i] += x[i, k]            y[i] += x[i, 1]
"""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.ir.expressions import Const
from tilery.ir.statements import Block, For, Function, Let, LoopKind, Stmt, While
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children
from tilery.remarks import Remark, Topic

MAX_ITERATIONS = 5  # A longer loop can fill vectors by itself.
MAX_NODES = 1200  # It limits all the copies together.


def unroll_short_loops(function: Function, remarks: list[Remark]) -> Function:
    def visit(node: Node, in_loop: bool) -> Node:
        if not isinstance(node, Stmt) or not node.substatements or not effects(node).has_loop:
            return node
        repeats = in_loop or isinstance(node, For | While)
        node = map_children(node, lambda child: visit(child, repeats))
        if in_loop and isinstance(node, For) and (values := _few_values(node)):
            message = f"wrote out the {len(values)} iterations of this loop"
            remarks.append(Remark(Topic.UNROLLING, True, node.loc, message))
            return Block(tuple(_iteration(node, value) for value in values), loc=node.loc)
        return node

    return with_body(function, visit(function.body, False))


def _few_values(loop: For) -> range | None:
    match loop:
        case For(_, Const(start), Const(stop), body, step, LoopKind.SERIAL):
            values = range(int(start), int(stop), step)
            if values[MAX_ITERATIONS:]:
                return None
            is_small = body.node_count * len(values) <= MAX_NODES
            return values if is_small and not effects(body).has_loop else None
    return None


def _iteration(loop: For, value: int) -> Block:
    return Block((Let(loop.var, Const(value), loc=loop.loc), *loop.body.body), loc=loop.loc)
