"""Turn short branches on integer cells into selects, since they would often be mispredicted.

    if odd:                      check fits(3 * select(odd, k, 0))
        check fits(3 * k)   ->   k = select(odd, 3 * k, k)
        k = 3 * k

LLVM does this too, but not past a check, and most arithmetic on Python's integers has one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.ir.build import block, not_, select
from tilery.ir.expressions import Binary, Const, Expr, Load, Op
from tilery.ir.names import Names
from tilery.ir.statements import Block, Check, For, Function, If, Let, Stmt, Store, While
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children, walk

MAX_COST = 16  # It limits both sides together.


def flatten_branches(function: Function) -> Function:
    """Rewrite a function in which nothing shadows."""
    names = Names(function)

    def visit(node: Node, in_loop: bool) -> Node:
        if isinstance(node, Expr) or not node.substatements:
            return node
        if not (in_loop and isinstance(node, If) and _is_worth_flattening(node)):
            repeats = in_loop or isinstance(node, For | While)
            return map_children(node, lambda child: visit(child, repeats))
        holds = names.fresh("holds", node.condition.type)
        sides = (node.then, holds), (node.otherwise, not_(holds))
        flat = (replace(side, body=tuple(_only_if(taken, side))) for side, taken in sides)
        return block(Let(holds, node.condition, loc=node.loc, variables=node.variables), *flat)

    return with_body(function, visit(function.body, False))


def _is_worth_flattening(branch: If) -> bool:
    body = (*branch.then.body, *branch.otherwise.body)
    return all(map(_may_always_run, walk(*body))) and cost(*body) <= MAX_COST


def _may_always_run(node: Node) -> bool:
    match node:
        case Load(buffer, indices) | Store(buffer, indices):
            return not indices and buffer.type.is_integer and buffer.type.lanes == 1
        case Let() | Check(Binary(Op.ADD_FITS | Op.SUB_FITS | Op.MUL_FITS)):
            return True
    return isinstance(node, Expr) and node.type.lanes == 1


def _only_if(taken: Expr, side: Block) -> Iterator[Stmt]:
    for stmt in side.body:
        match stmt:
            # Nothing overflows with 0. LLVM would make a branch again of `fits or not taken`.
            case Check(Binary(Op.MUL_FITS, a, Const()) as fits):
                yield replace(stmt, condition=replace(fits, a=select(taken, a, 0)))
            case Check(Binary(_, _, b) as fits):
                yield replace(stmt, condition=replace(fits, b=select(taken, b, 0)))
            case Store(cell, _, value):
                yield replace(stmt, value=select(taken, value, Load(cell)))
            case _:
                yield stmt
