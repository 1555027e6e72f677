"""Finds dependences: pairs of instances that touch one element, at least one of them writing."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import islpy as isl

from tilery.analysis.strides import mentions, slope
from tilery.ir.build import ne
from tilery.ir.expressions import Buffer, Expr, Var
from tilery.polyhedral.scop import Access, Loop, Private, Scop, Statement, loops_of

_IN, _OUT = isl.dim_type.in_, isl.dim_type.out


@dataclass(frozen=True, eq=False)
class Dependence:
    source: Statement
    target: Statement
    buffer: Buffer
    carrier: Loop | None  # This is the outermost loop in which the two instances differ.
    relation: isl.Map


@dataclass(frozen=True)
class Distances:
    """The least and the greatest distance. None means that there is no bound."""

    least: int | None
    greatest: int | None

    @property
    def reach(self) -> int | None:
        if self.least is None or self.greatest is None:
            return None
        return max(-self.least, self.greatest)


class Dependences:
    """The dependences of a static control part. Each is worked out when it is first needed."""

    def __init__(self, scop: Scop) -> None:
        self.scop = scop
        self._isl = scop.around.translator
        self._cache: dict[Hashable, isl.Map] = {}
        self._carried: dict[Loop, list[Dependence]] = {}
        self._domains: dict[tuple[Statement, tuple[Expr, ...]], isl.Set] = {}
        self._users: dict[Buffer | Private, dict[Statement, list[Access]]] = {}
        for stmt in scop.statements:
            for access in stmt.accesses:
                self._users.setdefault(access.storage, {}).setdefault(stmt, []).append(access)

    @cached_property
    def context(self) -> isl.Set:
        return self._isl.where(*self.scop.around.facts_about(self.scop.parameters))

    def domain(self, stmt: Statement, *conditions: Expr) -> isl.Set:
        """Return the statement's instances that satisfy the conditions."""
        if (stmt, conditions) not in self._domains:
            where = self.context.intersect(self._isl.where(*stmt.conditions, *conditions))
            instances = self._isl.instances(where.coalesce(), stmt.name, stmt.counters)
            self._domains[stmt, conditions] = instances
        return self._domains[stmt, conditions]

    def carried_by(self, loop: Loop) -> list[Dependence]:
        if loop not in self._carried:
            self._carried[loop] = list(self._find(loop))
        return self._carried[loop]

    @cached_property
    def independent_of_loops(self) -> list[Dependence]:
        return list(self._find(None))

    @cached_property
    def all(self) -> list[Dependence]:
        carried = (found for loop in self.scop.loops for found in self.carried_by(loop))
        return [*carried, *self.independent_of_loops]

    def distances(
        self, dependence: Dependence, at_source: Expr, at_target: Expr | None = None
    ) -> Distances:
        """Return the range of `at_target` at the target minus `at_source` at the source.

        By default the two are the same expression.
        """
        source = self._values(dependence.source, at_source)
        target = self._values(dependence.target, at_target or at_source)
        deltas = dependence.relation.apply_domain(source).apply_range(target).deltas()
        ends = deltas.dim_min_val(0), deltas.dim_max_val(0)
        return Distances(*(end.to_python() if end.is_int() else None for end in ends))

    def links(self, dependence: Dependence, source: Sequence[Expr], target: Sequence[Expr]) -> bool:
        """Return whether the dependence joins instances that meet these two sets of conditions."""
        relation = dependence.relation.intersect_domain(self.domain(dependence.source, *source))
        return not relation.intersect_range(self.domain(dependence.target, *target)).is_empty()

    def runs(self, stmt: Statement, *conditions: Expr) -> bool:
        """Return whether any instance can satisfy the conditions."""
        return not self.domain(stmt, *conditions).is_empty()

    def may_meet(
        self, a: tuple[Statement, Access], b: tuple[Statement, Access], *conditions: Expr
    ) -> bool:
        """Return whether `a`, where it meets the conditions, ever touches an element of `b`'s."""
        if a[1].storage is not b[1].storage:
            return False
        first = self.elements(*a).intersect_domain(self.domain(a[0], *conditions))
        return not first.range().is_disjoint(self.touched(b[0], [b[1]]).range())

    def reached(self, stmts: Iterable[Statement], kept: Sequence[Var] = (), *given: Expr) -> Expr:
        """Return the condition that some statement has an instance at the kept counters' values.

        What follows from the surroundings and from the given conditions is left out.
        """
        sets = (
            self._isl.without(
                self._isl.where(*stmt.conditions), (c for c in stmt.counters if c not in kept)
            )
            for stmt in stmts
        )
        known = self.context.intersect(self._isl.where(*given))
        return self._isl.condition(reduce(isl.Set.union, sets).coalesce().gist(known))

    def crossing(self, loop: Loop) -> Expr | None:
        """Return the one iteration in which all that the loop carries starts or ends, or None."""
        carried = self.carried_by(loop)
        first = carried[0].source
        outer = first.counters[: first.loops.index(loop)]
        points = {
            subscript: None
            for stmt in self.scop.inside(loop)
            for access in stmt.accesses
            for subscript in access.subscripts
            if access.buffer is carried[0].buffer and self.scop.around.is_static(subscript, outer)
        }
        for point in points:
            elsewhere = [ne(loop.var, point)]
            if not any(self.links(found, elsewhere, elsewhere) for found in carried):
                return point
        return None

    def _values(self, stmt: Statement, *values: Expr | None) -> isl.Map:
        key = (stmt, values)
        if key not in self._cache:
            self._cache[key] = self._isl.relation(stmt.name, stmt.counters, values)
        return self._cache[key]

    def elements(self, stmt: Statement, access: Access) -> isl.Map:
        """Return the map from instances to elements.

        A private buffer's elements are also indexed by the counters of the loops around it.
        """
        copy = [loop.var for loop in loops_of(access.private.controls)] if access.private else []
        pairs = zip(access.subscripts, access.affine, strict=True)
        return self._values(stmt, *copy, *(s if affine else None for s, affine in pairs))

    def touched(self, stmt: Statement, accesses: Iterable[Access]) -> isl.Map:
        maps = (self.elements(stmt, access) for access in accesses)
        return reduce(isl.Map.union, maps).intersect_domain(self.domain(stmt))

    def _conflicts(self, storage: Buffer | Private, a: Statement, b: Statement) -> isl.Map | None:
        users = self._users[storage]
        writes = {stmt: [access for access in users[stmt] if access.write] for stmt in (a, b)}
        if not writes[a] and not writes[b]:
            return None
        if (storage, a, b) not in self._cache:
            sides = (writes[a], users[b]), ([x for x in users[a] if not x.write], writes[b])
            maps = [
                self.touched(a, first).apply_range(self.touched(b, second).reverse())
                for first, second in sides
                if first and second
            ]
            self._cache[storage, a, b] = both = reduce(isl.Map.union, maps)
            self._cache[storage, b, a] = both.reverse()
        return self._cache[storage, a, b]

    def _find(self, carrier: Loop | None) -> Iterator[Dependence]:
        for storage, users in self._users.items():
            if isinstance(storage, Private) and carrier in storage.controls:
                continue
            inside = [stmt for stmt in users if carrier is None or carrier in stmt.loops]
            uses = [(stmt, access) for stmt in inside for access in users[stmt]]
            if not any(access.write for _, access in uses):
                continue
            if carrier and _has_slice_for_each_iteration(uses, carrier):
                continue
            unknown = any(not all(access.affine) for _, access in uses)
            if carrier and carrier.node.assume_independent and unknown:
                continue  # The user's promise stands in for a proof, but never overrides one.
            for source, target in product(inside, repeat=2):
                if carrier is None and source.index >= target.index:
                    continue
                if (relation := self._conflicts(storage, source, target)) is None:
                    continue
                shared = sum(a is b for a, b in zip(source.loops, target.loops, strict=False))
                level = source.loops.index(carrier) if carrier else shared
                for outer in range(level):
                    relation = relation.equate(_IN, outer, _OUT, outer)
                if carrier:
                    relation = relation.order_lt(_IN, level, _OUT, level)
                if not relation.is_empty():
                    buffer = users[source][0].buffer
                    yield Dependence(source, target, buffer, carrier, relation.coalesce())


def _has_slice_for_each_iteration(uses: Sequence[tuple[Statement, Access]], loop: Loop) -> bool:
    """Return whether all accesses have one subscript that tells the loop's iterations apart.

    This settles most questions without isl.
    """
    first = uses[0][1]
    inner = {x for stmt, _ in uses for x in stmt.counters[stmt.loops.index(loop) + 1 :]}
    return any(
        all(other.affine[axis] and other.subscripts[axis] == index for _, other in uses)
        and slope(index, loop.var)
        and not any(mentions(counter, index) for counter in inner)
        for axis, index in enumerate(first.subscripts)
    )
