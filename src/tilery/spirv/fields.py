"""Cuts an instruction's words into operands, for the reader and the printer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.spirv.grammar import Operands
from tilery.spirv.module import FormatError, Instruction, decode_string, pack


class Field(NamedTuple):
    kind: str
    words: Sequence[int]
    names: tuple[str, ...] = ()  # If the word is an enumeration or a mask, these are its names.


class Decoder:
    """Remembers the earlier instructions, since the shape of a later one may depend on them."""

    def __init__(self) -> None:
        self.definitions: dict[int, Instruction] = {}

    def define(self, instruction: Instruction) -> None:
        if instruction.result:
            self.definitions[instruction.result] = instruction

    def fields(self, instruction: Instruction, offset: int = 0) -> Iterator[Field]:
        """Yield an instruction's operands. `offset` is that of the first one in the file."""
        op, words = instruction.op, instruction.operands
        expected = Operands(op, self._extended_set(instruction))
        start = 0
        while start < len(words):
            kind = expected.next()
            if kind is None:
                raise FormatError(offset + start, f"{op} has more words than operands")
            stop = start + self._length(kind, instruction, start)
            if stop > len(words):
                raise FormatError(offset + start, f"{op} ends inside a {kind} operand")
            entries = []
            if table := expected.table(kind):
                try:
                    entries = table.entries(words[start])
                except KeyError:
                    what = "instruction" if kind in ("extended", "opcode") else kind
                    message = f"{op} has an unknown {what}, {int(words[start])}"
                    raise FormatError(offset + start, message) from None
                expected.choose(kind, entries)
            yield Field(kind, words[start:stop], tuple(entry.name for entry in entries))
            start = stop
        if expected.missing:
            raise FormatError(offset + start, f"{op} lacks an operand: {expected.missing[0]}")

    def literal_type(self, instruction: Instruction) -> Instruction | None:
        """Return the type of a constant's value, or of a switch's cases."""
        if instruction.op == "OpSwitch":
            instruction = self.definitions.get(instruction.operands[0], instruction)
        return self.definitions.get(instruction.type)

    def _extended_set(self, instruction: Instruction) -> str:
        if instruction.op == "OpExtInst" and instruction.operands:
            imported = self.definitions.get(instruction.operands[0])
            if imported and imported.op == "OpExtInstImport":
                return decode_string(imported.operands[:64])  # No known name is longer.
        return ""

    def _length(self, kind: str, instruction: Instruction, start: int) -> int:
        words = instruction.operands
        if kind == "string":
            ends = (at for at in range(start, len(words)) if 0 in pack(words[at : at + 1]))
            return next(ends, len(words)) + 1 - start
        if kind in ("number", "case"):
            declared = self.literal_type(instruction)
            if declared and declared.op in ("OpTypeInt", "OpTypeFloat"):
                return max(1, (declared.operands[0] + 31) // 32)
        return 1
