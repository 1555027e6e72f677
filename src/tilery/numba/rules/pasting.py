"""Numba pastes a function with `inline="always"` into a caller that names it.

It then has the caller's options, and neither its signatures nor its `locals` apply.
"""

from __future__ import annotations

import ast

from tilery.abi.decorated import Decorated
from tilery.frontend.core.values import Static, Value
from tilery.frontend.interpreter.frame import Frame


def callee(frame: Frame, node: ast.expr, value: Value) -> Value:
    """Return the undecorated function, if the node is a global or a module's member to paste."""
    function = value.value if isinstance(value, Static) else None
    if not (isinstance(function, Decorated) and function.options.is_pasted and not function.layout):
        return value
    while isinstance(node, ast.Attribute):
        node = node.value
    is_named = isinstance(node, ast.Name) and frame.reference(node.id)
    return Static(function.py_func) if is_named else value
