"""Copies the rows and columns that a producer broadcasts, so that its reader may overwrite them.

for i, j in range(n), range(n):        column[:] = a[:, k]
    t[i, j] = a[i, k] + a[k, j]   ->   row[:] = a[k, :]
                                       for i, j in range(n), range(n):
                                           t[i, j] = column[i] + row[j]
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import Any

from tilery.analysis.effects import effects
from tilery.analysis.strides import mentions
from tilery.ir.build import all_of, block, lt, when
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Const, Load
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Stmt, Store
from tilery.ir.visit import rewrite
from tilery.passes.arrays.fusion.loop_shapes import is_fixed, perfect_loops


def with_operands_copied(nest: Stmt, written: Container[Buffer], names: Names) -> list[Stmt] | None:
    """Return the copies and then a producer's nest, or None if it broadcasts no written array."""
    loops = perfect_loops(nest)
    inside = loops[-1].body.body if loops else ()
    if not inside or any(stmt.substatements for stmt in inside):
        return None  # A load under a condition may be out of range elsewhere.
    out: list[Stmt] = []
    copies: dict[Load, Load] = {}
    own = effects(*inside).binds

    def rule(node: Any) -> Any:
        if not (isinstance(node, Load) and node.buffer in written and is_fixed(node.indices, own)):
            return node
        along = [loop for loop in loops if mentions(loop.var, *node.indices)]
        if not 0 < len(along) < len(loops):
            return node
        if node not in copies:
            buffer = Buffer(node.buffer.name, node.type, len(along))
            copies[node] = Load(buffer, tuple(loop.var for loop in along), loc=node.loc)
            code: Stmt = Store(buffer, copies[node].indices, node, loc=nest.loc)
            for loop in reversed(along):
                code = replace(loop, body=block(code))
            runs = all_of(lt(Const(0), loop.stop) for loop in loops if loop not in along)
            out.append(Allocate(buffer, tuple(loop.stop for loop in along), loc=nest.loc))
            out.append(when(runs, Copier(names, {}).copy(code)))
        return copies[node]

    changed = rewrite(nest, rule)
    return [*out, changed] if out else None
