"""Checks a schedule that the user chose against the dependences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import islpy as isl

from tilery.ir.expressions import Const, Expr
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Statement
from tilery.polyhedral.witness import AccessInstance, witness

_IN, _OUT = isl.dim_type.in_, isl.dim_type.out


def violation(
    dependences: Dependences,
    times: Sequence[Sequence[Expr]],
    at_once: Callable[[Statement, int], bool],
) -> tuple[AccessInstance, AccessInstance, int | None] | None:
    """Return two instances that would lose their order, or None if the schedule is legal.

    With them comes the dimension that would run them at once, if that is the fault. `times` has an
    entry for each statement.
    """
    scop, length = dependences.scop, max(map(len, times))
    maps = {
        stmt: scop.around.translator.relation(
            stmt.name, stmt.counters, (*time, *[Const(0)] * (length - len(time)))
        )
        for stmt, time in zip(scop.statements, times, strict=True)
    }
    for found in dependences.all:
        early, late = maps[found.source], maps[found.target]
        tied = isl.Map.universe(early.get_space().range().map_from_set())
        orders: dict[int | None, isl.Map] = {None: isl.Map.lex_ge(early.get_space().range())}
        for n in range(length):
            if at_once(found.source, n):
                orders[n] = tied.order_lt(_IN, n, _OUT, n)
            tied = tied.equate(_IN, n, _OUT, n)
        for dimension, order in orders.items():
            pairs = found.relation.intersect(early.apply_range(order).apply_range(late.reverse()))
            if not pairs.is_empty():
                return *witness(dependences, replace(found, relation=pairs)), dimension
    return None
