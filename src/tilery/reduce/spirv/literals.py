"""Reads the literals that the reducer makes plainer: masks of flags, and scalar constants."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Instruction
from tilery.spirv.fields import Decoder
from tilery.spirv.grammar import CORE, ENUMERATIONS
from tilery.spirv.numbers import encode_number, is_plain_number

_MASKS = {name: table for name, table in ENUMERATIONS.items() if table.is_mask}
_WITH_MASKS = {
    name
    for name, entry in CORE.by_name.items()
    if any(kind.rstrip("?") in _MASKS for kind in entry.operands)
} | {"OpDecorate", "OpMemberDecorate"}
_TO_FALSE = {"OpConstantTrue": "OpConstantFalse", "OpSpecConstantTrue": "OpSpecConstantFalse"}


class Flag(NamedTuple):
    """Describes a bit that is set in a mask, such as `Aligned`."""

    kind: str  # This names the mask's enumeration.
    bit: int
    slot: int  # This is the operand that holds the mask.
    parameters: range  # These are the operands that the flag brings.


def flags(instruction: Instruction) -> Iterator[Flag]:
    """Yield the flags of an instruction's masks, in the order of their parameters."""
    if instruction.op not in _WITH_MASKS or len(instruction.ids()) == len(instruction.operands):
        return
    slot = 0
    for kind, words, _ in Decoder().fields(instruction):
        if kind in _MASKS and words[0]:
            stop = slot + 1
            for entry in _MASKS[kind].entries(words[0]):
                start, stop = stop, stop + len(entry.operands)
                yield Flag(kind, entry.number, slot, range(start, stop))
        slot += len(words)


def plainer_constants(subject: Subject, constant: Instruction) -> list[Instruction]:
    """Return the constant as 0 and then as 1, as far as these are plainer than it is."""
    if constant.op in _TO_FALSE:
        return [constant._replace(op=_TO_FALSE[constant.op])]
    if constant.op not in ("OpConstant", "OpSpecConstant"):
        return []
    declared = subject.definition(constant.type)
    if declared is None or not is_plain_number(declared):
        return []
    plain = [constant.with_operands(*encode_number(declared, value)) for value in (0, 1)]
    return plain[: plain.index(constant)] if constant in plain else plain
