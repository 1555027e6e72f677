"""Finds the expressions whose text is only printed or raised, and so is left for Python to make.

print(f"{x:.3f}" + unit)          raise ValueError("bad: %d" % n)
"""

from __future__ import annotations

import ast
from functools import lru_cache

from tilery.syntax.source import FunctionNode


@lru_cache(maxsize=256)
def messages_in(function: FunctionNode) -> frozenset[ast.expr]:
    pending: list[ast.expr] = []
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Name("print"), args) | ast.Raise(ast.Call(_, args)):
                pending += args
            case ast.Assert(_, ast.expr() as message):
                pending.append(message)
    return _with_pieces(pending)


def logged_in(call: ast.Call) -> frozenset[ast.expr]:
    """Return such expressions among the arguments of a call that is known to log them."""
    return _with_pieces(list(call.args))


def _with_pieces(pending: list[ast.expr]) -> frozenset[ast.expr]:
    for node in pending:
        match node:
            case ast.JoinedStr(pieces):
                pending += pieces
            case ast.FormattedValue(value, _, spec):
                pending += [value, spec] if spec else [value]
    return frozenset(pending) | {x for node in pending for x in _operands_of_sum(node)}


def _operands_of_sum(node: ast.expr) -> list[ast.expr]:
    found = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        found += [node.left, node.right]
        node = node.left
    return found
