"""Takes the checks on sizes out of a nest, and gives the one test that stands for them all.

The nest comes back with its indices spelled out in counters and parameters, so that the rest of
the optimiser can read them off.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import islpy as isl

from tilery.analysis.aliasing import no_overlap
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import PARAMETER_LIMIT, atoms, conjuncts, gain, is_affine
from tilery.analysis.integers.constants import CHECKED_OPERATION
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, all_of, in_range, le, lt, not_
from tilery.ir.expressions import Binary, Cast, Const, Expr, Load, Math, Op, Var
from tilery.ir.statements import (
    Allocate,
    Block,
    Check,
    For,
    If,
    Labelled,
    Let,
    Section,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import BOOL, INDEX
from tilery.ir.visit import map_children, map_variables, substitute, walk
from tilery.polyhedral.difficulty import MAX_EXACT_WEIGHT, weight
from tilery.polyhedral.speculate import as_select
from tilery.polyhedral.surroundings import Surroundings, loop_bounds

_MAX_SPELLED_NODES = 48  # a larger expression keeps its let
_MAX_COUNTER_GAIN = 16
_ORDINARY_SIZE = 8  # an assumption that fails for all parameters from here up is not worth making


@dataclass(frozen=True)
class Assumed:
    body: tuple[Stmt, ...]  # does what the original does, wherever `guard` holds
    guard: Expr
    around: Surroundings  # behind the guard


def assume(body: Sequence[Stmt], around: Surroundings, may_rewrite: bool = False) -> Assumed:
    """With `may_rewrite`, an element that a branch leaves alone may get its own value stored."""
    assumer = _Assumer(body, around, may_rewrite)
    fast = assumer.block(body, _Place(dict(around.definitions)))
    new = [atom for atom in assumer.parameters if atom not in around.bounded]
    tests = [
        in_range(add(atom, PARAMETER_LIMIT), 2 * PARAMETER_LIMIT)
        for atom in new
        if not _is_flag(atom)
    ]
    tests += assumer.tests()
    if not around.apart:
        tests += no_overlap(effects(*fast), around.declarations)
    return Assumed(fast, all_of(tests), replace(around.knowing(bounded=new), apart=True))


def _is_flag(atom: Expr) -> bool:
    return isinstance(atom, Cast) and atom.value.type == BOOL


@dataclass(frozen=True)
class _Place:
    spelled: dict[str, Expr]  # the lets that have been dropped
    gains: Mapping[Expr, float] = field(default_factory=dict)  # of each affine counter
    conditions: tuple[Expr, ...] = ()
    certain: bool = True  # whether the conditions alone decide that control gets here


class _Assumer:
    def __init__(self, body: Sequence[Stmt], around: Surroundings, may_rewrite: bool) -> None:
        self._around, self._isl, self._may_rewrite = around, around.translator, may_rewrite
        self._inner = effects(*body).binds
        self._allocated = effects(*body).declares
        self._granted: dict[tuple[tuple[Expr, ...], Expr], bool] = {}
        self._failures: list[isl.Set] = []
        self.parameters: dict[Expr, None] = {}

    def tests(self) -> Iterator[Expr]:
        kept: list[isl.BasicSet] = []
        for failure in self._failures:
            for piece in failure.get_basic_sets():
                if not any(piece.is_subset(other) for other in kept):
                    kept = [other for other in kept if not other.is_subset(piece)] + [piece]
        return (not_(self._isl.condition(isl.Set.from_basic_set(piece))) for piece in kept)

    def block(self, body: Sequence[Stmt], place: _Place) -> tuple[Stmt, ...]:
        place = replace(place, spelled=dict(place.spelled))
        changed = (self._statement(stmt, place) for stmt in body)
        return tuple(stmt for stmt in changed if stmt is not None)

    def _statement(self, stmt: Stmt, place: _Place) -> Stmt | None:
        stmt = map_variables(stmt, lambda value: substitute(value, place.spelled))
        stmt = map_children(stmt, lambda c: self._expr(c, place) if isinstance(c, Expr) else c)
        match stmt:
            case Let(var, value) if self._is_worth_spelling(value, place):
                place.spelled[var.name] = value
                return None
            case Check(condition):
                left = [part for part in conjuncts(condition) if not self._discharge(part, place)]
                return replace(stmt, condition=all_of(left)) if left else None
            case Store(indices=indices) | Allocate(shape=indices):
                self._adopt(place, *indices)
            case For():
                return replace(stmt, body=self._nested(stmt.body, self._enter(stmt, place)))
            case If(condition, then, otherwise):
                sides = [self._given(side, place) for side in (condition, not_(condition))]
                then, otherwise = self._nested(then, sides[0]), self._nested(otherwise, sides[1])
                stmt = replace(stmt, then=then, otherwise=otherwise)
                if not stmt.guard and not self._is_affine(condition, place):
                    exists, stays = partial(self._exists, place), partial(self._stays, place)
                    return as_select(stmt, exists, stays) or stmt
            case While(body=body) | Labelled(body=body):
                return replace(stmt, body=self._nested(body, replace(place, certain=False)))
            case Block():
                return self._nested(stmt, place)
        return stmt

    def _nested(self, body: Block, place: _Place) -> Block:
        return replace(body, body=self.block(body.body, place))

    def _enter(self, loop: For, place: _Place) -> _Place:
        if loop.step != 1 or not all(self._is_affine(e, place) for e in (loop.start, loop.stop)):
            return replace(place, certain=False)
        self._adopt(place, loop.start, loop.stop)
        size = max(gain(end, lambda a: place.gains.get(a, 1)) for end in (loop.start, loop.stop))
        if size > _MAX_COUNTER_GAIN:
            for end in (le(-PARAMETER_LIMIT, loop.start), le(loop.stop, PARAMETER_LIMIT)):
                self._grant(end, place, always=True)
            size = 1
        conditions = (*place.conditions, *loop_bounds(loop))
        return replace(place, gains={**place.gains, loop.var: size}, conditions=conditions)

    def _given(self, condition: Expr, place: _Place) -> _Place:
        parts = conjuncts(condition)
        affine = [part for part in parts if self._is_affine(part, place)]
        self._adopt(place, *affine)
        certain = place.certain and len(affine) == len(parts)
        return replace(place, conditions=(*place.conditions, *affine), certain=certain)

    def _expr(self, expr: Expr, place: _Place) -> Expr:
        if isinstance(expr, Var):
            return place.spelled.get(expr.name, expr)
        expr = map_children(expr, lambda child: self._expr(child, place))
        match expr:
            case Load(indices=indices) | Section(indices=indices):
                self._adopt(place, *indices)
            case Binary(Op.WRAP, index, extent) if self._is_affine(index, place):
                if self._grant(le(0, index), place):
                    return index
                if self._grant(lt(index, 0), place):
                    return Linear.of(add(index, extent)).expr()
            case Binary(op, a, b) if op in CHECKED_OPERATION and a.type == INDEX:
                result = Binary(CHECKED_OPERATION[op], a, b)
                if self._is_affine(result, place) and not self._is_invariant(result):
                    self._adopt(place, result)
                    return Const(1, type=BOOL)
        return expr

    def _stays(self, place: _Place, load: Load) -> bool:
        innermost = _counters(place)[-1:]
        return self._may_rewrite and any(c not in walk(*load.indices) for c in innermost)

    def _exists(self, place: _Place, load: Load) -> bool:
        """Whether the element may be read here whatever the data, or that can be assumed."""
        declaration = self._around.declarations.get(load.buffer)
        if declaration is None or load.buffer in self._allocated:
            return False
        extents = (substitute(extent, self._around.definitions) for extent in declaration.shape)
        tests = map(in_range, load.indices, extents)
        return all(self._is_affine(test, place) and self._grant(test, place) for test in tests)

    def _discharge(self, condition: Expr, place: _Place) -> bool:
        return self._is_affine(condition, place) and self._grant(condition, place, place.certain)

    def _grant(self, condition: Expr, place: _Place, always: bool = False) -> bool:
        """Assume that the condition holds here, unless that would rule out ordinary sizes."""
        key = (place.conditions, condition)
        if self._granted.get(key) or (key in self._granted and not always):
            return self._granted[key]
        mentioned = {a: None for part in (*place.conditions, condition) for a in atoms(part)}
        parameters = [atom for atom in mentioned if atom not in place.gains]
        known = self._isl.where(*self._around.facts_about(parameters))
        reached = self._isl.where(*place.conditions)
        failing = reached.subtract(self._isl.where(condition))
        granted = True
        if not failing.intersect(known).is_empty():
            failing = self._isl.without(failing, _counters(place))
            if weight(*place.conditions, condition) > MAX_EXACT_WEIGHT:
                # This only enlarges the set. An exact projection could take minutes.
                failing = failing.remove_divs()
            failing = failing.coalesce()
            granted = always or self._is_plausible(
                condition, place, reached.intersect(known), failing
            )
            if granted:
                self._failures.append(failing)
        if granted:
            self._adopt(place, condition)
        self._granted[key] = granted
        return granted

    def _is_plausible(
        self, condition: Expr, place: _Place, reached: isl.Set, failing: isl.Set
    ) -> bool:
        bounded = self._around.bounded
        own = list(atoms(condition))
        old = all(atom in bounded or atom in place.gains for atom in own)
        if self._around.apart and old and any(atom in place.gains for atom in own):
            return False  # an outer guard declined it, and it fares no better in a part of the loop
        mentioned = (atom for part in (*place.conditions, condition) for atom in atoms(part))
        sizes = (a for a in mentioned if not (_is_flag(a) or a in bounded or a in place.gains))
        ordinary = self._isl.where(*(le(_ORDINARY_SIZE, size) for size in sizes))
        return not reached.intersect(ordinary).is_subset(failing)

    def _adopt(self, place: _Place, *exprs: Expr) -> None:
        """Make parameters of what the affine ones among the expressions depend on."""
        for expr in exprs:
            if self._is_affine(expr, place):
                self.parameters.update({a: None for a in atoms(expr) if a not in place.gains})

    def _is_affine(self, expr: Expr, place: _Place) -> bool:
        return is_affine(expr, lambda atom: atom in place.gains or self._is_invariant(atom))

    def _is_invariant(self, expr: Expr) -> bool:
        return not any(
            isinstance(node, Load | Math) or (isinstance(node, Var) and node.name in self._inner)
            for node in walk(expr)
        )

    def _is_worth_spelling(self, value: Expr, place: _Place) -> bool:
        small = value.node_count <= _MAX_SPELLED_NODES
        return small and (self._is_affine(value, place) or self._is_invariant(value))


def _counters(place: _Place) -> list[Var]:
    return [counter for counter in place.gains if isinstance(counter, Var)]
