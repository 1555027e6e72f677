"""Merge the loops that pass a temporary array along, and shrink it to one iteration's slice.

t = allocate(n, m)                          for i in range(n):
for i in range(n):                              t = allocate(m)
    t[i, :] = exp(x[i, :])             ->       t[:] = exp(x[i, :])
for i in range(n):                              y[i, :] = t[:] / sum(t[:])
    y[i, :] = t[i, :] / sum(t[i, :])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tilery.analysis.aliasing import Aliasing, Declarations
from tilery.analysis.effects import effects, reads_memory
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Load
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, For, Free, Function, LoopKind, Stmt, Store
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import map_children, statements
from tilery.passes.arrays.fusion.live_ranges import LiveRanges
from tilery.passes.arrays.fusion.loop_shapes import has_contraction, slicing_axis
from tilery.passes.versions import behind_guard, rewrite_fast_blocks
from tilery.remarks import Remark, Topic

LoopTest = Callable[[For, Declarations], bool]


def fuse_loops(
    function: Function, remarks: list[Remark], keeps: LoopTest | None = None
) -> Function:
    """Merge only loops whose iterations are independent, so that no parallelism is lost.

    If a loop that holds a slice fails `keeps`, the work starts again and leaves that array whole.
    """
    if not effects(function.body).allocates:
        return function
    whole: set[Buffer] = set()
    while True:
        fuser = _Fuser(function, whole)
        fast = rewrite_fast_blocks(function, fuser.fuse_all, inner_first=False)
        if fast is function:
            return function
        if not (keeps and (refused := fuser.refused(fast, keeps))):
            break
        whole |= refused
    remarks += fuser.remarks
    return behind_guard(drop_stale_variables(fast), function, fuser.aliasing.conditions)


class _Fuser:
    def __init__(self, function: Function, whole: set[Buffer]) -> None:
        self.aliasing = Aliasing(function)
        self.remarks: list[Remark] = []
        self._names = Names(function)
        self._whole = whole
        self._origins: dict[Buffer, Buffer] = {}  # Each slice maps to the array that it once was.

    def refused(self, fused: Function, keeps: LoopTest) -> set[Buffer]:
        """Return the arrays whose slices lie in loops that fail the test."""
        found, declarations = set(), effects(fused.body).declares
        for loop in (stmt for stmt in statements(fused.body) if isinstance(stmt, For)):
            own = (x.buffer for x in loop.body.body if isinstance(x, Allocate))
            arrays = {self._origins[buffer] for buffer in own if buffer in self._origins}
            if arrays and not keeps(loop, declarations):
                found |= arrays
        return found

    def fuse_all(self, body: Sequence[Stmt]) -> Sequence[Stmt]:
        arrays = [x for x in body if isinstance(x, Allocate) and x.shape]
        arrays = [array for array in arrays if array.buffer not in self._whole]
        # An array that one loop keeps to itself is the author's choice of layout.
        pending = [array for array in arrays if self.aliasing.is_private(array.buffer)]
        if not pending:
            return body
        ranges = LiveRanges(body)
        pending = [array for array in pending if ranges.users(array.buffer) > 1]
        while True:  # One merger may clear the way for another.
            left = []
            for array in pending:
                if fused := self._fuse(ranges.of(array), array):
                    self.aliasing.accept()
                    ranges.remove(array, fused)
                else:
                    self.aliasing.reject()
                    left.append(array)
            if len(left) == len(pending):
                return ranges.body
            pending = left

    def _users(self, body: Sequence[Stmt], buffer: Buffer) -> list[int]:
        return [i for i, stmt in enumerate(body) if buffer in effects(stmt).uses]

    def _fuse(self, old: Sequence[Stmt], array: Allocate) -> list[Stmt] | None:
        buffer = array.buffer
        body = [x for x in old if x is not array]
        if not all(self._is_independent(body[i]) for i in self._users(body, buffer)):
            return None
        while (users := self._users(body, buffer))[1:]:
            first, second = users[:2]
            merged = self._merge(body[first], body[first + 1 : second], body[second])
            if merged is None:
                return None
            body[first : second + 1] = merged
        loop = body[users[0]]
        assert isinstance(loop, For)
        found = effects(loop)
        axis = slicing_axis(found.accesses(buffer), loop.var, found.binds)
        if axis is None:
            return None
        body[users[0]] = self._with_slice(loop, array, axis)
        left = "one element" if buffer.rank == 1 else "one iteration's slice"
        message = f"the loops over the temporary array are merged, and it shrinks to {left}"
        self.remarks.append(Remark(Topic.FUSION, True, array.loc, message))
        return body

    def _is_independent(self, stmt: Stmt) -> bool:
        """Return whether it is a loop in which each iteration writes slices of its own."""
        found = effects(stmt)
        if not isinstance(stmt, For) or stmt.kind is not LoopKind.SERIAL or found.is_barrier:
            return False
        if reads_memory(stmt.start, stmt.stop) or has_contraction(stmt, self.aliasing.definitions):
            return False
        return all(
            slicing_axis(found.accesses(buffer), stmt.var, found.binds) is not None
            for buffer in found.outer(found.writes)
        )

    def _merge(self, first: Any, between: Sequence[Stmt], second: Any) -> list[Stmt] | None:
        """Return one loop for two, or None. What lies between moves ahead, or else behind."""
        if (first.start, first.stop, first.step) != (second.start, second.stop, second.step):
            return None
        if first.is_trusted or second.is_trusted:  # The user has answered only for each alone.
            return None
        ahead: list[Stmt] = []
        behind: list[Stmt] = []
        for stmt in between:
            can_lead = all(self._commute(earlier, stmt) for earlier in (first, *behind))
            (ahead if can_lead else behind).append(stmt)
        if not all(self._commute(earlier, second) for earlier in behind):
            return None
        # The first loop's lets are in scope for the second, but have other names.
        tail = Copier(self._names, {second.var.name: first.var}).copy(second.body)
        merged = replace(
            first, body=Block((*first.body.body, *tail.body)), assume_independent=False
        )
        if self._fails_in_order(first, second) and self._keeps_dependences(merged, first, tail):
            return [*ahead, merged, *behind]
        return None

    def _keeps_dependences(self, merged: For, first: Stmt, second: Stmt) -> bool:
        both, a, b = (effects(stmt) for stmt in (merged, first, second))
        for writer, other in ((a, b), (b, a)):
            touched = other.outer(other.reads | other.writes)
            for buffer in writer.outer(writer.writes):
                if self.aliasing.overlap([buffer], (x for x in touched if x is not buffer)):
                    return False
                if buffer in touched and (
                    slicing_axis(both.accesses(buffer), merged.var, both.binds) is None
                    or not self.aliasing.has_distinct_elements(buffer)
                ):
                    return False
        return True

    def _commute(self, earlier: Stmt, later: Stmt) -> bool:
        a, b = effects(earlier), effects(later)
        if a.is_barrier or b.is_barrier or not self._fails_in_order(earlier, later):
            return False
        needs_declaration = not isinstance(earlier, For) and (
            not a.binds.isdisjoint(b.names) or any(x in b.uses or x in b.frees for x in a.declares)
        )
        if needs_declaration or isinstance(later, Free):
            return False
        overlap = self.aliasing.overlap
        return not (overlap(a.writes, b.reads | b.writes) or overlap(b.writes, a.reads))

    def _fails_in_order(self, earlier: Stmt, later: Stmt) -> bool:
        """Return whether a failure looks the same if the later statement does not wait for the
        earlier.

        The earlier must not fail at all: its checks may be what makes the later one safe.
        """
        a, b = effects(earlier), effects(later)
        return not a.checks and (not b.checks or all(map(self.aliasing.is_fresh, a.writes)))

    def _with_slice(self, loop: For, array: Allocate, axis: int) -> For:
        whole = array.buffer
        part = replace(whole, rank=whole.rank - 1)
        self._origins[part] = self._origins.get(whole, whole)

        def without_axis(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return items[:axis] + items[axis + 1 :]

        def visit(node: Any) -> Any:
            if isinstance(node, Stmt) and whole not in effects(node).uses:
                return node
            node = map_children(node, visit)
            if isinstance(node, Load | Store) and node.buffer is whole:
                return replace(node, buffer=part, indices=without_axis(node.indices))
            return node

        order = array.order and tuple(x - (x > axis) for x in array.order if x != axis)
        shape = without_axis(array.shape)
        scratch = replace(array, buffer=part, shape=shape, order=order or None, dtype=None)
        return replace(loop, body=Block((scratch, *visit(loop.body).body)))
