"""Have NumPy allocate each array that an object in Python may go on using.

    allocate data: float64[n]               allocate data: float64[n] in NumPy
    host csr_matrix(owner_of(data), ...) -> host csr_matrix(owner_of(data), ...)
    data[0] = 1.0                           data[0] = 1.0

Python gets only a copy of other memory, and so would miss the store. If it is not known where such
an array comes from, it may be any whose owner is taken.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.abi.delegation import Delegate, Sharing
from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, OwnerOf, Var
from tilery.ir.statements import Allocate, For, Function, HostCall, LoopKind, Program, Stmt
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, statements, walk


def share_with_python(program: Program) -> Program:
    kept = {root for n, f in enumerate(program.functions) for root in _kept(f, is_entry=not n)}
    if not kept:
        return program
    return replace(program, functions=tuple(_marked(f, kept) for f in program.functions))


def _kept(function: Function, *, is_entry: bool) -> list[Buffer | None]:
    """Return the allocations that Python may keep, with None for an unknown one."""
    calls = (x for x in statements(function.body) if isinstance(x, HostCall) and _keeps(x))
    owners = [arg for call in calls for arg in call.args if arg.type == OWNER]
    if not owners:
        return []
    memory = Memory(function)
    resolved = map(memory.definitions.resolve, owners)
    roots = (memory.root(x.buffer) if isinstance(x, OwnerOf) else x for x in resolved)
    arguments = function.params if is_entry else ()
    others = (x for x in roots if not (isinstance(x, Var) and x in arguments))
    return [root if isinstance(root, Buffer) else None for root in others]


def _keeps(call: HostCall) -> bool:
    sharing = call.function.sharing if isinstance(call.function, Delegate) else None
    return sharing in (Sharing.KEEPS, Sharing.ANY)


def _marked(function: Function, kept: set[Buffer | None]) -> Function:
    if None in kept:
        kept = kept | {x.buffer for x in walk(function.body) if isinstance(x, OwnerOf)}
    for loop in statements(function.body):
        if isinstance(loop, For) and loop.kind is LoopKind.PARALLEL:  # It calls no Python.
            kept = kept.difference(effects(loop).declares)

    def rule(stmt: Stmt) -> Stmt:
        is_kept = isinstance(stmt, Allocate) and stmt.dtype is not None and stmt.buffer in kept
        return replace(stmt, in_numpy=True) if is_kept and isinstance(stmt, Allocate) else stmt

    return with_body(function, rewrite_statements(function.body, rule))
