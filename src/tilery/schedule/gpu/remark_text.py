"""How remarks and warnings name arrays and loops."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.ir.expressions import Buffer, Var
from tilery.ir.statements import For
from tilery.ir.visit import statements
from tilery.polyhedral.scop import Loop


def array_names(*buffers: Buffer) -> str:
    names = ("a new array" if x.name == "array" else f"'{x.name}'" for x in buffers)
    return ", ".join(dict.fromkeys(names))


def iteration_name(loops: Sequence[Loop], fastest: Var) -> str:
    """Return what completes "an invocation for each ..."."""
    if not all(is_in_source(loop.node) for loop in loops):
        return "element"
    names = {loop.var: loop.name for loop in loops}
    listed = ", ".join(names.values())
    return listed if len(loops) == 1 else f"({listed}), {names[fastest]} fastest"


def is_in_source(loop: For) -> bool:
    """Return whether the user wrote a loop. The frontend makes up those of array operations."""
    name = loop.id.rpartition("@")[0]
    return any(name in dict(stmt.variables) for stmt in statements(loop.body))
