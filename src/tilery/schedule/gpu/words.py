"""How remarks and warnings speak of arrays and loops."""

from __future__ import annotations

from tilery.ir.expressions import Buffer
from tilery.ir.statements import For
from tilery.ir.visit import statements


def named(*buffers: Buffer) -> str:
    names = ("a new array" if x.name == "array" else f"'{x.name}'" for x in buffers)
    return ", ".join(dict.fromkeys(names))


def is_in_source(loop: For) -> bool:
    """The frontend makes up the loops of array operations, and their names."""
    name = loop.id.rpartition("@")[0]
    return any(name in dict(stmt.variables) for stmt in statements(loop.body))
