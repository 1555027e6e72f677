"""Reshapes a body's branches, so that fewer statements need masks."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import block, not_
from tilery.ir.expressions import Buffer, Load
from tilery.ir.statements import Allocate, Block, Exit, If, Stmt, Store
from tilery.ir.visit import rewrite_statements


def tidy_branches(body: Block) -> Block:
    def rule(stmt: Stmt) -> Stmt:
        if isinstance(stmt, If) and stmt.then.body and stmt.otherwise.body:
            return _exit_first(stmt) or _store_once(stmt) or stmt
        return stmt

    return rewrite_statements(body, rule)


def _exit_first(branch: If) -> Stmt | None:
    """Move what follows a conditional exit out of the `If`, so that one mask serves the rest."""
    if isinstance(branch.then.body[-1], Exit):
        return block(replace(branch, otherwise=Block()), branch.otherwise)
    if isinstance(branch.otherwise.body[-1], Exit):
        return block(If(not_(branch.condition), branch.otherwise, loc=branch.loc), branch.then)
    return None


def _store_once(branch: If) -> Stmt | None:
    """Choose the value and store it once, if both sides end by setting the same element."""
    match _last(branch.then), _last(branch.otherwise):
        case Store(buffer, indices) as store, Store() as other if indices:
            if other.buffer is not buffer or other.indices != indices or effects(*indices).reads:
                return None
            inside = effects(branch)
            if buffer in inside.declares or inside.binds & effects(*indices).names:
                return None
            cell = Buffer("chosen", buffer.type)
            then, otherwise = (_into(cell, side) for side in (branch.then, branch.otherwise))
            chosen = replace(store, value=Load(cell), variables=())
            return block(Allocate(cell), replace(branch, then=then, otherwise=otherwise), chosen)
    return None


def _last(stmt: Stmt) -> Stmt:
    return _last(stmt.body[-1]) if isinstance(stmt, Block) and stmt.body else stmt


def _into(cell: Buffer, side: Block) -> Block:
    *rest, last = side.body
    if isinstance(last, Block):
        return replace(side, body=(*rest, _into(cell, last)))
    assert isinstance(last, Store)
    return replace(side, body=(*rest, replace(last, buffer=cell, indices=())))
