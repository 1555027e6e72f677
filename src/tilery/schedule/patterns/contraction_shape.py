"""Recognises a contraction: two independent loops around a sequential one, of any body.

Each element of the result is updated again and again along the *depth* loops, from operands that
do not vary along the *rows* or do not vary along the *columns*.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import permutations

from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.strides import mentions
from tilery.ir.statements import Let, Stop, Store
from tilery.polyhedral.scop import Access, Loop, Statement, loops_of
from tilery.schedule.patterns.constraints import Constraints, constraints_of
from tilery.schedule.site import Nest

_MAX_ACCUMULATORS = 4
_MAX_STEPS = 12  # lets and stores, each of which is repeated for every row of a tile
_MIN_TRIPS = 8  # fewer rows, columns or updates do not repay the packing


@dataclass(frozen=True)
class Contraction:
    statement: Statement
    batch: tuple[Loop, ...]
    rows: Loop
    columns: Loop
    depth: tuple[Loop, ...]
    constraints: Constraints


def shape_of(nest: Nest, stmt: Statement) -> Contraction | None:
    """Judges by the subscripts alone."""
    writes = [access for access in stmt.accesses if access.write]
    steps = [inner for inner in stmt.body if not isinstance(inner, Stop)]
    straight = all(isinstance(inner, Let | Store) for inner in steps)
    if len(stmt.loops) < 3 or not straight or not 0 < len(writes) <= _MAX_ACCUMULATORS:
        return None
    if len(steps) > _MAX_STEPS or not all(all(access.affine) for access in stmt.accesses):
        return None
    kept = _moves_with(writes[0], stmt)
    depth = tuple(loop for loop in stmt.loops if loop not in kept)
    if any(_moves_with(access, stmt) != kept for access in writes) or _is_few(*depth):
        return None
    operands = [_moves_with(access, stmt) for access in _operands(stmt)]

    def is_across(loop: Loop) -> bool:
        first = writes[0]
        return not first.private and nest.layout.step(first.buffer, first.subscripts, loop.var) != 1

    candidates = sorted((loop for loop in reversed(kept) if not _is_few(loop)), key=is_across)
    for columns, rows in permutations(candidates, 2):
        reused = all(rows not in loops or columns not in loops for loops in operands)
        if not reused or not any(rows in loops or columns in loops for loops in operands):
            continue
        if (constraints := constraints_of(stmt, depth)) is not None:
            batch = tuple(loop for loop in kept if loop not in (rows, columns))
            return Contraction(stmt, batch, rows, columns, depth, constraints)
    return None


def is_self_contained(nest: Nest, contraction: Contraction) -> bool:
    """Whether each result depends on nothing that the statement writes but its own past."""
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


def _operands(stmt: Statement) -> list[Access]:
    results = {(access.buffer, access.subscripts) for access in stmt.accesses if access.write}
    return [access for access in stmt.accesses if (access.buffer, access.subscripts) not in results]


def _moves_with(access: Access, stmt: Statement) -> list[Loop]:
    own = loops_of(access.private.controls) if access.private else ()
    return [loop for loop in stmt.loops if loop in own or mentions(loop.var, *access.subscripts)]


def _is_few(*loops: Loop) -> bool:
    trips = [constant_trips(loop.node) for loop in loops]
    return None not in trips and math.prod(count or 0 for count in trips) < _MIN_TRIPS
