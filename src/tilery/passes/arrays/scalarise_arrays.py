"""Replace a small array whose subscripts are all constants by one cell for each element.

d = allocate(2)           d0, d1 = x, y
d[0], d[1] = x, y    ->   return d0 * d1
return d[0] * d[1]
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import Any

from tilery.analysis.effects import effects
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, OwnerOf
from tilery.ir.statements import Allocate, Block, Free, Function, Stmt, Store
from tilery.ir.types import OWNER
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import rewrite, walk
from tilery.passes.versions import with_statements

_MAX_ELEMENTS = 16

_Cells = dict[tuple[Expr, ...], Buffer]


def scalarise_arrays(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    arrays = {
        stmt.buffer: cells
        for stmt in effects(function.body).declares.values()
        if isinstance(stmt, Allocate) and (cells := _cells_for(stmt))
    }
    for node in walk(function.body) if arrays else ():
        if isinstance(node, AddressOf | OwnerOf) or (
            isinstance(node, Load | Store) and node.indices not in arrays.get(node.buffer, ())
        ):
            arrays.pop(node.buffer, None)
    if not arrays:
        return function

    def expanded(stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Allocate) and stmt.buffer in arrays:
            cells = arrays[stmt.buffer].values()
            return [Allocate(cell, zeroed=stmt.zeroed, loc=stmt.loc) for cell in cells]
        return [] if isinstance(stmt, Free) and stmt.buffer in arrays else [stmt]

    def rule(node: Any) -> Any:
        if isinstance(node, Load | Store) and node.buffer in arrays:
            return replace(node, buffer=arrays[node.buffer][node.indices], indices=())
        if isinstance(node, Block):
            return with_statements(node, [new for old in node.body for new in expanded(old)])
        return node

    return drop_stale_variables(with_body(function, rewrite(function.body, rule)))


def _cells_for(array: Allocate) -> _Cells:
    buffer = array.buffer
    extents = [int(extent.value) for extent in array.shape if isinstance(extent, Const)]
    is_small = len(extents) == buffer.rank > 0 and 0 < math.prod(extents) <= _MAX_ELEMENTS
    if not is_small or buffer.type == OWNER:
        return {}
    subscripts = product(*map(range, extents))
    return {tuple(map(Const, at)): Buffer(buffer.name, buffer.type) for at in subscripts}
