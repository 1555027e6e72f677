"""Spells values, constants and types as LLVM's textual IR does."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache, lru_cache

from tilery.ir.types import FLOAT16, Type

FLOATS = {32: "float", 64: "double"}


class SsaValue:
    """An operand: a constant, or the name of what an instruction gives."""

    __slots__ = ("block", "lanes", "literal", "ref", "text", "type")

    def __init__(self, type_: str, ref: str, block: int = 0) -> None:
        self.type = type_
        self.ref = ref
        self.text = f"{type_} {ref}"
        self.block = block  # It is the number of the basic block that defines the value.
        self.lanes = int(type_[1 : type_.index(" ")]) if type_[0] == "<" else 1
        self.literal = None if ref[:1] == "%" else _literal(ref)

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SsaValue) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def element(self) -> str:
        return self.type[:-1].rpartition(" ")[2] if self.type[0] == "<" else self.type


def _literal(ref: str) -> int | None:
    """Return the integer that a constant has in every lane, or None."""
    text = ref.rpartition(" ")[2][:-1] if ref.startswith("splat") else ref
    return int(text) if text.lstrip("-").isdigit() else None


NULL = SsaValue("ptr", "null")


@lru_cache(1024)
def word(value: int) -> SsaValue:
    """Return a constant of 64 bits. A larger number wraps."""
    return SsaValue("i64", str((value + (1 << 63)) % (1 << 64) - (1 << 63)))


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@cache
def register_type(type_: Type) -> str:
    """Return LLVM's type for a value. A bool is one bit here, and a byte in memory."""
    return vector_of("i1", type_.lanes) if type_.kind == "bool" else memory_type(type_)


@cache
def memory_type(type_: Type) -> str:
    if type_.kind in ("address", "owner"):
        return vector_of("ptr", type_.lanes)
    is_float = type_.is_float and type_.bits in FLOATS  # A float16 is kept as its bits.
    return vector_of(FLOATS[type_.bits] if is_float else f"i{type_.bits}", type_.lanes)


def constant(value: int | float, type_: Type) -> SsaValue:
    if type_.scalar is FLOAT16:
        text = str(struct.unpack("h", struct.pack("e", value))[0])
    elif type_.is_float:
        text = "0x" + struct.pack(">d", value).hex()
    elif type_.kind in ("address", "owner"):
        text = f"inttoptr (i64 {int(value)} to ptr)" if value else "null"
    else:
        text = str(int(value))
    scalar = SsaValue(register_type(type_.scalar), text)
    return scalar if type_.lanes == 1 else SsaValue(register_type(type_), f"splat ({scalar})")


def like(model: SsaValue, number: int) -> SsaValue:
    """Return an integer constant of another value's type."""
    return SsaValue(
        model.type, str(number) if model.lanes == 1 else f"splat ({model.element} {number})"
    )


@cache
def overload(type_: str) -> str:
    """Return how a type is spelt in the name of an intrinsic."""
    value = SsaValue(type_, "")
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(value.element, value.element)
    return element if value.lanes == 1 else f"v{value.lanes}{element}"


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(str, values))
