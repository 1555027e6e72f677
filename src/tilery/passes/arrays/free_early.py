"""Free each array after its last use, as reference counting does for NumPy.

a = allocate(n)        a = allocate(n)
s = sum(a)        ->   s = sum(a)
b = allocate(n)        free a
                       b = allocate(n)
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, OwnerOf
from tilery.ir.statements import Allocate, Bind, Block, Call, Free, Function, Stmt
from tilery.ir.types import OWNER
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import operands, rewrite_statements, statements
from tilery.passes.versions import with_statements


def free_early(function: Function) -> Function:
    """Place a free wherever something is allocated later in the block."""
    if sum(map(_allocates, statements(function.body))) < 2:
        return function
    borrowed = _borrowed(function)

    def rule(stmt: Stmt) -> Stmt:
        return (
            with_statements(stmt, _freed(stmt.body, borrowed)) if isinstance(stmt, Block) else stmt
        )

    freed = with_body(function, rewrite_statements(function.body, rule))
    return function if freed is function else drop_stale_variables(freed)


def _allocates(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) or (isinstance(stmt, Allocate) and bool(stmt.shape))


def _borrowed(function: Function) -> set[Buffer]:
    """Return the buffers whose address goes anywhere without a reference that keeps it valid."""
    borrowed: set[Buffer] = set()
    pending: list[Stmt] = [function.body]
    while pending:
        stmt = pending.pop()
        if not effects(stmt).escapes:
            continue
        pending += stmt.substatements
        escapes = effects(*operands(stmt)).escapes
        owner = stmt.owner if isinstance(stmt, Bind) else None
        borrowed.update(buffer for buffer in escapes if owner != OwnerOf(buffer))
    return borrowed


def _freed(body: Sequence[Stmt], borrowed: set[Buffer]) -> Sequence[Stmt]:
    held = {
        stmt.buffer
        for stmt in body
        if (isinstance(stmt, Allocate) and stmt.shape and stmt.buffer.type != OWNER)
        or (isinstance(stmt, Bind) and isinstance(stmt.owner, OwnerOf))
    }
    held -= borrowed | {stmt.buffer for stmt in body if isinstance(stmt, Free)}
    if not held:
        return body
    backwards: list[Stmt] = []
    allocates_later = False
    for stmt in reversed(body):
        last_used = [buffer for buffer in effects(stmt).uses if buffer in held]
        held.difference_update(last_used)
        backwards += [Free(buffer, loc=stmt.loc) for buffer in last_used if allocates_later]
        backwards.append(stmt)
        allocates_later = allocates_later or effects(stmt).allocates or effects(stmt).calls
    return backwards[::-1]
