"""Walks backward, and drops the lets, stores to cells, views, branches and loops that are dead."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.ir import statements as s
from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.statements import Block, Stmt
from tilery.ir.visit import Node, map_variables, statements
from tilery.location import Location
from tilery.passes.scalar.simplify.settled import Settled, outer_names

_MAX_SWEEPS = 4


class Swept(NamedTuple):
    body: Block
    uses: Counter[str]  # It counts the uses of each variable.
    thinned: set[Location | None]  # These branches may now be small enough to become selects.


def sweep(body: Block, params: tuple[Var, ...], memory: Memory, skipped: Settled) -> Swept:
    """Return the live code. Every load outside `skipped` must be the whole value of a let."""
    thinned: set[Location | None] = set()
    for _ in range(_MAX_SWEEPS):
        walker = _Sweep(params, memory, skipped)
        body = walker.block(body)
        thinned |= walker.thinned
        if not walker.dropped_a_read:
            break
    return Swept(body, walker.uses, thinned)


class _Sweep:
    def __init__(self, params: tuple[Var, ...], memory: Memory, skipped: Settled) -> None:
        self.uses: Counter[str] = Counter()
        self.dropped_a_read = False  # The read may have kept a store alive around a loop.
        self.thinned: set[Location | None] = set()
        self._cells = memory.cells
        self._params = params
        self._skipped = skipped
        self._used: set[Buffer] = set()
        self._live: set[Buffer] = set()  # These cells may be read before they are next written.
        self._live_after: dict[s.Label, set[Buffer]] = {}

    def block(self, block: Block) -> Block:
        kept: list[Stmt] = []
        for old in reversed(block.body):
            is_idle_free = isinstance(old, s.Free) and not kept
            if id(old) in self._skipped:
                self._step_over(old)
                kept.append(old)
            elif not is_idle_free and (stmt := self._statement(old)):
                self._use(stmt.children)
                kept.append(map_variables(stmt, self._if_current) if stmt.variables else stmt)
        # A view that has gone takes its free along.
        kept = [x for x in kept if not isinstance(x, s.Free) or x.buffer in self._used]
        return Block(tuple(reversed(kept)), loc=block.loc)

    def _step_over(self, stmt: Stmt) -> None:
        found = effects(stmt)
        for name in outer_names(stmt):
            self.uses[name] += 2  # A value that is used once would move into its user.
        self._used.update(found.uses, found.frees)
        self._live.update(self._cells_read(stmt), *(self._live_after[x] for x in found.exits))

    def _cells_read(self, stmt: Stmt) -> set[Buffer]:
        found = effects(stmt)
        return self._cells.intersection(found.outer(found.reads))

    def _if_current(self, variable: Expr) -> Expr | None:
        """Return a source variable, or None for a dead cell, which may have lost a store."""
        if isinstance(variable, Load) and variable.buffer in self._cells:
            return variable if variable.buffer in self._live else None
        return variable

    def _use(self, nodes: tuple[Node, ...]) -> None:
        for node in nodes:
            if isinstance(node, Var):
                self.uses[node.name] = self.uses.get(node.name, 0) + 1
            elif isinstance(node, Expr):
                if isinstance(node, (Load, AddressOf, OwnerOf)):
                    self._used.add(node.buffer)
                    if node.buffer in self._cells:
                        self._live.add(node.buffer)
                if node.children:
                    self._use(node.children)

    def _statement(self, stmt: Stmt) -> Stmt | None:
        match stmt:
            case s.Let(var, value):
                if var.name not in self.uses:
                    self.dropped_a_read |= isinstance(value, Load) and value.buffer in self._cells
                    return None
            case s.Store(buffer, mask=mask):
                if buffer in self._cells and buffer not in self._live:
                    return None
                if mask is None:
                    self._live.discard(buffer)
                self._used.add(buffer)
            case s.Prefetch(buffer) | s.Save(buffer):
                self._used.add(buffer)
            case s.Bind(buffer) if buffer not in self._used:
                # Its reference may be what keeps a borrowed owner alive.
                owner = stmt.owner
                if owner in self._params or not (isinstance(owner, Var) and self.uses[owner.name]):
                    return None
                self._used.add(buffer)
            case s.Allocate(buffer):
                if buffer in self._cells and buffer not in self._used:
                    return None
                self._live.discard(buffer)
                self._used.add(buffer)
            case s.If(_, then, otherwise):
                after = set(self._live)
                then = self.block(then)
                self._live, live_then = after, self._live
                otherwise = self.block(otherwise)
                self._live |= live_then
                left = (*then.body, *otherwise.body)
                is_thinner = len(left) < len(stmt.then.body) + len(stmt.otherwise.body)
                if is_thinner and all(map(self._is_scalar_work, left)):
                    self.thinned.add(stmt.loc)
                return replace(stmt, then=then, otherwise=otherwise) if left else None
            case s.For() | s.While():
                return self._loop(stmt)
            case s.Labelled(label, body):
                self._live_after[label] = set(self._live)
                return replace(stmt, body=self.block(body))
            case s.Exit(label):
                self._live = set(self._live_after[label])
            case s.Return():
                self._live = set()
        return stmt

    def _is_scalar_work(self, stmt: Stmt) -> bool:
        return stmt.buffer in self._cells if isinstance(stmt, s.Store) else isinstance(stmt, s.Let)

    def _loop(self, loop: s.For | s.While) -> Stmt | None:
        after = set(self._live)
        for stmt in reversed(list(statements(loop.body))):
            if isinstance(stmt, s.Let):
                if isinstance(stmt.value, Load) and stmt.value.buffer in self._cells:
                    self._live.add(stmt.value.buffer)
            elif isinstance(stmt, s.Allocate):
                self._live.discard(stmt.buffer)
            elif isinstance(stmt, s.Exit):
                self._live |= self._live_after.get(stmt.label, set())
            elif id(stmt) in self._skipped:
                self._live |= self._cells_read(stmt)
        body = self.block(loop.body)
        self._live |= after
        return replace(loop, body=body) if body.body or isinstance(loop, s.While) else None
