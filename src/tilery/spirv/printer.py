"""A module as text, in the syntax of spirv-as."""

from __future__ import annotations

import math
import struct

from tilery.spirv.fields import Decoder, Field
from tilery.spirv.module import Instruction, Module, decode_string, pack

FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def show(module: Module) -> str:
    decoder = Decoder()
    lines = []
    for instruction in module.instructions:
        parts = [f"{instruction.result} ="] if instruction.result else []
        parts += [instruction.op, *([repr(instruction.type)] if instruction.type else [])]
        declared = decoder.definitions.get(instruction.type)
        parts += [_field(field, declared) for field in decoder.fields(instruction)]
        decoder.define(instruction)
        lines.append(" ".join(parts) + "\n")
    return "".join(lines)


def _field(field: Field, declared: Instruction | None) -> str:
    if field.names:
        names = "|".join(field.names)
        return names.removeprefix("Op") if field.kind == "opcode" else names
    if field.kind == "string":
        return '"' + decode_string(field.words).replace("\\", "\\\\").replace('"', '\\"') + '"'
    if field.kind in ("number", "case"):
        return _number(pack(field.words), declared)
    return repr(field.words[0])


def _number(data: bytes, declared: Instruction | None) -> str:
    match declared:
        case Instruction("OpTypeInt", (_, 1)) if len(data) <= 8:
            return str(int.from_bytes(data, "little", signed=True))
        case Instruction("OpTypeFloat", (width,)) if width in FLOAT_FORMATS:
            (value,) = struct.unpack_from(FLOAT_FORMATS[width], data)
            if math.isfinite(value):
                return repr(value)
    if len(data) > 8 or (declared and declared.op == "OpTypeFloat"):
        return " ".join(f"!{word:#x}" for (word,) in struct.iter_unpack("<I", data))
    return str(int.from_bytes(data, "little"))
