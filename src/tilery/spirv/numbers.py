"""Encodes and decodes numeric literals, whose words depend on their type's declaration."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from tilery.spirv.module import Instruction, pack, unpack

_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def is_plain_number(declared: Instruction) -> bool:
    """Return whether the type is an IEEE float or an integer of up to 64 bits."""
    if declared.op == "OpTypeFloat":
        return len(declared.operands) == 1 and declared.operands[0] in _FLOAT_FORMATS
    return declared.op == "OpTypeInt" and declared.operands[0] in (8, 16, 32, 64)


def encode_number(declared: Instruction, value: float) -> tuple[int, ...]:
    """Return a literal's words. Integers wrap. Raise OverflowError if a float is too large."""
    width = declared.operands[0]
    if declared.op == "OpTypeFloat":
        return unpack(struct.pack(_FLOAT_FORMATS[width], value).ljust(4, b"\0"))
    is_signed = bool(declared.operands[1])
    bits = int(value) % (1 << width)
    if is_signed and bits >> (width - 1):
        bits -= 1 << width
    return unpack(bits.to_bytes(max(4, width // 8), "little", signed=is_signed))


def decode_number(declared: Instruction, words: Sequence[int]) -> float:
    if declared.op == "OpTypeFloat":
        return float(struct.unpack_from(_FLOAT_FORMATS[declared.operands[0]], pack(words))[0])
    return int.from_bytes(pack(words), "little", signed=bool(declared.operands[1]))
