"""Holds what is known at the place where a piece of code stands."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from tilery.analysis.integers.affine import atoms, conjuncts, gain, is_affine
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import le, lt
from tilery.ir.expressions import Buffer, Expr, Var
from tilery.ir.statements import Allocate, Bind, For, Let, Stmt
from tilery.ir.types import INDEX
from tilery.ir.visit import substitute
from tilery.polyhedral.translator import Translator

_MAX_DEFINITION_TERMS = 4


@dataclass(frozen=True)
class Surroundings:
    translator: Translator
    # These are in the order of their declaration.
    declarations: Mapping[Buffer, Allocate | Bind] = field(default_factory=dict)
    definitions: Mapping[str, Expr] = field(default_factory=dict)  # These lets are linear.
    bounded: frozenset[Expr] = frozenset()  # These atoms may serve as parameters.
    facts: tuple[Expr, ...] = ()  # These affine conditions hold.
    guarded: bool = False  # Whether a guard has found that the buffers here do not overlap.

    def is_static(self, expr: Expr, counters: Iterable[Var] = ()) -> bool:
        """Return whether the expression is affine in the counters and the parameters."""
        inner = set(counters)
        return is_affine(expr, lambda atom: atom in inner or atom in self.bounded)

    def knowing(self, *facts: Expr, bounded: Iterable[Expr] = ()) -> Surroundings:
        """Return these surroundings with more parameters, and those facts that are affine."""
        wider = replace(self, bounded=self.bounded.union(bounded))
        static = (part for fact in facts for part in conjuncts(fact) if wider.is_static(part))
        return replace(wider, facts=(*self.facts, *static))

    def inside(self, loop: For) -> Surroundings:
        ends = loop.start, loop.stop
        # Behind a guard, the size of each counter has been tested.
        if not all(self.is_static(end) and (self.guarded or gain(end) < 1.5) for end in ends):
            return self
        return self.knowing(*loop_bounds(loop), bounded=[loop.var])

    def after(self, stmts: Iterable[Stmt]) -> Surroundings:
        """Return what is known after the statements, or these surroundings if that is no more."""
        stmts = [stmt for stmt in stmts if isinstance(stmt, (Allocate, Bind, Let))]
        if not stmts:
            return self
        declarations, definitions = dict(self.declarations), dict(self.definitions)
        for stmt in stmts:
            if isinstance(stmt, Allocate | Bind):
                declarations.pop(stmt.buffer, None)
                declarations[stmt.buffer] = stmt
            elif isinstance(stmt, Let) and stmt.var.type == INDEX:
                value = Linear.of(substitute(stmt.value, definitions))
                terms = value.terms
                if len(terms) <= _MAX_DEFINITION_TERMS and all(isinstance(t, Var) for t in terms):
                    definitions[stmt.var.name] = value.expr()
        return replace(self, declarations=declarations, definitions=definitions)

    def facts_about(self, parameters: Iterable[Expr]) -> list[Expr]:
        """Return the facts that bear on the parameters, directly or through other facts."""
        reached, found = set(parameters), []
        waiting = [(fact, set(atoms(fact))) for fact in self.facts]
        while near := [pair for pair in waiting if not reached.isdisjoint(pair[1])]:
            waiting = [pair for pair in waiting if reached.isdisjoint(pair[1])]
            for fact, mentioned in near:
                found.append(fact)
                reached |= mentioned
        return found


def loop_bounds(loop: For) -> tuple[Expr, Expr]:
    return le(loop.start, loop.var), lt(loop.var, loop.stop)
