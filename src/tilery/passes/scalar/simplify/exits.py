"""Turn exits from a labelled block into branches, where that copies no statement.

label:                      if not c:
    if c: exit label   ->       rest
    rest
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.handled_checks import handled_check
from tilery.ir.statements import Block, Exit, If, Label, Labelled, Stmt
from tilery.ir.visit import statements
from tilery.passes.versions import as_inner_block

_MAX_EXITS = 16  # Each may nest the rest of the block one level deeper.


def without_exits(labelled: Labelled) -> Block | None:
    """Return the block with branches for its exits, or None.

    Nothing in the block may shadow, and no buffer may be declared twice.
    """
    if _count_exits(labelled.body, labelled.label) > _MAX_EXITS:
        return None
    return _restructure(labelled.body.body, labelled.label)


def _count_exits(root: Stmt, label: Label) -> int:
    return sum(isinstance(stmt, Exit) and stmt.label is label for stmt in statements(root))


def _restructure(body: Sequence[Stmt], label: Label) -> Block | None:
    """Rewrite the last statements that run before the label's block ends."""
    for position, stmt in enumerate(body):
        # Most of the code is new and short-lived, so a walk is quicker than its summary.
        if _count_exits(stmt, label):
            last = _absorb(stmt, body[position + 1 :], label)
            return Block((*body[:position], last)) if last else None
    return Block(tuple(body))


def _absorb(stmt: Stmt, rest: Sequence[Stmt], label: Label) -> Stmt | None:
    """Return one statement that does the work of `stmt`, which may exit, and then of `rest`."""
    rest = as_inner_block(rest).body
    match stmt:
        case Exit():
            return Block()
        case Block(body):
            return _restructure((*body, *rest), label)
        case If() if handled_check(stmt) and any(effects(x).has_loop for x in rest):
            return None  # The loops stay in one block, where they may fuse.
        case If(_, then, otherwise):
            goes_on = [bool(rest) and effects(x).falls_through for x in (then, otherwise)]
            if all(goes_on):
                return None
            new_then, new_otherwise = (
                _restructure((*branch.body, *rest) if continues else branch.body, label)
                for branch, continues in zip((then, otherwise), goes_on, strict=True)
            )
            if new_then and new_otherwise:
                return replace(stmt, then=new_then, otherwise=new_otherwise)
    return None
