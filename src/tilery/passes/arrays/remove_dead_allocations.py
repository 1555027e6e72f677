"""Remove the buffers whose contents never matter.

t = allocate(n)           for i in range(n):
for i in range(n):   ->       check i < m
    check i < m
    t[i] = x[i]
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, OwnerOf
from tilery.ir.statements import Allocate, Block, Free, Function, Stmt, Store
from tilery.ir.types import OWNER
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import operands, rewrite_statements, statements
from tilery.passes.scalar.separate_buffers import separate_buffers
from tilery.remarks import Remark, Topic


def remove_dead_allocations(function: Function, remarks: list[Remark] | None = None) -> Function:
    """Drop an allocation, with its free and its stores, unless it is read or passed out.

    A read that only feeds such a store does not count. Checks stay, and so does every exception
    that the stores would raise.
    """
    separated = separate_buffers(function)
    dead = _dead_allocations(separated)
    if not dead:
        return function
    if remarks is not None:
        message = "an array that is never read is not built"
        arrays = (stmt for stmt in dead.values() if stmt.buffer.rank)
        remarks += [Remark(Topic.DEAD_ALLOCATION, True, stmt.loc, message) for stmt in arrays]

    def is_dead(stmt: Stmt) -> bool:
        return isinstance(stmt, Allocate | Store | Free) and stmt.buffer in dead

    def rule(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block) and any(map(is_dead, stmt.body)):
            return replace(stmt, body=tuple(item for item in stmt.body if not is_dead(item)))
        return stmt

    return drop_stale_variables(with_body(separated, rewrite_statements(separated.body, rule)))


def _dead_allocations(function: Function) -> dict[Buffer, Allocate]:
    dead: dict[Buffer, Allocate] = {}
    feeds: defaultdict[Buffer, list[Buffer]] = defaultdict(list)
    needed: list[Buffer] = []
    for stmt in statements(function.body):
        uses = effects(*operands(stmt)).uses
        if isinstance(stmt, Allocate):
            dead[stmt.buffer] = stmt
        if isinstance(stmt, Allocate | Store) and stmt.buffer in dead:
            feeds[stmt.buffer] += uses
        else:
            needed += uses
        if isinstance(stmt, Store) and stmt.buffer.type == OWNER and not _names_block(stmt, dead):
            needed.append(stmt.buffer)  # It keeps memory alive for whoever borrows the reference.
    while needed:
        if dead.pop(buffer := needed.pop(), None):
            needed += feeds[buffer]
    return dead


def _names_block(store: Store, allocated: Container[Buffer]) -> bool:
    """Return whether a cell gets the owner of an allocation, which any borrower would name too."""
    value = store.value
    return not store.indices and isinstance(value, OwnerOf) and value.buffer in allocated
