"""Finds the contractions of a nest's model, for the strategies of every target.

`analysis/contractions.py` says what a contraction is, and names its loops.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tilery.analysis.contractions import contraction_sides
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.strides import mentions
from tilery.ir.statements import Let, Stop, Store
from tilery.polyhedral.scop import Access, Loop, Statement, loops_of
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.constraints import Constraints, constraints_of


@dataclass(frozen=True)
class Contraction:
    statement: Statement
    batch: tuple[Loop, ...]
    rows: Loop
    columns: Loop
    depth: tuple[Loop, ...]
    constraints: Constraints
    # Whether an operand has a value for each result, which stays the same along the depth.
    has_own_operands: bool


def contractions(nest: Nest, stmt: Statement) -> Iterator[Contraction]:
    """Yield the ways to see a statement as a contraction, judging by its subscripts alone.

    Those whose columns lie along the results' memory come first.
    """
    writes = [access for access in stmt.accesses if access.write]
    if len(stmt.loops) < 3 or not 0 < len(writes) <= nest.policy.max_results:
        return
    if not all(isinstance(inner, Let | Store | Stop) for inner in stmt.body):
        return
    if not all(all(access.affine) for access in writes) or _looks_up(stmt):
        return
    kept = _moves_with(writes[0], stmt)
    depth = tuple(loop for loop in stmt.loops if loop not in kept)
    if any(_moves_with(access, stmt) != kept for access in writes) or _is_few(nest, *depth):
        return
    if (constraints := constraints_of(stmt, depth)) is None:
        return
    operands = [_moves_with(access, stmt) for access in _operands(stmt)]

    def is_across(loop: Loop) -> bool:
        first = writes[0]
        return not first.private and nest.layout.step(first.buffer, first.subscripts, loop.var) != 1

    candidates = sorted((loop for loop in reversed(kept) if not _is_few(nest, loop)), key=is_across)
    for rows, columns in contraction_sides(candidates, depth, operands):
        batch = tuple(loop for loop in kept if loop not in (rows, columns))
        has_own = any(rows in loops and columns in loops for loops in operands)
        yield Contraction(stmt, batch, rows, columns, depth, constraints, has_own)


def is_self_contained(nest: Nest, contraction: Contraction) -> bool:
    """Return whether each result depends on nothing that the statement writes but its own past."""
    stmt, dependences = contraction.statement, nest.dependences
    writes = [access for access in stmt.accesses if access.write]
    for write in writes:
        others = [*_operands(stmt), *(other for other in writes if other is not write)]
        if any(dependences.may_meet((stmt, write), (stmt, other)) for other in others):
            return False
    return all(
        dependences.distances(found, loop.var).reach == 0
        for found in dependences.all
        if found.source is stmt and found.target is stmt
        for loop in stmt.loops
        if loop not in contraction.depth
    )


def _looks_up(stmt: Statement) -> bool:
    """Return whether a subscript depends on more than the counters and what stays fixed.

    Others need not be affine: `a[i * n + k]` shows which loops it moves with.
    """
    used = effects(*(x for access in stmt.accesses for x in access.subscripts))
    return bool(used.reads) or not used.names.isdisjoint(effects(*stmt.body).binds)


def _operands(stmt: Statement) -> list[Access]:
    results = {(access.buffer, access.subscripts) for access in stmt.accesses if access.write}
    return [access for access in stmt.accesses if (access.buffer, access.subscripts) not in results]


def _moves_with(access: Access, stmt: Statement) -> list[Loop]:
    own = loops_of(access.private.controls) if access.private else ()
    return [loop for loop in stmt.loops if loop in own or mentions(loop.var, *access.subscripts)]


def _is_few(nest: Nest, *loops: Loop) -> bool:
    trips = [constant_trips(loop.node) for loop in loops]
    return None not in trips and math.prod(count or 0 for count in trips) < nest.policy.min_trips
