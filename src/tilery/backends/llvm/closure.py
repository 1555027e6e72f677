"""Carries what the body of a parallel loop needs into the task that runs it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.backends.llvm.access import BufferLayout, LaneIndex
from tilery.backends.llvm.expressions import Expressions, Term
from tilery.backends.llvm.ssa import SsaValue, listed
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.statements import For
from tilery.ir.types import OWNER
from tilery.ir.visit import free_vars

CLOSURE = SsaValue("ptr", "%closure")


class Closure:
    """The values that a task takes from outside.

    Constants are not among them, and stay constant.
    """

    def __init__(self, outer: FunctionWriter, inner: FunctionWriter) -> None:
        self._outer = outer
        self._inner = inner
        self._carried: dict[SsaValue, SsaValue] = {}
        self._type = f"%closure{len(outer.module.types)}"
        outer.module.types[self._type] = "{}"

    @property
    def carried(self) -> list[SsaValue]:
        """Return the values as the task knows them."""
        return list(self._carried.values())

    def carry(self, value: SsaValue) -> SsaValue:
        """Return the task's copy of a value of the outer function."""
        if value.ref[0] != "%":
            return value
        if value not in self._carried:
            field = self._field(self._inner, CLOSURE, len(self._carried))
            self._carried[value] = self._inner.load(value.type, field, ", align 1")
        return self._carried[value]

    def carry_scope(self, loop: For, outer: Expressions, inner: Expressions) -> None:
        """Give the task every variable and buffer that the loop's body uses."""
        for name in free_vars(loop.body):
            if name != loop.var.name:
                inner.variables[name] = self._carry_term(outer.variables[name])
        found = effects(loop.body)
        for buffer in found.uses:
            if buffer in found.declares:
                continue
            memory = outer.buffers[buffer]
            if memory.is_register and buffer not in found.writes and buffer.type != OWNER:
                value = self._outer.load(outer.cell_type(buffer.type), memory.address)
                copy = self._inner.alloca(value.type, 64)
                self._inner.store(self.carry(value), copy)
                inner.buffers[buffer] = BufferLayout(copy, is_register=True)
            else:
                address, owner, *strides = self._all(
                    [memory.address, memory.owner, *memory.strides]
                )
                moved = replace(memory, address=address, strides=tuple(strides), owner=owner)
                inner.buffers[buffer] = moved

    def fill(self) -> SsaValue:
        """Build the closure in the outer function, and return its address."""
        b = self._outer
        b.module.types[self._type] = f"{{{listed([value.type for value in self._carried])}}}"
        closure = b.alloca(self._type, 64)
        for index, value in enumerate(self._carried):
            b.store(value, self._field(b, closure, index), ", align 1")
        return closure

    def _all(self, values: Sequence[SsaValue]) -> list[SsaValue]:
        return [self.carry(value) for value in values]

    def _carry_term(self, term: Term) -> Term:
        ramp = term.ramp and LaneIndex(*self._all(term.ramp))
        factors = term.factors and (self.carry(term.factors[0]), self.carry(term.factors[1]))
        return Term(self.carry(term.value), ramp, factors, term.wide and self.carry(term.wide))

    def _field(self, b: FunctionWriter, closure: SsaValue, index: int) -> SsaValue:
        return b.let("ptr", f"getelementptr {self._type}, {closure}, i32 0, i32 {index}")
