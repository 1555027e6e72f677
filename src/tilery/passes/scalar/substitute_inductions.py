"""Compute an induction variable from the loop's own counter, if it leads to a subscript.

    for i in range(n):        for i in range(n):
        out[k] = x[i]    ->       out[k + 2 * i] = x[i]
        k += 2                k += 2 * max(n, 0)

The iterations then no longer wait for each other, and the subscript is affine or flat.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, max_, mul, sub
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, For, Function, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, walk
from tilery.passes.versions import rewrite_fast_blocks
from tilery.remarks import Remark, Topic


def substitute_inductions(function: Function, remarks: list[Remark]) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    if not effects(function.body).has_loop:
        return function
    cells, names = Memory(function).cells, Names(function)

    def substituted(loop: Stmt) -> list[Stmt]:
        if not isinstance(loop, For) or not (steps := _steps(loop, cells)):
            return [loop]
        before: list[Stmt] = []
        inside: list[Stmt] = []
        after: list[Stmt] = []
        trips = sub(max_(loop.stop, loop.start), loop.start)
        own = {cell: replace(cell) for cell in steps}
        for cell, step in steps.items():
            before.append(Let(first := names.fresh(cell.name), Load(cell), loc=loop.loc))
            now, last = (
                add(first, mul(count, step)) for count in (sub(loop.var, loop.start), trips)
            )
            inside += Allocate(own[cell]), Store(own[cell], (), now, loc=loop.loc)
            after.append(Store(cell, (), last, loc=loop.loc))
            message = f"'{cell.name}' is worked out from the loop's counter"
            remarks.append(Remark(Topic.COUNTERS, True, loop.loc, message))
        body = Copier(names, buffers=own).copy(loop.body)
        return [*before, replace(loop, body=block(*inside, *body.body)), *after]

    def rule(body: Sequence[Stmt]) -> list[Stmt]:
        return [new for stmt in body for new in substituted(stmt)]

    return rewrite_fast_blocks(function, rule, inner_first=True)


def _steps(loop: For, cells: set[Buffer]) -> dict[Buffer, Expr]:
    """Return the cells that lead to a subscript, and to which every iteration adds the same."""
    candidates = [
        stmt
        for stmt in loop.body.body
        if isinstance(stmt, Store) and stmt.buffer in cells and stmt.buffer.type == INDEX
    ]
    if not candidates or loop.step != 1 or effects(loop.start, loop.stop).reads:
        return {}
    found, inner = effects(loop.body), effects(loop).binds
    lets: dict[Expr, Linear] = {}

    def spelled(value: Expr) -> Linear:
        linear = Linear.of(value)
        terms = (lets.get(term, Linear({term: 1})) * by for term, by in linear.terms.items())
        return sum(terms, Linear({}, linear.constant))

    for stmt in loop.body.body:
        if isinstance(stmt, Let) and stmt.var.type == INDEX:
            lets[stmt.var] = spelled(stmt.value)
    steps = {}
    for store in () if found.jumps else candidates:
        cell = store.buffer
        if len(found.writes[cell]) > 1 or cell in found.declares:
            continue
        step = (spelled(store.value) - Linear.of(Load(cell))).expr()
        if (
            inner.isdisjoint(free_vars(step))
            and not effects(step).reads
            and _feeds_a_subscript(cell, loop)
        ):
            steps[cell] = step
    return steps


def _feeds_a_subscript(cell: Buffer, loop: For) -> bool:
    derived: set[Expr] = {Load(cell)}
    for node in walk(loop.body):
        match node:
            case Let(var, value) | Store(var, (), value) if not derived.isdisjoint(walk(value)):
                derived.add(Load(var) if isinstance(var, Buffer) else var)
            case Load(_, indices) | Store(_, indices) if not derived.isdisjoint(walk(*indices)):
                return True
    return False
