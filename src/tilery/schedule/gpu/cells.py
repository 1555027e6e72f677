"""Keeps the values of lets in cells, so that their statements can go into different blocks."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.effects import effects
from tilery.ir.build import block
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Block, Let, Stmt, Store
from tilery.ir.visit import substitute


def lets_in_cells(body: Sequence[Stmt]) -> tuple[list[Stmt], dict[str, Expr]]:
    """Return the statements with a store after each let, and the loads that stand for the lets."""
    out: list[Stmt] = []
    values: dict[str, Expr] = {}
    for stmt in body:
        out.append(stmt)
        if isinstance(stmt, Let):
            cell = Buffer(stmt.var.name, stmt.var.type)
            out += Allocate(cell), Store(cell, (), stmt.var)
            values[stmt.var.name] = Load(cell)
    return out, values


def separated(stages: Sequence[Sequence[Stmt]]) -> tuple[list[Allocate], list[Block]]:
    """Return the allocations that consecutive stages share, and the stages without those."""
    shared: list[Allocate] = []
    values: dict[str, Expr] = {}
    blocks = []
    for position, stage in enumerate(stages, 1):
        later = effects(*(stmt for following in stages[position:] for stmt in following))
        out = [substitute(stmt, values) for stmt in stage]
        for let in stage:
            if isinstance(let, Let) and let.var.name in later.names:
                shared.append(Allocate(cell := Buffer(let.var.name, let.var.type), loc=let.loc))
                out.append(Store(cell, (), let.var, loc=let.loc))
                values[let.var.name] = Load(cell)
        passed_on = [x for x in out if isinstance(x, Allocate) and x.buffer in later.uses]
        shared += passed_on
        blocks.append(block(*(stmt for stmt in out if stmt not in passed_on)))
    return shared, blocks
