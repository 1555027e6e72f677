"""Take the checks on sizes out of a nest, and give the one test that stands for them all.

    for i in range(n):
        p = i + 1                              guard: n < len(a) or n < 1
        check 0 <= wrap(p) < len(a)     ->     for i in range(n):
        a[wrap(p)] = 0                             a[i + 1] = 0

The nest comes back with its subscripts written in counters and parameters, so that the rest of the
optimiser can read them off.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial

import islpy as isl

from tilery.analysis.aliasing import no_overlap
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import PARAMETER_LIMIT, atoms, conjuncts, gain, is_affine
from tilery.analysis.integers.constants import CHECKED_OPERATION
from tilery.analysis.integers.linear import Linear
from tilery.analysis.reductions import as_reduction
from tilery.ir.build import add, all_of, in_range, le, lt, not_
from tilery.ir.expressions import Binary, Cast, Const, Expr, Load, Math, Op, Var, Wide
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
from tilery.ir.types import BOOL, INDEX, Type
from tilery.ir.visit import map_children, map_variables, substitute, walk
from tilery.polyhedral.difficulty import MAX_EXACT_WEIGHT, weight
from tilery.polyhedral.speculate import as_select
from tilery.polyhedral.surroundings import Surroundings, loop_bounds

_MAX_SUBSTITUTED_NODES = 48  # A larger expression keeps its let.
_MAX_COUNTER_GAIN = 16
_ORDINARY_SIZE = 8  # An assumption that fails for all parameters from here up is not worth making.


@dataclass(frozen=True)
class Assumed:
    body: tuple[Stmt, ...]  # This does what the original does, wherever `guard` holds.
    guard: Expr
    around: Surroundings  # This is what is known behind the guard.


class Rewrites(IntEnum):
    """Which elements that a branch leaves alone may get their own values stored."""

    NONE = 0
    COUNTERS = 1  # These are integers that the innermost loop accumulates into.
    NARROW = 2  # These are also integers of under 32 bits, for want of masked stores.


def assume(
    body: Sequence[Stmt],
    around: Surroundings,
    rewrites: Rewrites = Rewrites.NONE,
    joins_guards: bool = False,
) -> Assumed:
    """Return the code without its checks on sizes, and the guard under which that is right.

    With `joins_guards`, it also stands for the guards inside the loops, in every iteration.
    """
    assumer = _Assumer(body, around, rewrites, joins_guards)
    fast = assumer.block(body, _Position(dict(around.definitions)))
    new = [atom for atom in assumer.parameters if atom not in around.bounded]
    tests = [
        in_range(add(atom, PARAMETER_LIMIT), 2 * PARAMETER_LIMIT)
        for atom in new
        if not _is_flag(atom)
    ]
    tests += assumer.tests()
    if not around.guarded:
        tests += no_overlap(effects(*fast), around.declarations)
    return Assumed(fast, all_of(tests), replace(around.knowing(bounded=new), guarded=True))


def _is_flag(atom: Expr) -> bool:
    return isinstance(atom, Cast) and atom.value.type == BOOL


@dataclass(frozen=True)
class _Position:
    substitutions: dict[str, Expr]  # These lets have been dropped.
    gains: Mapping[Expr, float] = field(default_factory=dict)  # Each affine counter has one.
    conditions: tuple[Expr, ...] = ()
    certain: bool = True  # Whether the conditions alone decide that control gets here.


class _Assumer:
    def __init__(
        self, body: Sequence[Stmt], around: Surroundings, rewrites: Rewrites, joins_guards: bool
    ) -> None:
        self._joins_guards = joins_guards
        self._around, self._isl, self._rewrites = around, around.translator, rewrites
        self._inner = effects(*body).binds
        self._allocated = effects(*body).declares
        self._assumed: dict[tuple[tuple[Expr, ...], Expr], bool] = {}
        self._failures: list[isl.Set] = []
        self.parameters: dict[Expr, None] = {}

    def tests(self) -> Iterator[Expr]:
        """Yield the conditions on the parameters under which no assumption fails."""
        kept: list[isl.BasicSet] = []
        for failure in self._failures:
            for piece in failure.get_basic_sets():
                if not any(piece.is_subset(other) for other in kept):
                    kept = [other for other in kept if not other.is_subset(piece)] + [piece]
        return (not_(self._isl.condition(isl.Set.from_basic_set(piece))) for piece in kept)

    def block(self, body: Sequence[Stmt], position: _Position) -> tuple[Stmt, ...]:
        position = replace(position, substitutions=dict(position.substitutions))
        out: list[Stmt] = []
        for old in body:
            if isinstance(old, If) and self._always_holds(old, position):
                out += self.block(old.then.body, position)
            elif stmt := self._statement(old, position):
                out.append(stmt)
        return tuple(out)

    def _always_holds(self, branch: If, position: _Position) -> bool:
        """Return whether it is a guard that holds in every iteration, assuming so if need be."""
        if not (self._joins_guards and branch.guard and position.certain) or branch.attempt:
            return False
        parts = conjuncts(self._expr(branch.condition, position))
        is_affine = all(self._is_affine(part, position) for part in parts)
        return is_affine and all(self._assume(part, position) for part in parts)

    def _statement(self, stmt: Stmt, position: _Position) -> Stmt | None:
        stmt = map_variables(stmt, lambda value: substitute(value, position.substitutions))
        stmt = map_children(stmt, lambda c: self._expr(c, position) if isinstance(c, Expr) else c)
        match stmt:
            case Let(var, value) if self._is_worth_substituting(value, position):
                position.substitutions[var.name] = value
                return None
            case Check(condition):
                left = [
                    part for part in conjuncts(condition) if not self._discharge(part, position)
                ]
                return replace(stmt, condition=all_of(left)) if left else None
            case Store(indices=indices) | Allocate(shape=indices):
                self._add_parameters(position, *indices)
            case For():
                return replace(stmt, body=self._nested(stmt.body, self._enter(stmt, position)))
            case If(condition, then, otherwise):
                sides = [self._given(side, position) for side in (condition, not_(condition))]
                then, otherwise = self._nested(then, sides[0]), self._nested(otherwise, sides[1])
                stmt = replace(stmt, then=then, otherwise=otherwise)
                if not stmt.guard and not self._is_affine(condition, position):
                    exists = partial(self._exists, position)
                    return as_select(stmt, exists, partial(self._may_rewrite, position)) or stmt
            case While(body=body) | Labelled(body=body):
                return replace(stmt, body=self._nested(body, replace(position, certain=False)))
            case Block():
                return self._nested(stmt, position)
        return stmt

    def _nested(self, body: Block, position: _Position) -> Block:
        return replace(body, body=self.block(body.body, position))

    def _enter(self, loop: For, position: _Position) -> _Position:
        if loop.step != 1 or not all(self._is_affine(e, position) for e in (loop.start, loop.stop)):
            return replace(position, certain=False)
        self._add_parameters(position, loop.start, loop.stop)
        size = max(gain(end, lambda a: position.gains.get(a, 1)) for end in (loop.start, loop.stop))
        if size > _MAX_COUNTER_GAIN:
            for end in (le(-PARAMETER_LIMIT, loop.start), le(loop.stop, PARAMETER_LIMIT)):
                self._assume(end, position, always=True)
            size = 1
        conditions = (*position.conditions, *loop_bounds(loop))
        return replace(position, gains={**position.gains, loop.var: size}, conditions=conditions)

    def _given(self, condition: Expr, position: _Position) -> _Position:
        parts = conjuncts(condition)
        affine = [part for part in parts if self._is_affine(part, position)]
        self._add_parameters(position, *affine)
        certain = position.certain and len(affine) == len(parts)
        return replace(position, conditions=(*position.conditions, *affine), certain=certain)

    def _expr(self, expr: Expr, position: _Position) -> Expr:
        if isinstance(expr, Var):
            return position.substitutions.get(expr.name, expr)
        expr = map_children(expr, lambda child: self._expr(child, position))
        match expr:
            case Load(indices=indices) | Section(indices=indices):
                self._add_parameters(position, *indices)
            case Binary(Op.WRAP, index, extent) if self._is_affine(index, position):
                if self._assume(le(0, index), position):
                    return index
                if self._assume(lt(index, 0), position):
                    return Linear.of(add(index, extent)).expr()
            case Binary(op, a, b) if op in CHECKED_OPERATION and a.type == INDEX:
                result = Binary(CHECKED_OPERATION[op], a, b)
                if self._is_affine(result, position) and not self._is_invariant(result):
                    self._add_parameters(position, result)
                    return Const(1, type=BOOL)
            case Cast(Cast(index) as narrow) if expr.type == index.type == INDEX:
                if narrow.type.is_integer and self._keeps(narrow.type, index, position):
                    return index
            case Wide(fits=fits, narrow=narrow) if self._is_affine(fits, position):
                if self._assume(fits, position):
                    return narrow
        return expr

    def _keeps(self, type_: Type, index: Expr, position: _Position) -> bool:
        """Return whether a type holds an index that varies, assuming so if need be."""
        least, greatest = type_.limits
        if greatest > PARAMETER_LIMIT or self._is_invariant(index):
            return False
        holds = in_range(add(index, -least), greatest - least + 1)
        return self._is_affine(holds, position) and self._assume(holds, position)

    def _may_rewrite(self, position: _Position, store: Store) -> bool:
        counters, type_ = _counters(position), store.buffer.type
        if not (self._rewrites and counters and type_.is_integer):
            return False
        if counters[-1] not in walk(*store.indices):
            return as_reduction(store) is not None
        return self._rewrites is Rewrites.NARROW and type_.bits < 32 and position.certain

    def _exists(self, position: _Position, load: Load) -> bool:
        """Return whether the element may be read here whatever the data, assuming so if need be."""
        declaration = self._around.declarations.get(load.buffer)
        if declaration is None or load.buffer in self._allocated:
            return False
        extents = (substitute(extent, self._around.definitions) for extent in declaration.shape)
        tests = map(in_range, load.indices, extents)
        return all(
            self._is_affine(test, position) and self._assume(test, position) for test in tests
        )

    def _discharge(self, condition: Expr, position: _Position) -> bool:
        return self._is_affine(condition, position) and self._assume(
            condition, position, position.certain
        )

    def _assume(self, condition: Expr, position: _Position, always: bool = False) -> bool:
        """Add the condition to the guard, unless that would rule out ordinary sizes.

        Return whether it can now be relied on.
        """
        key = (position.conditions, condition)
        if self._assumed.get(key) or (key in self._assumed and not always):
            return self._assumed[key]
        mentioned = {a: None for part in (*position.conditions, condition) for a in atoms(part)}
        parameters = [atom for atom in mentioned if atom not in position.gains]
        known = self._isl.where(*self._around.facts_about(parameters))
        reached = self._isl.where(*position.conditions)
        failing = reached.subtract(self._isl.where(condition))
        assumed = True
        if not failing.intersect(known).is_empty():
            failing = self._isl.without(failing, _counters(position))
            if weight(*position.conditions, condition) > MAX_EXACT_WEIGHT:
                # This only enlarges the set. An exact projection might not end.
                failing = failing.remove_divs()
            failing = failing.coalesce()
            assumed = always or self._is_plausible(
                condition, position, reached.intersect(known), failing
            )
            if assumed:
                self._failures.append(failing)
        if assumed:
            self._add_parameters(position, condition)
        self._assumed[key] = assumed
        return assumed

    def _is_plausible(
        self, condition: Expr, position: _Position, reached: isl.Set, failing: isl.Set
    ) -> bool:
        bounded = self._around.bounded
        own = atoms(condition)
        mentioned = [atom for part in (*position.conditions, condition) for atom in atoms(part)]
        old = all(atom in bounded or atom in position.gains for atom in mentioned)
        if self._around.guarded and old and any(atom in position.gains for atom in own):
            # An outer guard declined it, and it fares no better in a part of the loop.
            return False
        sizes = (a for a in mentioned if not (_is_flag(a) or a in bounded or a in position.gains))
        ordinary = self._isl.where(*(le(_ORDINARY_SIZE, size) for size in sizes))
        return not reached.intersect(ordinary).is_subset(failing)

    def _add_parameters(self, position: _Position, *exprs: Expr) -> None:
        """Make parameters of the atoms of those expressions that are affine."""
        for expr in exprs:
            if self._is_affine(expr, position):
                self.parameters.update({a: None for a in atoms(expr) if a not in position.gains})

    def _is_affine(self, expr: Expr, position: _Position) -> bool:
        return is_affine(expr, lambda atom: atom in position.gains or self._is_invariant(atom))

    def _is_invariant(self, expr: Expr) -> bool:
        return not any(
            isinstance(node, Load | Math) or (isinstance(node, Var) and node.name in self._inner)
            for node in walk(expr)
        )

    def _is_worth_substituting(self, value: Expr, position: _Position) -> bool:
        small = value.node_count <= _MAX_SUBSTITUTED_NODES
        return small and (self._is_affine(value, position) or self._is_invariant(value))


def _counters(position: _Position) -> list[Var]:
    return [counter for counter in position.gains if isinstance(counter, Var)]
