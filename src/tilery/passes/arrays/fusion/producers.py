"""Recognises nests that compute each element of a temporary array on its own."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from tilery.analysis.cost import EXPENSIVE, own_cost
from tilery.analysis.effects import Effects, Subscripts, reads_memory
from tilery.analysis.integers.linear import Linear
from tilery.ir.copying import Copier
from tilery.ir.expressions import Const, Expr, Load, Math, Var
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, For, Let, LoopKind, Stmt, Store, While
from tilery.ir.visit import children, rewrite

# A part is given by the subscripts on axes that no loop runs over, such as complex halves.
Part = tuple[Expr, ...]


@dataclass(frozen=True)
class Producer:
    counters: tuple[Var | None, ...]  # There is one for each axis.
    body: tuple[Stmt, ...]  # It computes one element, and changes nothing outside itself.
    stores: dict[Part, Store]

    @staticmethod
    def of(nest: Stmt, array: Allocate, found: Effects) -> Producer | None:
        buffer = array.buffer
        is_pure = not (found.checks or found.is_barrier or buffer in found.reads)
        if not is_pure or found.outer(found.writes) != [buffer]:
            return None
        loops: dict[Expr, For] = {}
        body = [nest]
        while isinstance(loop := body[-1], For) and all(isinstance(x, Let) for x in body[:-1]):
            loops[loop.var] = loop
            body[-1:] = loop.body.body
        stores = [stmt for stmt in body if isinstance(stmt, Store) and stmt.buffer is buffer]
        if not loops or len(stores) != len(found.writes[buffer]):
            return None
        counters = tuple(
            loops[index].var if index in loops else None for index in stores[0].indices
        )
        for store in stores:
            for index, counter, extent in zip(store.indices, counters, array.shape, strict=True):
                covers = counter is not None and index == counter and _spans(loops[index], extent)
                if not (covers or (counter is None and isinstance(index, Const))):
                    return None
        if sorted(c.name for c in counters if c) != sorted(x.var.name for x in loops.values()):
            return None
        producer = Producer(counters, tuple(body), {})
        producer.stores.update((producer.part(store.indices), store) for store in stores)
        return producer

    def part(self, subscripts: Subscripts) -> Part:
        pairs = zip(subscripts, self.counters, strict=True)
        return tuple(index for index, counter in pairs if counter is None)

    def element(self, subscripts: Subscripts) -> tuple[Linear, ...]:
        """Return a key that is equal for the subscripts that one run of the body serves."""
        pairs = zip(subscripts, self.counters, strict=True)
        return tuple(Linear.of(index) for index, counter in pairs if counter)

    @cached_property
    def cost(self) -> float:
        """Return the cost of one element."""
        return sum(map(_cost, self.body))

    def instantiate(
        self, subscripts: Subscripts, names: Names
    ) -> tuple[list[Stmt], dict[Part, Expr]]:
        """Return code for one element, and the variables that then hold its parts."""
        pairs = zip(self.counters, subscripts, strict=True)
        copier = Copier(names, {counter.name: index for counter, index in pairs if counter})
        buffer = next(iter(self.stores.values())).buffer
        code: list[Stmt] = []
        values: dict[Part, Expr] = {}
        for old in self.body:
            stmt = rewrite(copier.copy(old), _with_plain_subscripts)
            if isinstance(stmt, Store) and stmt.buffer is buffer:
                values[self.part(stmt.indices)] = var = names.fresh("element", buffer.type)
                stmt = Let(var, stmt.value, loc=stmt.loc, variables=stmt.variables)
            code.append(stmt)
        return code, values


def _spans(loop: For, extent: Expr) -> bool:
    whole = (loop.start, loop.stop, loop.step) == (Const(0), extent, 1)
    return whole and loop.kind is LoopKind.SERIAL and not reads_memory(extent)


def _with_plain_subscripts(node: Expr | Stmt) -> Expr | Stmt:
    if isinstance(node, Load) and not all(isinstance(x, Var | Const) for x in node.indices):
        return replace(node, indices=tuple(Linear.of(index).expr() for index in node.indices))
    return node


def _cost(node: Expr | Stmt) -> float:
    """Return the cost of recomputing some code. Loops and library functions never are."""
    if isinstance(node, For | While | Math):
        return math.inf
    if isinstance(node, Load):
        return 1  # Its subscripts are folded into the address.
    own = own_cost(node) if isinstance(node, Expr) else 0
    # The divider is no faster on wider vectors, so it soon holds up a loop that repeats its work.
    return (2 * own if own == EXPENSIVE else own) + sum(map(_cost, children(node)))
