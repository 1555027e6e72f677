"""Prints a module in the syntax of spirv-as."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.spirv.fields import Decoder, Field
from tilery.spirv.module import Instruction, Module, decode_string
from tilery.spirv.numbers import decode_number, is_plain_number


def show(module: Module) -> str:
    decoder = Decoder()
    lines = []
    for instruction in module.instructions:
        parts = [f"{instruction.result} ="] if instruction.result else []
        parts += [instruction.op, *([repr(instruction.type)] if instruction.type else [])]
        declared = decoder.literal_type(instruction)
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
        return _number(field.words, declared)
    return repr(field.words[0])


def _number(words: Sequence[int], declared: Instruction | None) -> str:
    if declared and is_plain_number(declared):
        value = decode_number(declared, words)
        if math.isfinite(value):
            return repr(value)
    return " ".join(f"!{word:#x}" for word in words)
