"""A SPIR-V module under construction, in terms of the IR's types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilery import spirv
from tilery.ir.types import BOOL, UINT8, UINT32, UINT64, Type
from tilery.spirv import Id
from tilery.spirv.builder import Operand

VERSION = (1, 5)  # Vulkan 1.2 takes this version.
_CAPABILITIES = {
    "float64": ("Float64",),
    "int16": ("Int16", "StorageBuffer16BitAccess"),
    "int8": ("Int8", "StorageBuffer8BitAccess"),
}


class ShaderModule:
    """Integers are declared without a sign, since each instruction has its own."""

    def __init__(self) -> None:
        self.b = spirv.Builder(VERSION)
        self.abilities: set[str] = set()
        self.capabilities: set[str] = set()  # These are besides those of the abilities.
        self._globals: list[Id] = []
        self._types: dict[Type, Id] = {}
        self._constants: dict[tuple[Type, str], Id] = {}

    def type(self, type_: Type) -> Id:
        if type_ not in self._types:
            if type_ == BOOL:
                self._types[type_] = self.b.emit("OpTypeBool")
            elif type_.is_float:
                self._types[type_] = self.b.emit("OpTypeFloat", type_.bits)
                self.abilities.add(f"float{type_.bits}")
            else:
                self._types[type_] = self.b.emit("OpTypeInt", type_.bits, 0)
                self.abilities.update({f"int{type_.bits}"} & _CAPABILITIES.keys())
        return self._types[type_]

    def constant(self, value: float, type_: Type = UINT32) -> Id:
        if (key := (type_, repr(value))) not in self._constants:
            self._constants[key] = self.b.constant(self.type(type_), value)
        return self._constants[key]

    def op(self, name: str, type_: Type, *operands: Operand) -> Id:
        return self.b.emit(f"Op{name}", self.type(type_), *operands)

    def glsl(self, name: str, type_: Type, *operands: Id) -> Id:
        return self.b.glsl(name, self.type(type_), *operands)

    def select(self, type_: Type, condition: Id, then: Id, otherwise: Id) -> Id:
        return self.op("Select", type_, condition, then, otherwise)

    def resize(self, value: Id, source: Type, target: Type) -> Id:
        """Convert from one integer type to another."""
        if source.bits == target.bits:
            return value
        return self.op("SConvert" if source.kind == "int" else "UConvert", target, value)

    def global_variable(self, storage: str, type_id: Id) -> Id:
        self._globals.append(self.b.variable(storage, type_id))
        return self._globals[-1]

    def built_in(self, name: str, type_id: Id) -> Id:
        variable = self.global_variable("Input", type_id)
        self.b.emit("OpDecorate", variable, "BuiltIn", name)
        return self.b.emit("OpLoad", type_id, variable)

    def pointer(self, address: Id, type_: Type) -> Id:
        """Return a pointer into the device's memory."""
        pointer = self.b.emit("OpTypePointer", "PhysicalStorageBuffer", self.type(type_))
        return self.b.emit("OpConvertUToPtr", pointer, address)

    def offset(self, address: Id, size: int) -> Id:
        return self.op("IAdd", UINT64, address, self.constant(size, UINT64))

    def load(self, address: Id, type_: Type) -> Id:
        if type_ == BOOL:
            return self.op("INotEqual", BOOL, self.load(address, UINT8), self.constant(0, UINT8))
        return self.op("Load", type_, self.pointer(address, type_), "Aligned", type_.size)

    def store(self, address: Id, type_: Type, value: Id) -> None:
        if type_ == BOOL:
            type_ = UINT8
            value = self.select(type_, value, self.constant(1, type_), self.constant(0, type_))
        self.b.emit("OpStore", self.pointer(address, type_), value, "Aligned", type_.size)

    def atomic(self, name: str, address: Id, *operands: Id) -> Id:
        """Emit an atomic on 32 bits, across the device, with no order among other accesses."""
        device, relaxed = self.constant(1), [self.constant(0)] * (1 + (name == "CompareExchange"))
        place = self.pointer(address, UINT32)
        return self.op(f"Atomic{name}", UINT32, place, device, *relaxed, *operands)

    def jump(self, label: Id) -> None:
        """End the block with a branch, unless it has ended already."""
        if self.b.current_block:
            self.end("OpBranch", label)

    def end(self, op: str, *operands: Operand) -> None:
        self.b.emit(op, *operands)
        self.b.current_block = Id(0)

    @contextmanager
    def when(self, condition: Id) -> Iterator[None]:
        then, merge = self.b.new_id(), self.b.new_id()
        self.b.emit("OpSelectionMerge", merge, "None")
        self.end("OpBranchConditional", condition, then, merge)
        self.b.label(then)
        yield
        self.jump(merge)
        self.b.label(merge)

    def finish(self, main: Id, size: int) -> bytes:
        b = self.b
        extra = [name for x in sorted(self.abilities) for name in _CAPABILITIES.get(x, ())]
        extra += sorted(self.capabilities)
        for name in ("Shader", "Int64", "PhysicalStorageBufferAddresses", *extra):
            b.emit("OpCapability", name)
        b.emit("OpMemoryModel", "PhysicalStorageBuffer64", "GLSL450")
        b.emit("OpEntryPoint", "GLCompute", main, "main", *self._globals)
        b.emit("OpExecutionMode", main, "LocalSize", size, 1, 1)
        for bits in sorted(type_.bits for type_ in self._types if type_.is_float):
            b.emit("OpCapability", "SignedZeroInfNanPreserve")
            b.emit("OpExecutionMode", main, "SignedZeroInfNanPreserve", bits)
        return spirv.write(b.module())
