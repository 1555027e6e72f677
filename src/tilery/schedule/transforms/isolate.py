"""Free a nest's statements of the lets that they share, so that each can move on its own.

    for i in range(n):                 for i in range(n):
        p = i + 1                          allocate t
        t = exp(x[p])                      block: p = i + 1; t[] = exp(x[p])
        for j in range(m):       ->        for j in range(m):
            a[p, j] *= t                       block: p = i + 1; a[p, j] *= t[]

A let that is cheap and reads nothing that changes is repeated in each statement that uses it. Any
other goes through a private cell. The statements of a saved JSCoP file are the result of this, so
a change to the default `Isolate()` is a change to that format.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.ir.expressions import AddressOf, Buffer, Load
from tilery.ir.statements import Allocate, Block, Check, For, Let, Stmt, Stop, Store
from tilery.ir.visit import N, Node, free_vars, map_variables, rewrite
from tilery.polyhedral.scop import Access, Private, Statement
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import Isolate
from tilery.schedule.nest import Nest, Rewritten
from tilery.schedule.patterns.independent_work import split_independent_work

MAX_STATEMENTS = 24
_MAX_REPEATED_COST = 8  # This bounds a let together with those that it needs.


@rewrite_nest.register
def isolate(directive: Isolate, nest: Nest) -> Rewritten | None:
    """Return None if the statements cannot be moved apart."""
    scop = nest.scop
    if len(scop.statements) > MAX_STATEMENTS or not _is_movable(nest):
        return None
    parts = [
        part
        for stmt in scop.statements
        for part in (_lifted(nest, stmt) if directive.lift else [stmt])
    ]
    # Lets are told apart by identity, and the versions of a loop share their nodes.
    parts = [replace(part, body=tuple(map(copy, part.body))) for part in parts]
    isolator = _Isolator(nest, parts, directive.recompute)
    pieces = [
        replace(stmt, body=body)
        for stmt in parts
        for body in (isolator.split(stmt) if directive.split else [stmt.body])
    ]
    statements = [stmt for stmt in isolator.share(pieces) if stmt.body]
    if not scop.privates and [x.body for x in statements] == [x.body for x in scop.statements]:
        return Rewritten(nest)  # It keeps the analyses that have been done.
    privates = isolator.settle(statements, scop.privates)
    loops = replace(scop, privates=tuple(privates)).assemble(statements)
    if len(statements) > MAX_STATEMENTS or len(loops) != 1:
        return None
    assert isinstance(loops[0], For)
    isolated = Nest(loops[0], nest.context)
    # The depth falls if the deepest loop held only dead lets.
    return Rewritten(isolated) if isolated.scop.depth == scop.depth else None


def _lifted(nest: Nest, stmt: Statement) -> list[Statement]:
    if effects(*stmt.body).checks and not all(all(access.affine) for access in stmt.accesses):
        return [stmt]  # A load may rely on a check.
    parts = split_independent_work(stmt.body, nest)
    return [replace(stmt, body=body) for body in parts or [stmt.body]]


def _is_movable(nest: Nest) -> bool:
    scop = nest.scop
    for private in scop.privates:
        if private.allocation.zeroed or not all(
            map(scop.around.is_static, private.allocation.shape)
        ):
            return False
    # No dependence would keep an indirect access behind the check on its subscript.
    indirect = any(not all(access.affine) for stmt in scop.statements for access in stmt.accesses)
    return not (indirect and effects(nest.loop).checks and len(scop.statements) > 1)


class _Isolator:
    def __init__(self, nest: Nest, parts: Sequence[Statement], recompute: bool) -> None:
        found = effects(nest.loop)
        self._changing, self._may_fail = found.writes, found.checks
        self._limit = float("inf") if recompute else _MAX_REPEATED_COST
        # A let's identity maps to the lets that it needs, followed by itself.
        self._repeats: dict[int, list[Let]] = {}
        self._cells: list[Private] = []
        lets: dict[str, Let] = {}
        for stmt in parts:
            for inner in stmt.body:
                if isinstance(inner, Let):
                    self._classify(inner, lets)
                    lets[inner.var.name] = inner

    def _classify(self, let: Let, earlier: dict[str, Let]) -> None:
        needed = [earlier[name] for name in free_vars(let.value) if name in earlier]
        if any(id(other) not in self._repeats for other in needed):
            return
        chain = {id(step): step for other in needed for step in self._repeats[id(other)]}
        is_invariant = self._changing.keys().isdisjoint(effects(let).reads)
        if is_invariant and cost(*chain.values(), let) <= self._limit:
            self._repeats[id(let)] = [*chain.values(), let]

    def split(self, stmt: Statement) -> Iterator[tuple[Stmt, ...]]:
        """Yield the statement in parts, divided after each store that no cell would cross."""
        body, start = stmt.body, 0
        if any(not all(access.affine) for access in stmt.accesses) and self._may_fail:
            yield body
            return
        last_use = {name: n for n, inner in enumerate(body) for name in free_vars(inner)}
        needed_until = 0
        for position, inner in enumerate(body):
            if isinstance(inner, Let) and id(inner) not in self._repeats:
                needed_until = max(needed_until, last_use.get(inner.var.name, 0))
            if isinstance(inner, Allocate):  # An earlier `Isolate` moved it in.
                users = (n for n, x in enumerate(body) if inner.buffer in effects(x).uses)
                needed_until = max(needed_until, position, *users)
            if not isinstance(inner, Let | Check | Stop) and needed_until <= position:
                yield body[start : position + 1]
                start = position + 1
        if body[start:]:
            yield body[start:]

    def share(self, pieces: Sequence[Statement]) -> list[Statement]:
        """Give each piece the values of the lets that it uses from earlier ones."""
        homes: dict[str, tuple[int, Let]] = {}
        cells: dict[int, Buffer] = {}
        bodies: list[list[Stmt]] = []
        for number, piece in enumerate(pieces):
            imports: dict[int, Let] = {}
            for name in free_vars(Block(piece.body)):
                if name not in homes or any(counter.name == name for counter in piece.counters):
                    continue
                home, let = homes[name]
                if id(let) in self._repeats:
                    imports.update({id(step): step for step in self._repeats[id(let)]})
                    continue
                if id(let) not in cells:
                    cells[id(let)] = cell = Buffer(name, let.var.type)
                    self._cells.append(Private(Allocate(cell), pieces[home].controls))
                    bodies[home].append(Store(cell, (), let.var, loc=let.loc))
                imports[id(let)] = Let(let.var, Load(cells[id(let)]), loc=let.loc)
            bodies.append([*imports.values(), *piece.body])
            homes.update({s.var.name: (number, s) for s in piece.body if isinstance(s, Let)})
        return [
            replace(piece, body=without_dead_lets(body))
            for piece, body in zip(pieces, bodies, strict=True)
        ]

    def settle(self, statements: list[Statement], old: Sequence[Private]) -> list[Private]:
        """Move each private that one statement uses into it, and list the others."""
        shared = []
        for private in (*old, *self._cells):
            buffer = private.allocation.buffer
            users = [
                number
                for number, stmt in enumerate(statements)
                if buffer in effects(*stmt.body).uses
                if private not in old or any(access.private is private for access in stmt.accesses)
            ]
            # It gets a new buffer, since one buffer may be declared in several places.
            own = Buffer(buffer.name, buffer.type, buffer.rank)
            moved = Private(replace(private.allocation, buffer=own), private.controls)
            alone = len(users) == 1 and statements[users[0]].controls == private.controls
            shared += [] if alone else [moved]
            for number in users:
                stmt = statements[number]
                body = renamed(Block(stmt.body), {buffer: own}).body
                if alone:
                    body = (moved.allocation, *body)
                use = Access(own, (), (), True, True, moved)
                statements[number] = replace(stmt, body=body, accesses=(*stmt.accesses, use))
        return shared


def without_dead_lets(body: Sequence[Stmt]) -> tuple[Stmt, ...]:
    kept: list[Stmt] = []
    used: set[str] = set()
    for stmt in reversed(body):
        if not isinstance(stmt, Let) or stmt.var.name in used:
            kept.append(stmt)
            used.update(free_vars(stmt))
    return tuple(reversed(kept))


def renamed(node: N, buffers: dict[Buffer, Buffer]) -> N:
    def rule(node: Node) -> Node:
        if isinstance(node, AddressOf | Load | Store) and node.buffer in buffers:
            return replace(node, buffer=buffers[node.buffer])
        return (
            map_variables(node, lambda x: renamed(x, buffers)) if isinstance(node, Stop) else node
        )

    return rewrite(node, rule)
