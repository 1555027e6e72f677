"""Emits the places where a debugger stops, and tells it how to work out the source variables.

LLVM loses track of values that live in registers. So each counter and let that a stop mentions is
also written to a stack slot, and a source variable is a DWARF expression over the slots. A stop is
one instruction, which LLVM may neither move nor copy, and at which all memory is up to date.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tilery.abi.native.language import WORD
from tilery.analysis.integers.linear import Linear
from tilery.backends.llvm.arithmetic import to_memory
from tilery.backends.llvm.debug_info import DebugInfo, Operators, expression, quoted
from tilery.backends.llvm.expressions import Expressions
from tilery.backends.llvm.ssa import SsaValue
from tilery.backends.llvm.unit import Unit
from tilery.backends.llvm.writer import FunctionWriter
from tilery.dwarf.operators import Operator, constant, op
from tilery.ir.expressions import AddressOf, Buffer, Expr, Var
from tilery.ir.statements import Allocate, Bind, Function, Local, Stmt, Stop
from tilery.ir.visit import declared_vars, statements, walk
from tilery.location import Location

_SLOTS = SsaValue("ptr", "%slots")
_INT64 = np.dtype(np.int64)


class _Variable(NamedTuple):
    name: str
    type: str
    expression: str  # It is a DWARF expression over the slots' address.


@dataclass
class _Activation:
    """A function, or one inlined copy of a helper."""

    function: str
    inlined_at: str = "null"
    seen: set[Location] = field(default_factory=set)
    callees: dict[tuple[object, ...], _Activation] = field(default_factory=dict)


class Stops:
    """Emits the stops of one function."""

    def __init__(self, unit: Unit, function: Function, b: FunctionWriter, x: Expressions) -> None:
        stops = stops_in(function)
        start = _location(stops[0]).stack()[-1]
        unit.debug_info = unit.debug_info or DebugInfo(unit.module, start)
        self._info, self._b, self._x = unit.debug_info, b, x
        mentioned = walk(*stops, *(value for stop in stops for _, value in stop.variables))
        self._wanted = {node for node in mentioned if isinstance(node, Var | AddressOf)}
        self._offsets: dict[Hashable, int] = {}
        self._size = 0
        # A breakpoint on the function skips the prologue, and so must come to the first stop.
        has_prologue = any(stmt is stops[0] for stmt in function.body.body)
        self._root = _Activation(self._info.function(start, has_prologue=has_prologue))
        self._latest: dict[tuple[int, Location | None], tuple[str, str]] = {}
        self._caller: Location | None = None  # It is the caller of the latest stop.
        self._all = stops
        self.record(*function.params)

    def after(self, stmt: Stmt) -> None:
        """Record what a statement has declared."""
        self.record(*declared_vars(stmt))
        if isinstance(stmt, Allocate | Bind) and AddressOf(stmt.buffer) in self._wanted:
            memory = self._x.buffers[stmt.buffer]
            self._store(stmt.buffer, [memory.address, *memory.strides], WORD)

    def record(self, *variables: Var) -> None:
        """Write to their slots those of the variables that a stop mentions."""
        for var in variables:
            if var in self._wanted:
                self._write(var, var)

    def stop(self, stop: Stop) -> None:
        """Emit a stop, and describe the variables of each frame that is inlined there."""
        stack = _location(stop).stack()
        if stack[0].caller != self._caller:
            self._b.location, self._caller = "", stack[0].caller
        frames: list[list[_Variable]] = [[] for _ in stack]
        values, buffers = iter(stop.values), dict(stop.variables)
        for local in stop.locals:
            parts = tuple(islice(values, local.size))
            frames[local.depth].append(self._variable(local, parts, buffers.get(local.key)))
        self._b.location, activation = "", self._root
        for depth in range(len(stack) - 1, 0, -1):
            activation = self._callee(activation, stack[depth], frames[depth], stack[depth - 1])
        # gdb breaks in only one copy of a line, unless each has a block of its own.
        block, location = self._scope(activation, stack[0], frames[0])
        self._latest[stack[0].line, stack[0].caller] = block, activation.inlined_at
        row = self._info.line_row(stack[0])
        self._b.do(_assembly(f"{row}\nnop") + f", !dbg {location}")
        if self._caller and activation.seen:  # The way to a helper's next line lies within it.
            inside = self._info.location(0, activation.function, activation.inlined_at)
            self._b.location = f", !dbg {inside}"
        activation.seen.add(stack[0])
        if stop is self._all[0]:
            self._absorb_moved_breakpoints()

    @contextmanager
    def calling(self, loc: Location | None) -> Iterator[None]:
        """Surround a call instruction, so that the caller's frame keeps its variables."""
        scope = self._latest.get((loc.line, loc.caller)) if loc else None
        place = self._info.location(0, *(scope or (self._root.function, "null")))
        outer, self._b.location = self._b.location, f", !dbg {place}"
        yield
        self._b.location = outer

    def finish(self) -> str:
        """Allocate the slots, and return the function's attributes."""
        self._b.on_entry(f"{_SLOTS.ref} = alloca [{self._size + WORD} x i8], align {WORD}")
        # The address escapes, so that stores to the slots stay.
        self._b.on_entry(f'call void asm sideeffect "", "r"({_SLOTS})')
        # Without a frame pointer, gdb finds no prologue to skip.
        return f'noinline "frame-pointer"="all" !dbg {self._root.function}'

    def _absorb_moved_breakpoints(self) -> None:
        """Give the line above each function some code that never runs.

        gdb moves a breakpoint in a kernel that is yet to be compiled to the next line with code.
        """
        firsts: dict[tuple[str, str], Location] = {}
        for loc in map(_location, self._all):
            firsts.setdefault((loc.file, loc.function), replace(loc, line=loc.line - 1))
        rows = [f"{self._info.line_row(loc)}\nnop" for loc in firsts.values() if loc.line]
        with self._b.never():
            self._b.do(_assembly("\n".join(rows)))

    def _callee(
        self, caller: _Activation, call: Location, variables: Sequence[_Variable], inside: Location
    ) -> _Activation:
        """Return a helper's frame. One call's lines share it, so that `next` steps through them."""
        key = call, inside.file, inside.function, *variables
        if key not in caller.callees or inside in caller.callees[key].seen:
            _, location = self._scope(caller, call, variables)
            caller.callees[key] = _Activation(self._info.function(inside), location)
        return caller.callees[key]

    def _scope(
        self, activation: _Activation, loc: Location, variables: Sequence[_Variable]
    ) -> tuple[str, str]:
        """Return a new block that holds the variables, and a location within it."""
        block = self._info.block(activation.function, loc)
        location = self._info.location(loc.line, block, activation.inlined_at)
        for name, type_, where in variables:
            variable = self._info.variable(name, block, type_)
            self._b.do(f"#dbg_declare({_SLOTS}, {variable}, {where}, {location})")
        return block, location

    def _variable(self, local: Local, parts: tuple[Expr, ...], array: Expr | None) -> _Variable:
        info, dtype = self._info, local.dtype
        if dtype is None or (local.axes is not None and not isinstance(array, AddressOf)):
            # LLVM omits a variable that has no place. Of this one it knows only the last byte.
            gone = expression([op("LLVM_fragment", 56, 8)])
            return _Variable(local.name, info.number_type(_INT64), gone)
        type_ = info.number_type(dtype)
        if isinstance(array, AddressOf):
            type_, where = self._array(local, parts, array.buffer)
        elif local.is_tuple or dtype.kind == "c" or local.depth:
            # The slot goes by name, so that a caller's variables look the same from every line of a
            # helper.
            where = [op("plus_uconst", self._write((local.key, dtype, len(parts)), *parts))]
            if local.is_tuple:
                type_ = info.tuple_type(dtype, len(parts) // (1 + (dtype.kind == "c")))
        elif dtype == _INT64:
            where = [*self._integer(parts[0]), op("stack_value")]
        else:
            where = [op("plus_uconst", self._slot(parts[0]))]
        return _Variable(local.name, type_, expression(where))

    def _integer(self, value: Expr) -> Iterator[Operator]:
        """Yield operators that, with the slots' address on the stack, put the value on top."""
        linear = Linear.of(value)
        for number, (atom, factor) in enumerate(linear.terms.items()):
            yield from [op("over" if number else "dup")] if len(linear.terms) > 1 else []
            yield from (op("plus_uconst", self._slot(atom)), op("deref"))
            yield from (constant(factor), op("mul"), *([op("plus")] if number else []))
        yield from (constant(linear.constant), *([op("plus")] if linear.terms else []))

    def _array(self, local: Local, parts: Sequence[Expr], buffer: Buffer) -> tuple[str, Operators]:
        assert local.dtype is not None and local.axes is not None
        slots = op("push_object_address")

        def field(number: int) -> list[Operator]:
            return [slots, op("plus_uconst", self._offsets[buffer] + number * WORD), op("deref")]

        def integer(value: Expr) -> list[Operator]:
            """Return operators that push the value and leave nothing else on the stack."""
            linear, found = Linear.of(value), [constant(0)]
            for atom, factor in linear.terms.items():
                found += [slots, op("plus_uconst", self._slot(atom)), op("deref")]
                found += [constant(factor), op("mul"), op("plus")]
            return [*found, constant(linear.constant), op("plus")]

        def distance(axes: Iterable[int], counts: Iterable[Expr]) -> list[Operator]:
            """Return operators that push the bytes in so many steps along each axis."""
            found = [constant(0)]
            for axis, count in zip(axes, counts, strict=False):
                found += [*field(axis + 1), *integer(count), op("mul"), op("plus")]
            return found

        values = iter(parts)
        data = [*field(0), *distance(range(buffer.rank), values), op("plus")]
        axes = []
        for extent, moves in zip(list(islice(values, len(local.axes))), local.axes, strict=True):
            stride = distance(moves, values)
            axes.append((integer(extent), stride))
            # gdb takes a stride of 0 for "dense". No address is better than wrong elements.
            data += [*stride, constant(0), op("ne"), *integer(extent), constant(1), op("le")]
            data += [op("or"), op("mul")]
        return self._info.array_type(local.dtype, data, axes), []

    def _slot(self, value: Expr) -> int:
        """Return a value's offset. A variable has been written already, and all else is now."""
        return self._offsets[value] if isinstance(value, Var) else self._write(value, value)

    def _write(self, key: Hashable, *parts: Expr) -> int:
        """Store the values side by side, and return their offset."""
        values = [to_memory(self._b, self._x.value(part), part.type) for part in parts]
        self._store(key, values, parts[0].type.size)
        return self._offsets[key]

    def _store(self, key: Hashable, values: Sequence[SsaValue], size: int) -> None:
        if key not in self._offsets:
            self._offsets[key] = self._size
            self._size += -(-size * len(values) // WORD) * WORD
        for number, value in enumerate(values):
            self._b.store(value, self._b.offset(_SLOTS, self._offsets[key] + number * size))


def stops_in(function: Function) -> list[Stop]:
    return [stmt for stmt in statements(function.body) if isinstance(stmt, Stop)]


def _assembly(code: str) -> str:
    pinned = "convergent noduplicate nomerge nounwind"
    return f'call void asm sideeffect {quoted(code)}, "~{{memory}}"() {pinned}'


def _location(stop: Stop) -> Location:
    assert stop.loc
    return stop.loc
