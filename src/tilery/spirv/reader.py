"""Parses bytes into a module. Only the form is checked here; the rest is spirv-val's work."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.spirv.fields import Decoder
from tilery.spirv.grammar import CORE, LINES, TERMINATORS
from tilery.spirv.module import (
    HEADER_WORDS,
    MAGIC,
    NO_ID,
    ByteOrder,
    FormatError,
    Id,
    Instruction,
    Module,
    unpack,
)

# These instructions move the parser between states. Others stay in the module or in a block.
_STEPS = {
    "OpFunction": {"module": "signature"},
    "OpFunctionParameter": {"signature": "signature"},
    "OpLabel": {"signature": "block", "gap": "block"},
    "OpFunctionEnd": {"signature": "module", "gap": "module"},
    **{op: {"block": "gap"} for op in TERMINATORS},
    **{op: {place: place for place in ("module", "signature", "block", "gap")} for op in LINES},
}
_STAY = {"module": "module", "block": "block"}
_PLACES = {
    "module": "outside a function",
    "signature": "before a function's first label",
    "block": "inside an unfinished block",
    "gap": "after the end of a block",
}


def read(data: bytes) -> Module:
    """Return the module that `write` turns into these bytes. Raise FormatError if there is none."""
    byte_order = _byte_order(data)
    if len(data) % 4:
        raise FormatError(len(data) // 4, "the file ends inside a word")
    words = unpack(data, byte_order)
    if len(words) < HEADER_WORDS:
        raise FormatError(len(words), "the file ends inside the header")
    _, version, generator, bound, schema = words[:HEADER_WORDS]
    if version & 0xFFFF00FF != 0x00010000:
        raise FormatError(1, f"{version:#010x} is not a version of SPIR-V 1")
    instructions = tuple(_instructions(words, bound))
    return Module(instructions, bound, (1, version >> 8 & 0xFF), generator, schema, byte_order)


def _byte_order(data: bytes) -> ByteOrder:
    if data[:4] == MAGIC.to_bytes(4, "little"):
        return "little"
    if data[:4] == MAGIC.to_bytes(4, "big"):
        return "big"
    raise FormatError(0, f"this is not a SPIR-V binary, which starts with {MAGIC:#010x}")


def _instructions(words: tuple[int, ...], bound: int) -> Iterator[Instruction]:
    decoder = Decoder()
    offset, place = HEADER_WORDS, "module"
    while offset < len(words):
        instruction = _instruction(words, offset, bound, decoder)
        steps = _STEPS.get(instruction.op, _STAY)
        if place not in steps:
            raise FormatError(offset, f"{instruction.op} is {_PLACES[place]}")
        if instruction.result in decoder.definitions:
            raise FormatError(offset, f"{instruction.result} is defined a second time")
        decoder.define(instruction)
        yield instruction
        offset, place = offset + (words[offset] >> 16), steps[place]
    if place != "module":
        raise FormatError(offset, "the file ends inside a function")


def _instruction(words: tuple[int, ...], offset: int, bound: int, decoder: Decoder) -> Instruction:
    count, opcode = divmod(words[offset], 1 << 16)
    entry = CORE.by_number.get(opcode)
    if entry is None:
        raise FormatError(offset, f"unknown opcode {opcode}")
    lead = [kind for kind in entry.operands[:2] if kind in ("type", "result")]
    if count <= len(lead):
        raise FormatError(offset, f"{entry.name} cannot have a length of {count}")
    if offset + count > len(words):
        left = len(words) - offset
        raise FormatError(offset, f"{entry.name} has {count} words, but the file has {left} left")

    def id_at(at: int) -> Id:
        if not 0 < words[at] < bound:
            raise FormatError(at, f"id {words[at]} is not between 0 and the bound, {bound}")
        return Id(words[at])

    ids = {kind: id_at(at) for at, kind in enumerate(lead, offset + 1)}
    start = offset + 1 + len(lead)
    raw = Instruction(
        entry.name, words[start : offset + count], ids.get("type", NO_ID), ids.get("result", NO_ID)
    )
    operands: list[int] = []
    for kind, field, _ in decoder.fields(raw, start):
        operands += [id_at(start + len(operands))] if kind in ("id", "fixed") else field
    return raw.with_operands(*operands)
