"""Finds the expressions whose results are only copied into an array, so that no layout matters.

u[1:-1] = (f * 2 + c) / 3         u -= f * 2 + c
"""

from __future__ import annotations

import ast
from functools import lru_cache

from tilery.frontend.core.values import alternatives
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.array import Array
from tilery.syntax.source import FunctionNode


def is_only_stored(frame: Frame, node: ast.expr) -> bool:
    name = _targets(frame.routine.node).get(node)
    target = frame.peek(name) if name else None
    return bool(target and all(isinstance(case, Array) for case in alternatives(target)))


@lru_cache(maxsize=256)
def _targets(function: FunctionNode) -> dict[ast.expr, str]:
    """Return, for each expression whose result goes into a container, that container's name."""
    found: dict[ast.expr, str] = {}

    def note(node: ast.expr, name: str) -> None:
        pending = [node]
        for part in pending:
            found[part] = name
            if isinstance(part, ast.BinOp | ast.UnaryOp | ast.Compare):
                pending += [x for x in ast.iter_child_nodes(part) if isinstance(x, ast.expr)]

    for stmt in ast.walk(function):
        match stmt:
            case ast.Assign([ast.Subscript(ast.Name(name))], value) | ast.AugAssign(
                ast.Name(name) | ast.Subscript(ast.Name(name)), _, value
            ):
                note(value, name)
    return found
