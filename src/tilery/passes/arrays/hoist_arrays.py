"""Compute ahead of a loop each expensive array that is the same in every iteration.

    for t in range(steps):                  if 0 < steps:
        allocate g[n]                           allocate g[n]
        for i in range(n):            ->        for i in range(n):
            g[i] = exp(-x[i])                       g[i] = exp(-x[i])
        ...                                     for t in range(steps):
                                                    ...

An array is expensive if it takes a library function. The arrays that it is made from move with it.
Any other stays, since it costs less where it fuses with its reader.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tilery.analysis.aliasing import Aliasing
from tilery.analysis.effects import effects
from tilery.ir.build import block, lt
from tilery.ir.expressions import Buffer, Const, Expr, Load, OwnerOf, Var
from tilery.ir.statements import Allocate, Bind, Call, For, Function, If, Stmt, Store, While
from tilery.ir.types import OWNER
from tilery.ir.visit import rewrite_statements, statements, substitute, walk
from tilery.passes.versions import behind_guard, rewrite_fast_blocks, with_statements
from tilery.remarks import Remark

TOPIC = "invariant array"


def hoist_arrays(function: Function, remarks: list[Remark]) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    found = effects(function.body)
    if not (found.has_loop and found.allocates and (found.has_math or found.calls)):
        return function
    memory = Aliasing(function)

    def rule(body: Sequence[Stmt]) -> list[Stmt]:
        return [
            _Loop(memory, x).hoisted(remarks) if isinstance(x, For | While) else x for x in body
        ]

    fast = rewrite_fast_blocks(function, rule, inner_first=True)
    return behind_guard(fast, function, memory.conditions)


class _Loop:
    def __init__(self, memory: Aliasing, loop: For | While) -> None:
        self._memory, self._loop, self._body = memory, loop, loop.body.body
        self._inside = effects(loop)
        self._allocations: dict[Buffer, Allocate] = {}  # Their shapes are known ahead of the loop.
        self._producers: dict[Buffer, int] = {}  # These are positions in the body.
        self._closed: dict[int, Stmt] = {}

    @cached_property
    def _outer(self) -> set[Buffer | str]:
        return {*(self._inside.names - self._inside.binds), *self._inside.outer(self._inside.uses)}

    def hoisted(self, remarks: list[Remark]) -> Stmt:
        if not (self._inside.allocates and (self._inside.has_math or self._inside.calls)):
            return self._loop
        self._find_producers()
        expensive = [n for n, x in self._closed.items() if effects(x).has_math or effects(x).calls]
        moved = self._with_inputs(expensive)
        if not moved:
            self._memory.reject()
            return self._loop
        self._memory.accept()
        message = "an array that no iteration changes is computed once, ahead of the loop"
        remarks += [Remark(TOPIC, True, self._body[n].loc, message) for n in expensive]
        arrays = [buffer for buffer, n in self._producers.items() if n in moved]
        rest = [
            stmt
            for n, stmt in enumerate(self._body)
            if n not in moved and not (isinstance(stmt, Allocate) and stmt.buffer in arrays)
        ]
        loop = replace(self._loop, body=with_statements(self._loop.body, rest))
        scope = block(
            *map(self._allocations.__getitem__, arrays), *map(self._closed.__getitem__, moved), loop
        )
        return If(lt(loop.start, loop.stop), scope) if isinstance(loop, For) else scope

    def _with_inputs(self, positions: Sequence[int]) -> list[int]:
        needed = set(positions)
        for n in reversed(self._closed):
            if n in needed:
                needed.update(self._producers.get(x, n) for x in effects(self._closed[n]).uses)
        return sorted(needed)

    def _find_producers(self) -> None:
        is_reached = True  # Nothing so far fails or leaves, and so guards a size or a subscript.
        read: set[Buffer] = set()
        exits = 0
        for position, stmt in enumerate(self._body):
            found = effects(stmt)
            if found.jumps and (exits := exits + 1) > isinstance(self._loop, While):
                break  # Past any exit but a `while`'s own test, an array may never be needed.
            if isinstance(stmt, Allocate) and stmt.shape and stmt.buffer.type != OWNER:
                array = self._in_outer_terms(stmt)
                if isinstance(array, Allocate) and (is_reached or self._has_known_shape(array)):
                    self._allocations[array.buffer] = array
                    self._outer.add(array.buffer)
            elif isinstance(stmt, For | Call) and read.isdisjoint(found.outer(found.writes)):
                closed = self._in_outer_terms(stmt) if self._only_fills_arrays(stmt) else None
                if (
                    closed
                    and self._uses_only_invariants(closed)
                    and (is_reached or self._is_in_bounds(closed))
                    and self._is_sole_writer(stmt)
                ):
                    self._closed[position] = closed
                    self._producers |= dict.fromkeys(found.outer(found.writes), position)
            read.update(found.reads)
            may_raise = any(
                isinstance(x, Call) and not x.foreign and x.callee.may_fail
                for x in statements(stmt)
            )
            is_reached &= not (found.checks or found.jumps or found.needs_gil or may_raise)

    def _only_fills_arrays(self, stmt: Stmt) -> bool:
        found = effects(stmt)
        written = found.outer(found.writes)
        if not written or not all(x in self._allocations for x in written):
            return False
        if found.checks or found.jumps or found.needs_gil:
            return False
        return not any(
            isinstance(x, While | Bind) or (isinstance(x, Call) and not x.inner_loop)
            for x in statements(stmt)
        )

    def _is_sole_writer(self, stmt: Stmt) -> bool:
        """Return whether the rest of the loop only reads its arrays, and needs no other result."""
        found = effects(stmt)
        written = found.outer(found.writes)
        others = effects(*(x for x in self._body if x is not stmt))
        return not (
            found.binds & others.names
            or self._memory.may_change(others, written)
            or any(x in self._kept or x in others.frees for x in written)
        )

    @cached_property
    def _kept(self) -> set[Buffer]:
        return {x.buffer for x in walk(self._loop) if isinstance(x, OwnerOf)}

    def _uses_only_invariants(self, stmt: Stmt) -> bool:
        found = effects(stmt)
        used = [
            x for x in found.outer(found.uses) if x not in self._producers and x not in found.writes
        ]
        is_outer = not any(x in self._inside.declares for x in used)
        return is_outer and not self._memory.may_change(self._inside, used)

    def _in_outer_terms(self, stmt: Stmt) -> Stmt | None:
        """Return the statement, with operands that can be computed ahead of the loop."""
        own, values = effects(stmt).binds, {}
        for var in walk(stmt):
            if isinstance(var, Var) and var.name not in own:
                if (value := self._memory.definitions.in_terms_of(var, self._outer)) is None:
                    return None
                values[var.name] = value
        if isinstance(stmt, Allocate) and effects(*stmt.shape).reads:
            return None
        return substitute(rewrite_statements(stmt, lambda x: replace(x, variables=())), values)

    def _shape(self, buffer: Buffer) -> tuple[Expr, ...] | None:
        found = self._allocations.get(buffer) or self._memory.effects.declares.get(buffer)
        return tuple(map(self._memory.definitions.resolve, found.shape)) if found else None

    def _has_known_shape(self, array: Allocate) -> bool:
        """Return whether an array of this shape exists ahead of the loop."""
        shape = tuple(map(self._memory.definitions.resolve, array.shape))
        return any(self._shape(x) == shape for x in self._outer if isinstance(x, Buffer))

    def _is_in_bounds(self, stmt: Stmt) -> bool:
        """Return whether it stays within its arrays, whether or not earlier checks pass."""
        if isinstance(stmt, Call):  # It must map whole arrays of one shape, which are all new.
            buffers = list(effects(stmt).uses)
            ufunc = stmt.inner_loop.ufunc if stmt.inner_loop else None
            is_map = ufunc is not None and not ufunc.signature and ufunc.nargs == 2
            are_new = all(x in self._allocations for x in buffers)
            return is_map and are_new and len(set(map(self._shape, buffers))) == 1
        resolve = self._memory.definitions.resolve
        loops = (x for x in statements(stmt) if isinstance(x, For) and x.start == Const(0))
        stops: dict[Expr, Expr] = {x.var: resolve(x.stop) for x in loops}
        accesses = (x for x in walk(stmt) if isinstance(x, Load | Store) and x.indices)
        return not effects(stmt).calls and all(
            tuple(map(stops.get, x.indices)) == self._shape(x.buffer) for x in accesses
        )
