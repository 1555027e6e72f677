"""Asks isl's scheduler for loops that may be interchanged and tiled at will."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce

import islpy as isl

from tilery.analysis.integers.linear import Linear
from tilery.ir.expressions import Expr
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Statement
from tilery.polyhedral.translator import KINDS, OverBudgetError, Translator

_MAX_COEFFICIENT = 4
_MAX_CONSTANT = 20


@dataclass(frozen=True)
class Hyperplane:
    """A new loop: its counter's value for each statement. No dependence runs against it."""

    values: Mapping[Statement, Expr]
    parallel: bool  # no dependence runs along it either


def outer_band(dependences: Dependences) -> list[Hyperplane]:
    """The outermost permutable band, or nothing if there is none around all statements.

    Raises OverBudgetError.
    """
    scop, translator = dependences.scop, dependences.scop.around.translator
    options = translator.context
    options.set_schedule_maximize_band_depth(1)
    options.set_schedule_max_coefficient(_MAX_COEFFICIENT)
    options.set_schedule_max_constant_term(_MAX_CONSTANT)
    options.set_schedule_whole_component(1)
    options.set_schedule_treat_coalescing(0)

    domains = [isl.UnionSet.from_set(dependences.domain(stmt)) for stmt in scop.statements]
    order = reduce(
        isl.UnionMap.union,
        (isl.UnionMap.from_map(found.relation) for found in dependences.all),
        isl.UnionMap.empty(translator.universe.get_space()),
    )
    with translator.budget():
        constraints = isl.ScheduleConstraints.on_domain(reduce(isl.UnionSet.union, domains))
        constraints = constraints.set_validity(order).set_coincidence(order).set_proximity(order)
        node = constraints.compute_schedule().get_root().child(0)
        if node.get_type() != KINDS.schedule_node_type.band or not node.band_get_permutable():
            return []
        members = node.band_get_partial_schedule()
        return [
            Hyperplane(
                {s: _value(members.get_at(n), s, translator) for s in scop.statements},
                bool(node.band_member_get_coincident(n)),
            )
            for n in range(node.band_n_member())
        ]


def hyperplane_through(
    dependences: Dependences, given: Mapping[Statement, Expr], first: Expr, parallel: bool = False
) -> Hyperplane | None:
    """One with the given values, in which each other statement runs at a counter of its own or
    at the first value. isl's scheduler cannot be asked for a loop by name, and may skew it."""
    distances = cache(dependences.distances)

    def allows(values: Mapping[Statement, Expr]) -> bool:
        for found in dependences.all:
            if found.source in values and found.target in values:
                span = distances(found, values[found.source], values[found.target])
                if span.least is None or span.least < 0 or (parallel and span.greatest != 0):
                    return False
        return True

    def extend(values: Mapping[Statement, Expr]) -> Hyperplane | None:
        if not allows(values):
            return None
        stmt = next((s for s in dependences.scop.statements if s not in values), None)
        if stmt is None:
            return Hyperplane(values, parallel)
        options = (extend({**values, stmt: value}) for value in (first, *reversed(stmt.counters)))
        return next(filter(None, options), None)

    return extend(given)


def _value(member: isl.UnionPwAff, stmt: Statement, translator: Translator) -> Expr:
    found: list[isl.PwAff] = []
    member.foreach_pw_aff(found.append)
    for function in found:
        if function.get_space().get_tuple_name(isl.dim_type.in_) == stmt.name:
            return _expression(function.get_pieces()[0][1], stmt, translator)
    return Linear().expr()  # the statement never runs


def _expression(function: isl.Aff, stmt: Statement, translator: Translator) -> Expr:
    if function.dim(isl.dim_type.div) or not function.get_denominator_val().is_one():
        raise OverBudgetError  # a schedule with divisions is not worth its code
    kind = isl.dim_type.param
    names = [function.get_dim_name(kind, n) or "" for n in range(function.dim(kind))]
    dimensions = [
        *((counter, isl.dim_type.in_, n) for n, counter in enumerate(stmt.counters)),
        *((translator.atom(name), kind, n) for n, name in enumerate(names)),
    ]
    terms = {atom: function.get_coefficient_val(k, n).to_python() for atom, k, n in dimensions}
    return (Linear(terms, function.get_constant_val().to_python()) * 1).expr()
