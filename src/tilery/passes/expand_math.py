"""Replaces calls of math.h with the arithmetic of `mathlib`. The rest are left to the back end."""

from __future__ import annotations

from dataclasses import replace

from tilery import mathlib
from tilery.cpu import Cpu
from tilery.ir.expressions import Broadcast, Const, Expr, Math
from tilery.ir.names import Names
from tilery.ir.statements import Block, Function, Stmt
from tilery.ir.visit import Node, map_children, rewrite, rewrite_statements, walk


def expand_math(function: Function, cpu: Cpu) -> Function:
    """Nothing in the function may shadow; see `uniquify_names`."""
    if not any(map(_is_expanded, walk(function.body))):
        return function
    names = Names(function)

    def expand_block(block: Stmt) -> Stmt:
        if not isinstance(block, Block):
            return block
        code = mathlib.Code(names, cpu.fma)
        for stmt in block.body:
            _expand(stmt, code)
        return replace(block, body=tuple(code.statements))

    return replace(function, body=rewrite_statements(function.body, expand_block))


def _is_expanded(node: Node) -> bool:
    return isinstance(node, Math) and node.name in mathlib.FUNCTIONS


def _expand(stmt: Stmt, code: mathlib.Code) -> None:
    """Expressions cannot fail and are evaluated once, so their work can go just ahead."""
    code.loc = stmt.loc
    results: dict[Math, Expr] = {}

    def expand_call(node: Expr) -> Expr:
        if not isinstance(node, Math) or not _is_expanded(node):
            return node
        if node not in results:
            results[node] = mathlib.write_call(code, node.name, [*map(_as_constant, node.args)])
        return results[node]

    stmt = map_children(stmt, lambda x: rewrite(x, expand_call) if isinstance(x, Expr) else x)
    code.statements.append(stmt)


def _as_constant(value: Expr) -> Expr:
    if isinstance(value, Broadcast) and isinstance(value.value, Const):
        return Const(value.value.value, type=value.type)
    return value
