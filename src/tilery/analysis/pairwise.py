"""Recognises the nests that add up their terms in NumPy's pairwise order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.reductions import identity
from tilery.errors import InternalError
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Expr, Load, Op
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Let, LoopKind, Stmt, Store
from tilery.ir.visit import Node, operands, rewrite, rewrite_statements, statements, substitute

LANES = 8  # A leaf has so many running sums. Fewer terms are added in order.
LEAF = 128  # More terms are cut in two.


@dataclass(frozen=True)
class PairwiseSum:
    """A nest that adds one term to `total` in each iteration of its innermost loop."""

    loops: tuple[For, ...]  # Their bounds can be computed ahead of the nest.
    body: Block  # This is all that one term takes, with the lets from between the loops.
    total: Load

    @property
    def constant_count(self) -> int | None:
        trips = [constant_trips(loop) for loop in self.loops]
        return None if None in trips else math.prod(count or 0 for count in trips)

    def add_term(self, names: Names, counters: Sequence[Expr], target: Load) -> Block:
        """Return code that adds the term of these counters to another element."""
        return self._copy(names, counters, target, target)

    def store_term(self, names: Names, counters: Sequence[Expr], target: Load) -> Block:
        """Return code that stores the term of these counters."""
        return self._copy(names, counters, target, identity(Op.ADD, target.type))

    def _copy(self, names: Names, counters: Sequence[Expr], target: Load, old: Expr) -> Block:
        def rule(node: Node) -> Node:
            if isinstance(node, Store) and node.buffer is self.total.buffer:
                return replace(node, buffer=target.buffer, indices=target.indices)
            return old if isinstance(node, Load) and node.buffer is self.total.buffer else node

        values = {loop.var.name: value for loop, value in zip(self.loops, counters, strict=True)}
        return rewrite(Copier(names, values).copy(self.body), rule)


def is_pairwise(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind is LoopKind.PAIRWISE


def holds_pairwise(stmt: Stmt) -> bool:
    return effects(stmt).has_loop and any(map(is_pairwise, statements(stmt)))


def as_pairwise_sum(loop: For) -> PairwiseSum | None:
    """Return the sum whose outermost loop this is.

    Return None for a pairwise loop that has lost its sum, as a dry run of it has. Raise
    InternalError if a pass has cut the sum.
    """
    if not (update := _update_of(loop)):
        return None
    if len(effects(loop).writes[update.buffer]) > 1:
        raise InternalError(f"the pairwise sum at {loop.loc} has been cut")
    loops: list[For] = []
    lets: dict[str, Expr] = {}
    for stmt in statements(loop):
        if isinstance(stmt, Let):
            lets[stmt.var.name] = substitute(stmt.value, lets)
        elif isinstance(stmt, For) and update.buffer in effects(stmt).writes:
            start, stop = substitute(stmt.start, lets), substitute(stmt.stop, lets)
            loops.append(replace(stmt, start=start, stop=stop))
    counters = {x.var for x in loops}
    body = rewrite_statements(
        loop.body, lambda x: x.body if isinstance(x, For) and x.var in counters else x
    )
    return PairwiseSum(tuple(loops), body, substitute(Load(update.buffer, update.indices), lets))


def _update_of(loop: For) -> Store | None:
    """Return the store to the total. Any other buffer is scratch, and is written before a read."""
    scratch, read = set(effects(loop).declares), set[Buffer]()
    for stmt in statements(loop):
        read.update(effects(*operands(stmt)).reads)
        if isinstance(stmt, Store) and stmt.buffer not in scratch:
            if stmt.buffer in read:
                return stmt
            scratch.add(stmt.buffer)
    return None


def in_order(loop: For) -> For:
    """Return the loops of a sum as serial ones. Other sums within its terms stay as they are."""
    update = _update_of(loop)

    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For):
            return stmt
        if stmt.var != loop.var and not (update and update.buffer in effects(stmt).writes):
            return stmt
        serial = LoopKind.SERIAL
        return replace(stmt, kind=serial, lanes=0, copies=1, threaded_if=None, in_order_if=None)

    return rewrite_statements(loop, rule)
