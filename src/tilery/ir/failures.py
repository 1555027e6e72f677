"""Which statements may fail with no `Check`, and so cannot jump to a handler."""

from __future__ import annotations

from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import Allocate, Call, HostCall, Stmt


def allocates(stmt: Stmt) -> bool:
    if isinstance(stmt, Call):
        return any(stmt.function is x for x in (Intrinsic.COPY_COLUMN, Intrinsic.APPEND_TEXT))
    return isinstance(stmt, Allocate) and bool(stmt.shape)


def calls_python(stmt: Stmt) -> bool:
    """Return whether it runs code that may raise any exception."""
    return isinstance(stmt, HostCall) or (isinstance(stmt, Call) and stmt.inner_loop is not None)


def may_miss_handler(stmt: Stmt) -> bool:
    if not (stmt.loc and stmt.loc.missed_classes):
        return False
    return calls_python(stmt) or (allocates(stmt) and stmt.loc.misses(MemoryError))
