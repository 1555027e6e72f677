"""Says whether a failure could show the order in which some code has run.

It shows in the arrays that outlive the exception, and in which exception comes first.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

from tilery.analysis.aliasing import Declarations, Memory
from tilery.analysis.effects import effects
from tilery.ir.expressions import AliasSet, Buffer, OwnerOf
from tilery.ir.statements import Allocate, Bind, Call, Check, For, Function, Stmt
from tilery.ir.visit import statements


class Exposure(IntEnum):
    """What another order of some code could change, if the code fails."""

    NOTHING = 0
    DETAILS = 1  # The exception's line could change, or the numbers in its message.
    OUTCOME = 2  # Its type or its text could change, or an array that outlives it.


class Failures:
    """Answers for the code of one function, and for what the scheduler makes of that."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def exposure(self, code: Stmt, declarations: Declarations) -> Exposure:
        if not effects(code).may_fail or not (failing := list(_failing(code))):
            return Exposure.NOTHING
        checks = [stmt for stmt in failing if isinstance(stmt, Check)]
        kinds = {(check.exception, "" if check.values else check.message) for check in checks}
        if len(kinds) > 1 or len(checks) < len(failing) or self.visible_writes(code, declarations):
            return Exposure.OUTCOME
        lines = {check.loc and check.loc.line for check in checks}
        differs = len(lines) > 1 or any(check.values for check in checks)
        return Exposure.DETAILS if differs else Exposure.NOTHING

    def visible_writes(self, code: Stmt, declarations: Declarations) -> list[Buffer]:
        """Return the buffers that the code writes, and that may outlive an exception."""
        found = effects(code)
        return [x for x in found.outer(found.writes) if self.is_visible(x, declarations)]

    def is_visible(self, buffer: Buffer, declarations: Declarations) -> bool:
        """Return whether the caller may see the buffer after the function has failed."""
        memory = self._memory
        while buffer not in memory.effects.declares:  # The scheduler has made it.
            view = declarations.get(buffer)
            if not isinstance(view, Bind) or not isinstance(view.owner, OwnerOf):
                return isinstance(view, Bind)
            buffer = view.owner.buffer
        if memory.is_private(buffer):
            return False
        return self._hands_out_arrays or not isinstance(memory.root(buffer), Buffer)

    def is_cell(self, buffer: Buffer, declarations: Declarations) -> bool:
        """Return whether the buffer is a scalar whose address is never taken."""
        is_scalar = not buffer.rank and isinstance(declarations[buffer], Allocate)
        return is_scalar and self._memory.is_private(buffer)

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self._function)

    @cached_property
    def _hands_out_arrays(self) -> bool:
        """Whether an array of the function's own may get into a list of the caller's."""
        found = self._memory.effects
        calls = (x for x in statements(self._function.body) if isinstance(x, Call))
        return any(buffer.alias_set is not AliasSet.ARRAYS for buffer in found.writes) or (
            found.opaque and any(effects(x).opaque and effects(x).escapes for x in calls)
        )


def _failing(code: Stmt) -> Iterator[Stmt]:
    """Yield the statements that may fail. An allocation counts only if data decides its size."""
    counters = {stmt.var.name for stmt in statements(code) if isinstance(stmt, For)}
    computed = effects(code).binds - counters
    for stmt in statements(code):
        if isinstance(stmt, Check) or (isinstance(stmt, Call) and stmt.callee.may_fail):
            yield stmt
        elif isinstance(stmt, Allocate) and stmt.dtype is not None:
            found = effects(*stmt.shape)
            if found.reads or not computed.isdisjoint(found.names):
                yield stmt
