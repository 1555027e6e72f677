"""Give each declaration a buffer of its own, so that an analysis can be keyed by buffer.

if c: t = allocate(n)   ->   if c: t = allocate(n)
else: t = allocate(m)        else: t2 = allocate(m)
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from tilery.ir.copying import NAMES_A_BUFFER
from tilery.ir.expressions import Buffer, Const, Var
from tilery.ir.statements import Allocate, Bind, Function
from tilery.ir.variables import with_body
from tilery.ir.visit import map_variables, statements


def separate_buffers(function: Function) -> Function:
    """Rewrite every declaration of a buffer but the first."""
    declarations = (x for x in statements(function.body) if isinstance(x, (Allocate, Bind)))
    counts = Counter(declaration.buffer for declaration in declarations)
    if max(counts.values(), default=0) < 2:
        return function
    # The scopes of one buffer do not overlap, so a use belongs to the latest declaration.
    latest: dict[Buffer, Buffer] = {}

    def visit(node: Any) -> Any:
        if isinstance(node, (Var, Const)):
            return node
        node = map_variables(node, visit).map_children(visit)
        if isinstance(node, (Allocate, Bind)):
            latest[node.buffer] = replace(node.buffer) if node.buffer in latest else node.buffer
        elif not isinstance(node, NAMES_A_BUFFER):
            return node
        buffer = latest.get(node.buffer, node.buffer)
        return node if buffer is node.buffer else replace(node, buffer=buffer)

    return with_body(function, visit(function.body))
