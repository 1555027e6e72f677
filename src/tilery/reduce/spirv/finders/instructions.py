"""Finds single instructions to remove."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Instruction
from tilery.spirv.grammar import LINES, enumerant
from tilery.spirv.module import decode_string

_HARMLESS_DECORATIONS = {
    enumerant("Decoration", name)
    for name in (
        "RelaxedPrecision",
        "NoSignedWrap",
        "NoUnsignedWrap",
        "NoContraction",
        "UserSemantic",
    )
}
_DEBUG_SETS = ("NonSemantic.", "OpenCL.DebugInfo", "DebugInfo")


def unused_instruction(subject: Subject) -> Iterator[Opportunity]:
    """Remove an instruction with no result in use, which includes names and stores."""
    optional = ((at, it) for at, it in subject.editable_globals() if _is_optional(it))
    for position, instruction in (*optional, *subject.editable_code(), *_stray_lines(subject)):
        if not subject.real_uses(instruction.result):
            yield partial(_remove_if_unused, position)


def dead_declaration(subject: Subject) -> Iterator[Opportunity]:
    """Remove debug information, and the imports and declarations that only it needs.

    Users come before what they use, so that one chunk can remove a whole chain.
    """
    debug_sets = {
        instruction.result
        for instruction in subject.instructions[: subject.first_function]
        if instruction.op == "OpExtInstImport"
        and decode_string(instruction.operands).startswith(_DEBUG_SETS)
    }
    debug_code = [
        (position, it)
        for position, it in subject.editable_code()
        if it.op in LINES or (it.op == "OpExtInst" and it.operands[0] in debug_sets)
    ]
    dead = set()
    for position, instruction in reversed(
        [*subject.editable_globals(), *debug_code, *_stray_lines(subject)]
    ):
        users = subject.real_uses(instruction.result)
        if _is_optional(instruction) and all(use.position in dead for use in users):
            dead.add(position)
            yield partial(_remove_if_unused, position)


def used_instruction(subject: Subject) -> Iterator[Opportunity]:
    """Remove any instruction of a block, and give its remaining users a placeholder."""
    for position, _ in reversed(list(subject.editable_code())):
        yield partial(_remove, position)


def requirement(subject: Subject) -> Iterator[Opportunity]:
    """Remove a decoration, execution mode, extension or capability, if spirv-val allows it."""
    for position, instruction in reversed(list(subject.editable_globals())):
        is_mode = instruction.op.startswith(("OpExecutionMode", "OpExtension", "OpCapability"))
        if is_mode or (instruction.category == "Annotation" and not instruction.result):
            yield partial(_remove, position)


def _is_optional(instruction: Instruction) -> bool:
    if instruction.op in ("OpDecorate", "OpDecorateString"):
        return instruction.operands[1] in _HARMLESS_DECORATIONS
    if instruction.op in ("OpMemberDecorate", "OpMemberDecorateString"):
        return instruction.operands[2] in _HARMLESS_DECORATIONS
    return bool(instruction.result) or instruction.category == "Debug"


def _stray_lines(subject: Subject) -> Iterator[tuple[int, Instruction]]:
    """Yield the line markers that are neither globals nor in the body of a block."""
    for position in range(subject.first_function, len(subject.instructions)):
        if subject.instructions[position].op in LINES:
            function, block = subject.function_at[position], subject.block_at[position]
            is_editable = subject.target_function in (0, function.id if function else 0)
            if is_editable and not (block and position in block.body):
                yield position, subject.instructions[position]


def _remove_if_unused(position: int, draft: Draft) -> None:
    users = draft.subject.real_uses(draft.subject.instructions[position].result)
    if not any(draft.get(use.position) for use in users):
        draft.remove(position)


def _remove(position: int, draft: Draft) -> None:
    draft.remove(position)
