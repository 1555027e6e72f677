"""Finds the views that need no reference of their own, which would cost two atomic operations.

An owner is alive where a view is bound. It stays so until some reference that exists there is
dropped: by a `Free`, by a store over it, or within a call. A view that is done with before any such
statement can borrow the owner.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from tilery.analysis.effects import effects
from tilery.ir.expressions import AliasSet, Buffer, OwnerOf
from tilery.ir.intrinsics import ON_TEXTS, Intrinsic
from tilery.ir.statements import Allocate, Bind, Block, Call, Free, HostCall, Let, Stmt
from tilery.ir.types import OWNER
from tilery.ir.visit import statements

_COLUMNS = (AliasSet.LIST_NUMBERS, AliasSet.LIST_REFERENCES)
_ON_MEMORY = {Intrinsic.COPY_COLUMN, Intrinsic.MOVE_ROW, *ON_TEXTS}


def borrowed_views(block: Block) -> set[int]:
    """Return the positions of the block's own views that can borrow their owners."""
    body = block.body
    if not any(isinstance(stmt, Bind) for stmt in body):
        return set()
    drops = {kind: _drops(body, of_columns=kind) for kind in (False, True)}
    frees = _frees(body)
    borrowed: set[int] = set()
    for at, end, view in _lifetimes(body):
        places = drops[view.buffer.alias_set in _COLUMNS]
        first, last = (bisect_right(frees, x, key=lambda free: free[0]) for x in (at, end))
        if bisect_right(places, at) == bisect_right(places, end) and all(
            start > at or start in borrowed for _, start in frees[first:last]
        ):
            borrowed.add(at)
    return borrowed


def _lifetimes(body: Sequence[Stmt]) -> list[tuple[int, int, Bind]]:
    """Return each view, after its position and the last at which its reference may be needed.

    It is needed where its owner's variable is used, or any owner that is loaded from it.
    """
    last: dict[object, int] = {}  # The keys are buffers and names.
    views = []
    for at in reversed(range(len(body))):
        stmt, end = body[at], at
        found = effects(stmt)
        if isinstance(stmt, Bind):
            keys = (stmt.buffer, *effects(stmt.owner).names)
            views.append((at, max(last.get(key, at) for key in keys), stmt))
        elif isinstance(stmt, Let) and stmt.var.type == OWNER:
            end = last.get(stmt.var.name, at)
        for key in (*found.uses, *found.names):
            last[key] = max(last.get(key, end), end)
        last.update(dict.fromkeys(_kept(stmt), len(body)))
    return views[::-1]


def _kept(code: Stmt) -> list[Buffer]:
    """Return the buffers whose address or owner may be kept for any later statement."""
    return [
        buffer
        for stmt in (statements(code) if effects(code).escapes else ())
        if not (stmt.substatements or _keeps_nothing(stmt))
        for buffer in effects(stmt).escapes
        if not (isinstance(stmt, Bind) and stmt.owner == OwnerOf(buffer))
    ]


def _frees(body: Sequence[Stmt]) -> list[tuple[int, int]]:
    """Return the position of each `Free`, with that of the declaration that it ends."""
    starts: dict[Buffer, int] = {}
    frees = []
    for at, stmt in enumerate(body):
        if isinstance(stmt, Allocate | Bind):
            starts[stmt.buffer] = at
        elif isinstance(stmt, Free):
            frees.append((at, starts[stmt.buffer]))
    return frees


def _drops(body: Sequence[Stmt], *, of_columns: bool) -> list[int]:
    """Return the positions of the statements that may drop a reference that is in memory.

    A list of numbers that grows drops its columns, but nothing else.
    """

    def may_drop(stmt: Stmt) -> bool:
        found = effects(stmt)
        return (found.calls and any(map(_is_dropping_call, statements(stmt)))) or any(
            buffer.type == OWNER and (of_columns or buffer.alias_set is not AliasSet.LIST_HEADERS)
            for buffer in found.writes
        )

    return [at for at, stmt in enumerate(body) if may_drop(stmt)]


def _keeps_nothing(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) and stmt.function in _ON_MEMORY


def _is_dropping_call(stmt: Stmt) -> bool:
    if _keeps_nothing(stmt):  # A copy leaves out the items that were popped.
        return any(buffer.type == OWNER for buffer in effects(stmt).reads)
    if isinstance(stmt, Call) and stmt.callee.only_reads:
        return False  # It has only arrays of numbers to write.
    return isinstance(stmt, Call | HostCall)
