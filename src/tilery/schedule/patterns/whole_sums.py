"""Adapts an affine schedule so that each pairwise sum runs whole, when its first term would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.pairwise import is_pairwise
from tilery.ir.build import lt
from tilery.ir.expressions import Const, Expr
from tilery.ir.visit import substitute
from tilery.polyhedral.generate import Piece, source_time
from tilery.polyhedral.scop import Loop, Scop, Statement

Time = tuple[Expr, ...]


def pieces_with_whole_sums(scop: Scop, times: Sequence[Time]) -> list[Piece]:
    """Return a piece for each statement, but one for all the statements of a sum."""
    pieces = []
    for stmt in scop.statements:
        if not (loop := _outermost_sum(stmt)):
            pieces.append(Piece(stmt, times[stmt.index]))
        elif stmt is scop.inside(loop)[0]:
            controls = stmt.controls[: stmt.controls.index(loop)]
            whole = replace(stmt, body=(loop.node,), controls=controls, accesses=())
            has_terms = lt(loop.node.start, loop.node.stop)
            pieces.append(Piece(whole, _start_time(scop, loop, times), (has_terms,)))
    return pieces


def times_with_whole_sums(scop: Scop, times: Sequence[Time]) -> list[Time]:
    """Return when those pieces run each statement's instances."""
    length, result = max(map(len, times)), []
    for stmt in scop.statements:
        loop = _outermost_sum(stmt)
        time = _start_time(scop, loop, times) if loop else times[stmt.index]
        within = source_time(scop, stmt)[2 * stmt.loops.index(loop) + 1 :] if loop else ()
        result.append((*time, *[Const(0)] * (length - len(time)), *within))
    return result


def _outermost_sum(stmt: Statement) -> Loop | None:
    return next((loop for loop in stmt.loops if is_pairwise(loop.node)), None)


def _start_time(scop: Scop, loop: Loop, times: Sequence[Time]) -> Time:
    first = scop.inside(loop)[0]
    time = times[first.index]
    for inner in reversed(first.loops[first.loops.index(loop) :]):
        time = tuple(substitute(value, {inner.var.name: inner.node.start}) for value in time)
    return time
