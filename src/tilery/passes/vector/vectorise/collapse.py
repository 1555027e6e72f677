"""Joins short rows into one vector loop, if at run time they follow each other in memory.

    for i in range(n):                  for first in range(0, n, 1024):
        vector k in range(m):     ->        vector k in range(min(n - first, 1024) * m):
            a[i, k] += b[i, k]                  a[first, k] += b[first, k]

The subscript then runs on into the next rows. Only the loops' bounds depend on the test, so one
copy of the body serves both cases.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import Subscripts, effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.strides import byte_strides, mentions, slope
from tilery.ir.build import add, all_of, block, eq, le, min_, mul, select, shr, sub
from tilery.ir.expressions import Const, Expr, Load, Var
from tilery.ir.statements import Allocate, Bind, For, LoopKind, Stmt, Store
from tilery.ir.visit import Node, children, flattened
from tilery.passes.vector.vectorise.temporaries import Temporaries

_GROUP_BITS = 10  # Rows are joined 1,024 at a time, so that the loop around them still polls.
_MAX_ROW_VECTORS = 32  # A longer row hardly notices its ends.


def collapse(
    rows: For, declarations: Declarations, names: Temporaries, widen: Callable[[For], Any]
) -> Stmt | None:
    """Return a loop around a vector loop with its rows joined, or None if they never can be."""
    match flattened(rows.body):
        case [For(kind=LoopKind.VECTOR) as columns] if _is_elementwise(rows, columns):
            length = sub(columns.stop, columns.start)
        case _:
            return None
    if not (tests := _adjacency(rows.var, columns, length, declarations)):
        return None
    out: list[Stmt] = []
    inside: list[Stmt] = []
    loc, group = rows.loc, names.fresh("group")
    is_short = le(length, _MAX_ROW_VECTORS * columns.lanes)
    joins = names.let(out, "joins", all_of([is_short, *tests]), loc)
    groups = select(joins, add(shr(sub(sub(rows.stop, rows.start), 1), _GROUP_BITS), 1), 1)
    first = names.let(inside, "first", add(rows.start, mul(group, 1 << _GROUP_BITS)), loc)
    joined = mul(min_(sub(rows.stop, first), 1 << _GROUP_BITS), length)
    stop = names.let(inside, "stop", select(joins, add(columns.start, joined), columns.stop), loc)
    body = block(widen(replace(columns, stop=stop)))
    inside.append(
        replace(rows, start=first, stop=select(joins, add(first, 1), rows.stop), body=body)
    )
    return block(*out, For(group, Const(0), groups, block(*inside), loc=loc))


def _is_elementwise(rows: For, columns: For) -> bool:
    """Return whether the counters only pick elements, and each array has one subscript."""
    found, bounds = effects(columns.body), (columns.start, columns.stop)
    if rows.kind is not LoopKind.SERIAL or rows.step != 1 or columns.assume_independent:
        return False
    if constant_trips(columns) is not None or mentions(rows.var, *bounds):
        return False
    if effects(rows.start, rows.stop, *bounds).reads:
        return False
    if found.has_loop or found.checks or found.is_barrier or found.calls:
        return False
    return {rows.var, columns.var}.isdisjoint(_values(columns.body)) and all(
        len(set(found.accesses(buffer))) == 1 for buffer in found.outer(found.uses)
    )


def _values(node: Node) -> Iterator[Var]:
    """Yield the variables that stand outside subscripts."""
    if isinstance(node, Var):
        yield node
    elif not isinstance(node, Load):
        for child in (node.value,) if isinstance(node, Store) else children(node):
            yield from _values(child)


def _adjacency(row: Var, columns: For, length: Expr, declarations: Declarations) -> list[Expr]:
    """Return the tests that each row starts where the last one ends, or none if it never can."""
    found, tests = effects(columns.body), []
    for buffer in found.uses:
        for subscripts in set(found.accesses(buffer)):
            moves = mentions(row, *subscripts), mentions(columns.var, *subscripts)
            if not any(moves) and (buffer not in found.writes or buffer in found.declares):
                continue
            uses = effects(*subscripts)
            if not all(moves) or uses.reads or not found.binds.isdisjoint(uses.names):
                return []
            declaration = None if buffer in found.declares else declarations.get(buffer)
            down, across = (_step(declaration, subscripts, x) for x in (row, columns.var))
            if not (down and across):
                return []
            tests.append(eq(down, mul(across, length)))
    return tests


def _step(declaration: Allocate | Bind | None, subscripts: Subscripts, counter: Var) -> Expr | None:
    """Return how many bytes the access moves for each count, or None if that varies."""
    if declaration is None or effects(*(strides := byte_strides(declaration))).reads:
        return None
    steps: list[Expr] = []
    for subscript, stride in zip(subscripts, strides, strict=True):
        if (factor := slope(subscript, counter)) is None:
            return None
        steps += [mul(stride, factor)] if factor else []
    return reduce(add, steps) if steps else None
