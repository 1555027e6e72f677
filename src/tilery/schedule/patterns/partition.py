"""Partitions the statements of an isolated nest into groups that can run one after another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from tilery.analysis.effects import effects
from tilery.ir.expressions import Var
from tilery.polyhedral.scop import Private, Statement, loops_of
from tilery.schedule.directives import Distribute
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.graph import components

Group = list[Statement]


def independent_groups(nest: Nest, short: Collection[Var], long_axes: int = 0) -> list[Group]:
    """Return the finest partition whose groups can run one after another.

    A private buffer keeps its users together if, expanded, it would have more long axes than given.
    """
    statements = nest.scop.statements
    edges = {(found.source.index, found.target.index) for found in nest.dependences.all}
    for private in nest.scop.privates:
        long = [loop for loop in loops_of(private.controls) if loop.var not in short]
        if len(long) + private.allocation.buffer.rank > long_axes:
            users = [stmt.index for stmt in statements if _uses(stmt, private)]
            edges.update(pairwise([*users, *users[:1]]))
    for stmt in statements:
        if effects(*stmt.body).checks:  # What follows a check may rely on it.
            edges.update((stmt.index, later) for later in range(stmt.index, len(statements)))
    return [[statements[n] for n in group] for group in components(len(statements), edges)]


def shared_privates(nest: Nest, groups: Sequence[Group]) -> list[Private]:
    """Return the private buffers that several groups use."""
    return [
        private
        for private in nest.scop.privates
        if sum(any(_uses(stmt, private) for stmt in group) for group in groups) > 1
    ]


def _uses(stmt: Statement, private: Private) -> bool:
    return any(access.private is private for access in stmt.accesses)


def merged(groups: Sequence[Group], stays_alone: Callable[[Group], bool]) -> list[Group]:
    """Join neighbouring groups again, so that they share their loops as in the source."""
    out: list[Group] = []
    for group in groups:
        if out and not stays_alone(group) and not stays_alone(out[-1]):
            out[-1] = sorted([*out[-1], *group], key=lambda stmt: stmt.index)
        else:
            out.append(group)
    return out


def distribution(groups: Sequence[Group]) -> Distribute:
    return Distribute(tuple(tuple(stmt.index for stmt in group) for group in groups))
