"""A module is a header and a flat list of instructions, as in its file."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tilery.spirv.grammar import CORE

MAGIC = 0x07230203
HEADER_WORDS = 5
MAX_WORDS = 0xFFFF  # No instruction may be longer.

ByteOrder = Literal["little", "big"]


class FormatError(ValueError):
    """The file is damaged at `offset`, which counts 32-bit words from its start."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(offset, message)
        self.offset = offset
        self.message = message

    def __str__(self) -> str:
        return f"word {self.offset}: {self.message}"


class Id(int):
    """Marks an operand that refers to another instruction. All other operands are plain words."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"%{int(self)}"


NO_ID = Id(0)


class Instruction(NamedTuple):
    op: str
    operands: tuple[int, ...] = ()  # There is one for each word after the result.
    type: Id = NO_ID
    result: Id = NO_ID

    @property
    def category(self) -> str:
        """Return the instruction's class in the grammar, such as "Arithmetic"."""
        return CORE.by_name[self.op].category

    @property
    def is_type(self) -> bool:
        return self.op.startswith("OpType")

    @property
    def is_constant(self) -> bool:
        return self.op.startswith(("OpConstant", "OpSpecConstant"))

    def ids(self) -> list[Id]:
        """Return the operands that are ids."""
        return [operand for operand in self.operands if type(operand) is Id]

    def with_operands(self, *operands: int) -> Instruction:
        return self._replace(operands=operands)

    def spliced(self, start: int, stop: int, *operands: int) -> Instruction:
        """Return a copy with these operands in place of `operands[start:stop]`."""
        return self.with_operands(*self.operands[:start], *operands, *self.operands[stop:])


@dataclass(frozen=True)
class Module:
    instructions: tuple[Instruction, ...]
    bound: int  # This is above every id.
    version: tuple[int, int] = (1, 0)
    generator: int = 0
    schema: int = 0
    byte_order: ByteOrder = "little"


def write(module: Module) -> bytes:
    major, minor = module.version
    words = [MAGIC, major << 16 | minor << 8, module.generator, module.bound, module.schema]
    for op, operands, type_id, result in module.instructions:
        lead = (type_id, result) if type_id else (result,) if result else ()
        count = 1 + len(lead) + len(operands)
        if count > MAX_WORDS:
            raise FormatError(len(words), f"{op} has {count} words, but at most {MAX_WORDS} fit")
        words += (count << 16 | CORE.by_name[op].number, *lead, *operands)
    return pack(words, module.byte_order)


def pack(words: Sequence[int], byte_order: ByteOrder = "little") -> bytes:
    return struct.pack(_format(len(words), byte_order), *words)


def unpack(data: bytes, byte_order: ByteOrder = "little") -> tuple[int, ...]:
    return struct.unpack(_format(len(data) // 4, byte_order), data)


def _format(count: int, byte_order: ByteOrder) -> str:
    return f"{'<' if byte_order == 'little' else '>'}{count}I"


def encode_string(text: str) -> tuple[int, ...]:
    if "\0" in text:
        raise ValueError(f"a SPIR-V string cannot hold a null character: {text!r}")
    data = text.encode()
    return unpack(data + bytes(4 - len(data) % 4))


def decode_string(words: Sequence[int]) -> str:
    return pack(words).partition(b"\0")[0].decode(errors="replace")


def pairs(operands: Sequence[int]) -> Iterator[tuple[Id, Id]]:
    """Return a phi's (value, parent) pairs."""
    return zip(map(Id, operands[::2]), map(Id, operands[1::2]), strict=True)
