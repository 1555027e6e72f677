"""Move out of loops what LLVM cannot: library functions, views and allocations.

for i in range(n):              t = exp(a)
    y[i] = exp(a) * x[i]   ->   for i in range(n):
                                    y[i] = t * x[i]
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.integers.bounds import Bounds
from tilery.ir.build import block, lt
from tilery.ir.expressions import Buffer, Const, Expr, Math, Wide
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Free,
    Function,
    If,
    Let,
    LoopKind,
    Stmt,
    While,
)
from tilery.ir.types import OWNER
from tilery.ir.visit import map_children, statements
from tilery.passes.arrays.fusion.loop_shapes import is_fixed
from tilery.passes.versions import rewrite_fast_blocks, with_statements

_MAX_ARRAYS = 6  # So many may leave one loop, since they are then all alive at once.


def hoist_invariants(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    if not effects(function.body).has_loop:
        return function
    hoister = _Hoister(function)

    def rule(body: Sequence[Stmt]) -> list[Stmt]:
        return [new for stmt in body for new in hoister.hoisted(stmt)]

    return rewrite_fast_blocks(function, rule, inner_first=True)


class _Hoister:
    def __init__(self, function: Function) -> None:
        self._definitions = Definitions(function)
        self._function = function
        self._memory = Memory(function)
        self._names = Names(function)

    def hoisted(self, loop: Stmt) -> list[Stmt]:
        if not isinstance(loop, For | While):
            return [loop]
        inside = effects(loop)
        outer: set[Buffer | str] = {*(inside.names - inside.binds), *inside.outer(inside.uses)}
        speculated: list[Stmt] = []
        arrays: list[Stmt] = []
        moved: set[Buffer] = set()
        body = []
        room = _MAX_ARRAYS if self._is_time_loop(loop) else 0
        is_reached = True  # Nothing so far fails or leaves, and so guards an allocation's size.
        for stmt in loop.body.body:
            if isinstance(stmt, Bind) and (view := self._closed(stmt, outer)):
                speculated.append(view)
            elif (
                len(arrays) < room
                and isinstance(stmt, Allocate)
                and self._is_scratch(stmt)
                and (is_reached or self._is_bounded_in_size(stmt, outer))
                and (array := self._closed(stmt, outer))
            ):
                arrays.append(array)
            else:
                found = effects(stmt)
                is_reached &= not (found.checks or found.is_barrier)
                if not (isinstance(stmt, Free) and stmt.buffer in moved):
                    body.append(self._without_invariant_math(stmt, outer, speculated))
                continue
            assert isinstance(stmt, Allocate | Bind)
            moved.add(stmt.buffer)
            outer.add(stmt.buffer)
        if not speculated and not arrays:
            return [loop]
        loop = replace(loop, body=with_statements(loop.body, body))
        if not arrays:
            return [*speculated, loop]
        scope = block(*arrays, loop)
        return [
            *speculated,
            If(lt(loop.start, loop.stop), scope) if isinstance(loop, For) else scope,
        ]

    def _is_time_loop(self, loop: For | While) -> bool:
        """Return whether it is a time loop.

        Any other may be threaded, and then needs its own arrays.
        """
        if isinstance(loop, While):
            return True
        if loop.assume_independent or loop.kind is LoopKind.PARALLEL:
            return False
        found = effects(loop)
        varying = set(found.binds)
        for inner in statements(loop.body):
            if isinstance(inner, For) and is_fixed((inner.start,), varying):
                varying.discard(inner.var.name)
        return any(
            subscripts and is_fixed(subscripts, varying)
            for buffer in found.outer(found.writes)
            for subscripts in found.writes[buffer]
        )

    def _is_scratch(self, array: Allocate) -> bool:
        is_plain = not array.zeroed and array.buffer.type != OWNER
        return is_plain and bool(array.shape) and array.buffer in self._memory.private

    def _is_bounded_in_size(self, array: Allocate, outer: set[Buffer | str]) -> bool:
        """Return whether it is sure to be no larger than an array that exists."""
        bounds, params = Bounds(self._function), {param.name for param in self._function.params}

        def fits(extent: Expr, limit: Expr) -> bool:
            a, b = (self._definitions.in_terms_of(x, params) for x in (extent, limit))
            return bool(a and b and bounds.at_most(Const(0), a) and bounds.at_most(a, b))

        return any(
            buffer.rank == array.buffer.rank and all(map(fits, array.shape, other.shape))
            for buffer, other in self._memory.effects.declares.items()
            if buffer in outer
        )

    def _closed(self, stmt: Stmt, outer: Container[object]) -> Stmt | None:
        """Return the declaration, with operands that can be computed ahead of the loop."""
        closed: list[Expr | None] = []

        def close(operand: Expr) -> Expr:
            closed.append(self._definitions.in_terms_of(operand, outer))
            return closed[-1] or operand

        result = map_children(stmt, close)
        return replace(result, variables=()) if all(closed) else None

    def _without_invariant_math(
        self, stmt: Stmt, outer: set[Buffer | str], lets: list[Stmt]
    ) -> Stmt:
        if not effects(stmt).has_math:
            return stmt

        def visit(node: Any) -> Any:
            is_call = isinstance(node, Math | Wide)
            if is_call and (value := self._definitions.in_terms_of(node, outer)):
                lets.append(Let(var := self._names.fresh("t", node.type), value, loc=stmt.loc))
                self._definitions.values[var.name] = value
                return var
            return node if isinstance(node, Block) else map_children(node, visit)

        return map_children(stmt, visit)
