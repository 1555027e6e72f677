"""Keep in a register the element that one iteration stores and the next one loads.

                                            last = a[0]
    for i in range(1, n):                   for i in range(1, n):
        a[i] = a[i - 1] * c + b[i]    ->        last = last * c + b[i]
                                                a[i] = last

The element may also be a fixed one, as in `y[k] += x[i]`. Every store stays, so a failure leaves
the same memory behind. If a check may guard the load, the first iteration does it in place.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import Subscripts, effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, eq, lt
from tilery.ir.expressions import Buffer, Const, Expr, Load, Ramp
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, For, Function, If, Let, LoopKind, Stmt, Stop, Store
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children, rewrite, rewrite_statements, substitute, walk

# A longer body hides the latency of a load, and each forwarded store costs a walk of it.
_MAX_NODES = 1000


def forward_stores(function: Function) -> Function:
    """Return the function with stores forwarded in its innermost loops."""
    return with_body(function, rewrite_statements(function.body, _Forwarder(function).forwarded))


class _Forwarder:
    def __init__(self, function: Function) -> None:
        self._function = function

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self._function)

    @cached_property
    def _names(self) -> Names:
        return Names(self._function)

    def forwarded(self, loop: Stmt) -> Stmt:
        if not isinstance(loop, For) or loop.kind is not LoopKind.SERIAL or loop.is_remainder:
            return loop
        body = loop.body.body
        # At a stop, a debugger may change memory.
        if effects(loop.body).has_loop or any(isinstance(stmt, Stop) for stmt in body):
            return loop
        if loop.node_count > _MAX_NODES:
            return loop
        for reader, load, writer in _pairs(loop):
            between = effects(*body[writer + 1 :], *body[:reader])
            if self._has_distinct_lanes(load) and not self._memory.may_change(
                between, [load.buffer]
            ):
                *setup, changed = self._carried(loop, reader, load, writer)
                return block(*setup, self.forwarded(changed))
        return loop

    def _has_distinct_lanes(self, load: Load) -> bool:
        """Return whether each lane has an element of its own, and so gets back what it stored."""
        match [index for index in load.indices if index.type.lanes > 1]:
            case []:
                return True
            case [Ramp(_, Const(1))]:
                return self._memory.is_private(load.buffer)
        return False

    def _carried(self, loop: For, reader: int, load: Load, writer: int) -> Sequence[Stmt]:
        """Return the statements that set up a cell for the element, and then the new loop."""
        cell, start, loc = Buffer(load.buffer.name, load.type), self._names.fresh("first"), loop.loc
        setup: list[Stmt] = [Let(start, loop.start, loc=loc), Allocate(cell, zeroed=True, loc=loc)]

        def from_cell(part: Node) -> Node:
            is_own = isinstance(part, Expr)  # A nested block may have stored in the meantime.
            return rewrite(part, lambda x: Load(cell) if x == load else x) if is_own else part

        body = list(loop.body.body)
        body[reader] = map_children(body[reader], from_cell)
        store = body[writer]
        assert isinstance(store, Store)
        value = self._names.fresh("stored", load.type)
        body[writer : writer + 1] = [
            Let(value, store.value, loc=store.loc),
            replace(store, value=value),
            Store(cell, (), value, loc=store.loc),
        ]
        before = effects(*body[:reader])
        if before.may_fail or before.is_barrier:
            fill = Store(cell, (), load, loc=loc)
            body.insert(reader, If(eq(loop.var, start), block(fill), rare=True, loc=loc))
        else:
            first = substitute(Load(load.buffer, _closed(load, loop) or ()), {loop.var.name: start})
            setup.append(If(lt(start, loop.stop), block(Store(cell, (), first, loc=loc)), loc=loc))
        return [*setup, replace(loop, start=start, body=replace(loop.body, body=tuple(body)))]


def _pairs(loop: For) -> Iterator[tuple[int, Load, int]]:
    """Yield each load of what the iteration before has stored, between the two's positions."""
    inside, body = effects(loop.body), loop.body.body
    following = {loop.var.name: add(loop.var, loop.step)}
    writes = [(buffer, at) for at, stmt in enumerate(body) for buffer in effects(stmt).writes]
    first_write, last_write = dict(reversed(writes)), dict(writes)
    for writer, store in enumerate(body):
        if not isinstance(store, Store) or not store.buffer.rank or store.buffer.type == OWNER:
            continue
        if store.buffer in inside.declares or store.buffer not in inside.reads:
            continue
        # No other store to the buffer may come between this one and the load.
        if last_write[store.buffer] != writer or not (stored := _closed(store, loop)):
            continue
        for reader, stmt in enumerate(body[: first_write[store.buffer] + 1]):
            if store.buffer not in effects(stmt).reads:
                continue
            for load in walk(*(part for part in stmt.children if isinstance(part, Expr))):
                if (
                    isinstance(load, Load)
                    and (load.buffer, load.type) == (store.buffer, store.value.type)
                    and (loaded := _closed(load, loop))
                    and all(
                        Linear.of(substitute(x, following)) == Linear.of(y)
                        for x, y in zip(loaded, stored, strict=True)
                    )
                ):
                    yield reader, load, writer


def _closed(access: Load | Store, loop: For) -> Subscripts | None:
    """Return the subscripts in terms of the counter and of invariants, or else None."""
    local, indices = effects(loop.body).binds, access.indices
    if not local.isdisjoint(effects(*indices).names):
        lets = {stmt.var.name: stmt.value for stmt in loop.body.body if isinstance(stmt, Let)}
        indices = tuple(substitute(index, lets) for index in indices)
    found = effects(*indices)
    return None if access.mask or found.uses or found.names & local else indices
