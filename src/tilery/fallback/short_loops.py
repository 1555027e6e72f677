"""Which loops may be over in less time than it takes to enter a kernel."""

from __future__ import annotations

import ast
import math

from tilery.fallback.region_summary import RegionSummary
from tilery.syntax.names import COMPREHENSIONS, LOOPS, all_nodes

# How many nodes the interpreter evaluates in that time, and how many more for each path.
_ENTRY_COST, _PATH_COST = 200, 100
# These give the same bits compiled and interpreted.
_EXACT = (abs, float, int, len, max, min, math.sqrt)


def break_even(summary: RegionSummary) -> int:
    """Return the number of iterations from which a kernel gains, or 0 if that is unknown."""
    loop = summary.first
    if not isinstance(loop, ast.For) or not summary.bounds:
        return 0
    nodes = list(all_nodes(*loop.body))
    for node in nodes:
        if isinstance(node, (*LOOPS, *COMPREHENSIONS, ast.Pow, ast.MatMult, ast.Slice)):
            return 0
        if isinstance(node, ast.Call):
            callee = summary.info.global_value(node.func)
            if not any(callee is known for known in _EXACT):
                return 0
    cost = 1 + sum(isinstance(node, ast.expr) for node in nodes)
    return (_ENTRY_COST + _PATH_COST * len(summary.paths)) // cost
