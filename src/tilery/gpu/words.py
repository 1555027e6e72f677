"""How remarks and warnings speak of arrays."""

from __future__ import annotations

from tilery.ir.expressions import Buffer


def named(*buffers: Buffer) -> str:
    names = ("a new array" if x.name == "array" else f"'{x.name}'" for x in buffers)
    return ", ".join(dict.fromkeys(names))
