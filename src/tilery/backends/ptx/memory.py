"""Says where a kernel's buffers lie, and emits their loads and stores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilery.backends.llvm.access import alias_tag
from tilery.backends.llvm.arithmetic import from_memory, to_memory
from tilery.backends.llvm.ssa import SsaValue, like, memory_type, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.expressions import Const
from tilery.ir.grids import Shared
from tilery.ir.statements import Allocate
from tilery.ir.types import Type

GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
_WIDEST_ACCESS = 16  # Neighbouring elements that are so aligned can be moved by one instruction.


@dataclass(frozen=True)
class Place:
    """The memory of one buffer."""

    pointer: SsaValue
    strides: tuple[SsaValue, ...]  # They are in bytes, and have the type of an offset.
    element: Type
    facts: str = ""  # This metadata follows each load and store.
    is_constant: bool = False  # Nothing writes it while the kernel runs.

    def address(self, b: FunctionWriter, indices: Sequence[SsaValue]) -> SsaValue:
        pointer, axes = self.pointer, zip(indices, self.strides, strict=True)
        # The adjacent axis comes last, so that neighbours differ by a constant.
        for index, stride in sorted(axes, key=lambda axis: axis[1].literal == self.element.size):
            if stride.type == "i32":
                index = b.convert("trunc", index, "i32")
            pointer = offset(b, pointer, b.mul(index, stride))
        return pointer

    def load(self, b: FunctionWriter, indices: Sequence[SsaValue]) -> SsaValue:
        suffix = f", align {self.element.size}{self.facts}"
        if self.is_constant:  # LLVM then uses `ld.global.nc`, which no store has to precede.
            suffix += f", !invariant.load {b.module.metadata('')}"
        loaded = b.load(memory_type(self.element), self.address(b, indices), suffix)
        return from_memory(b, loaded, self.element)

    def store(self, b: FunctionWriter, indices: Sequence[SsaValue], value: SsaValue) -> None:
        suffix = f", align {self.element.size}{self.facts}"
        b.store(to_memory(b, value, self.element), self.address(b, indices), suffix)


def offset(b: FunctionWriter, pointer: SsaValue, size: SsaValue | int) -> SsaValue:
    """Return a pointer so many bytes further on, in the same address space."""
    size = word(size) if isinstance(size, int) else size
    if size.literal == 0:
        return pointer
    return b.pure(pointer.type, f"getelementptr i8, {pointer}, {size}", pointer, size)


def bind(
    b: FunctionWriter,
    address: SsaValue,
    strides: Sequence[SsaValue],
    element: Type,
    *,
    alias_class: str,
    is_constant: bool,
) -> Place:
    """Return the place of an array in the device's memory."""
    pointer = b.convert("inttoptr", address, GLOBAL)
    return Place(pointer, tuple(strides), element, alias_tag(b, alias_class), is_constant)


def allocate(b: FunctionWriter, node: Allocate) -> Place:
    """Return the place of a cell, or of a private or shared array. All have constant shapes."""
    element = node.buffer.type
    shape = [int(extent.value) for extent in node.shape if isinstance(extent, Const)]
    assert len(shape) == node.buffer.rank
    order = list(node.order or range(len(shape)))
    strides = (
        element.size * math.prod(shape[inner] for inner in order[order.index(axis) + 1 :])
        for axis in range(len(shape))
    )
    count = max(math.prod(shape), 1)
    held = f"[{count} x {memory_type(element)}]"
    if isinstance(node, Shared):
        name = f"shared{len(b.module.declarations)}"
        alignment = _WIDEST_ACCESS if count * element.size % _WIDEST_ACCESS == 0 else element.size
        definition = f"@{name} = internal addrspace(3) global {held} undef, align {alignment}"
        b.module.declarations[name] = definition
        pointer = SsaValue(SHARED, f"@{name}")
    else:
        pointer = b.alloca(held)
        # LLVM may take what is read from unset memory for a new value at each use.
        if node.zeroed or node.dtype is not None or not shape:
            zero, size = SsaValue("i8", "0"), word(count * element.size)
            b.call("void", "llvm.memset.p0.i64", pointer, zero, size, SsaValue("i1", "0"))
    narrow = SsaValue("i32", "0")
    return Place(pointer, tuple(like(narrow, stride) for stride in strides), element)
