"""Fetch the element of a lookup some iterations early, if the table is too large for the cache.

    for i in range(n):             for i in range(n):
        s += table[keys[i]]   ->       s += table[keys[i]]
                                       if table is large:
                                           prefetch table[keys[min(i + 32, n - 1)]]

A processor overlaps only the few misses that fit its window, and checks take up room there.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, cast, lt, min_, sub
from tilery.ir.expressions import Binary, Buffer, Cast, Expr, Load, Op
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Function,
    If,
    Let,
    Prefetch,
    Stmt,
    Store,
)
from tilery.ir.types import INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import statements, walk
from tilery.passes.versions import map_fast_blocks, with_statements
from tilery.targets.cpu import Cpu

_AHEAD = 32
_CACHES = 2  # A table is worth it if it is so many times the size of the L2 cache.


def prefetch_lookups(function: Function, cpu: Cpu) -> Function:
    """Rewrite a function in which nothing shadows."""
    lengths: dict[Buffer, Expr] = {}

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Allocate | Bind):
            lengths.pop(stmt.buffer, None)
            if stmt.buffer.rank == 1 and not effects(*stmt.shape).uses:
                lengths[stmt.buffer] = stmt.shape[0]
        if isinstance(stmt, For) and not any(isinstance(s, For) for s in statements(stmt.body)):
            return _with_hints(stmt, lengths, cpu)
        if isinstance(stmt, Block):
            return visit_block(stmt)
        changed: Stmt = map_fast_blocks(stmt, visit_block)
        return changed

    def visit_block(body: Block) -> Block:
        return with_statements(body, [visit(stmt) for stmt in body.body])

    return with_body(function, visit_block(function.body))


def _with_hints(loop: For, lengths: dict[Buffer, Expr], cpu: Cpu) -> For:
    """Add each prefetch after a key's own load, which shows that the keys are not empty."""
    lets: dict[Expr, Expr] = {}

    def source(value: Expr) -> Expr:
        match lets.get(value, value):
            case Binary(Op.WRAP, inner, _) | Cast(inner) if inner.type.is_integer:
                return source(inner)
            case other:
                return other

    body: list[Stmt] = []
    found = effects(loop.body)
    known = {buffer for buffer in found.outer(found.uses) if buffer in lengths}
    if known.isdisjoint(found.reads):
        return loop
    done: set[Buffer] = set()
    for stmt in loop.body.body:
        body.append(stmt)
        if isinstance(stmt, Let):
            lets[stmt.var] = stmt.value
        for node in walk(stmt) if isinstance(stmt, Let | Store) else ():
            if not isinstance(node, Load | Store) or node.buffer not in known - done:
                continue
            key, table = source(node.indices[0]), node.buffer
            if not isinstance(key, Load) or key.buffer not in known or key.type.lanes > 1:
                continue
            if key.mask is not None or effects(*key.indices).reads:
                continue
            if Linear.of(source(key.indices[0])).coefficient(loop.var) == 1:
                done.add(table)
                later = min_(add(key.indices[0], _AHEAD), sub(lengths[key.buffer], 1))
                hint = Prefetch(table, (cast(Load(key.buffer, (later,)), INDEX),))
                is_large = lt(_CACHES * cpu.l2_bytes // table.type.size, lengths[table])
                # A jump out of line costs little beside a miss.
                body.append(If(is_large, block(hint), rare=True))
    return replace(loop, body=with_statements(loop.body, body)) if done else loop
