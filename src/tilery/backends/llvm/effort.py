"""Decides which functions are worth LLVM's full optimiser, and which loops a second copy.

Where Tilery has removed the checks from a loop and vectorised it, LLVM has little left to find, and
a short list of passes gives equally fast code in a third of the time. The full optimiser still pays
in scalar code that runs often: it removes and unswitches checks, and keeps stored values in
registers.
"""

from __future__ import annotations

from tilery.analysis.effects import Subscripts, effects
from tilery.ir.expressions import Expr, Load
from tilery.ir.statements import Block, For, If, Let, LoopKind, Stmt, Store, While
from tilery.ir.visit import statements, walk

_MAX_COPIED = 80  # A body of so many nodes may be emitted twice.


def has_irregular_loop(body: Block, *, repeats: bool, in_task: bool) -> bool:
    """Return whether the code has an innermost loop that the full optimiser may improve.

    If `repeats` is true, the code is itself the body of a loop or a callee. Cold branches, the
    scalar remainders of vector loops, and loops that become tasks of their own are left out.
    """
    if not effects(body).has_loop:
        return repeats and _is_irregular(body)
    for stmt in body.body:
        if not effects(stmt).has_loop:
            continue
        parts = stmt.substatements
        match stmt:
            case For(kind=LoopKind.PARALLEL) if not in_task:
                continue
            case For(is_remainder=True):
                continue
            case For() | While() if not effects(stmt.body).has_loop:
                if not _has_vectors(stmt.body) and _is_irregular(stmt.body, stmt):
                    return True
                continue
            case Block():
                parts = (stmt,)
            case If(rare=True):
                parts = (stmt.otherwise,)
            case If(guard=True):
                parts = (stmt.then,)
        if any(has_irregular_loop(part, repeats=False, in_task=in_task) for part in parts):
            return True
    return False


def copies_of_body(loop: For | While) -> int:
    """Return how many times to emit the body of a loop.

    A second copy of a short one halves the polls of a `while`, and gives each branch on a loop's
    state two places, which the processor predicts better.
    """
    body = loop.body
    found = effects(body)
    if found.has_loop or found.has_vectors or found.calls or body.node_count > _MAX_COPIED:
        return 1
    is_worth_it = isinstance(loop, While) or (not loop.is_remainder and _branches_on_state(body))
    return 2 if is_worth_it else 1


def tests_data(branch: If) -> bool:
    """Return whether a branch hangs on an element or a float, and so may seldom be taken."""
    parts = (x for x in walk(branch.condition) if isinstance(x, Expr))
    return not branch.guard and any(
        x.type.is_float or (isinstance(x, Load) and x.indices) for x in parts
    )


def _branches_on_state(body: Block) -> bool:
    found = effects(body)
    keeps_state = any(not buffer.rank for buffer in found.outer(found.writes))
    return keeps_state and any(isinstance(x, If) and not x.rare for x in statements(body))


def _has_vectors(body: Block) -> bool:
    return any(isinstance(x, (Let, Store)) and x.value.type.lanes > 1 for x in statements(body))


def _is_irregular(body: Block, loop: Stmt | None = None) -> bool:
    """Return whether scalar code may fail or leave, branches on state, or loads what it stored."""
    found = effects(body)
    if found.may_fail or found.is_barrier or _branches_on_state(body):
        return True
    varying = found.binds | {loop.var.name} if isinstance(loop, For) else found.binds

    def carries(store: Subscripts, load: Subscripts) -> bool:
        """Return whether the two are one fixed element, or neighbours as in `a[i] = a[i - 1]`."""
        names = effects(*store).names
        return varying.isdisjoint(names) if load == store else names == effects(*load).names

    return any(
        carries(store, load)
        for buffer, stores in found.writes.items()
        if buffer.rank
        for store in set(stores)
        for load in set(found.reads.get(buffer, ()))
    )
