"""Turn the loops that are marked as vector loops into vector statements.

    vector i in range(n):          for i in range(0, n - n % 8, 8):
        if x[i] > 0:          ->       active = x[i : i + 8] > 0
            y[i] = a * x[i]            y[i : i + 8] = a * x[i : i + 8] under active
                                   the remainder

Each lane runs one iteration, with its operations in their own order. What is the same in every lane
is *uniform* and stays scalar; the rest is *varying*. Where lanes diverge, a mask says which of them
are active, and the others wait for the place at which they go on.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer
from tilery.ir.statements import Allocate, Bind, For, Function, LoopKind, Stmt
from tilery.ir.visit import Node, map_children
from tilery.passes.vector.vectorise.obstacles import obstacle
from tilery.passes.vector.vectorise.strips import strip_mine
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.targets.cpu import Cpu

__all__ = ["obstacle", "vectorise"]


def vectorise(function: Function, cpu: Cpu) -> Function:
    """Vectorise the marked loops. One that has an obstacle becomes a serial one.

    A buffer that a marked loop writes must not overlap another that it uses.
    """
    names = Temporaries(function)
    escapes = effects(function.body).escapes
    # Views and results may lie in NumPy's memory, which starts anywhere in a cache line. So do the
    # rows of any array.
    unaligned: dict[Buffer, Allocate | Bind] = {}

    def visit(node: Node) -> Node:
        if isinstance(node, Bind) or (
            isinstance(node, Allocate)
            and node.dtype is not None
            and (node.buffer in escapes or node.buffer.rank > 1)
        ):
            unaligned[node.buffer] = node
        if isinstance(node, For) and node.kind is LoopKind.VECTOR:
            if node.lanes * node.copies > 1 and obstacle(node) is None:
                return strip_mine(node, cpu, unaligned, names)
            node = replace(node, kind=LoopKind.SERIAL, lanes=0, copies=1)
        return map_children(node, visit) if isinstance(node, Stmt) else node

    body = map_children(function.body, visit)
    return function if body is function.body else replace(function, body=body)
