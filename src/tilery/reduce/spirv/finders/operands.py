"""Finds operands to replace by simpler ones, so that their definitions may become unused.

Each operand is offered a few replacements, not all: that keeps the lists linear in length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.placeholders import has_zero, placeholder
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Function, Id, Instruction
from tilery.spirv.grammar import CORE

CONSTANTS_PER_TYPE = 3


def operand_to_undef(subject: Subject) -> Iterator[Opportunity]:
    """Replace an operand by undef, or with --no-undef by zero."""
    for position, slot, value in _operands(subject):
        if not subject.is_pointer(value):
            yield partial(_to_placeholder, position, slot, value)


def operand_to_constant(subject: Subject) -> Iterator[Opportunity]:
    constants = defaultdict(list)
    for instruction in subject.instructions[: subject.first_function]:
        if instruction.is_constant and not _is_negative_integer(subject, instruction):
            constants[instruction.type].append(instruction.result)
    for choice in range(CONSTANTS_PER_TYPE):
        for position, slot, value in _operands(subject):
            for constant in constants[subject.type_of(value)][choice : choice + 1]:
                yield partial(_replace, position, slot, value, constant)


def operand_to_dominating_id(subject: Subject) -> Iterator[Opportunity]:
    """Replace an operand by the first, then the nearest, dominating value of its type."""
    first: dict[Id, Id] = {}
    nearest: dict[Id, Id] = {}
    for function in subject.editable_functions():
        for value, earlier in _earlier_values(subject, function):
            first[value] = earlier[0]
            if len(earlier) > 1:
                nearest[value] = earlier[-1]
    for replacements in (first, nearest):
        for position, slot, value in _operands(subject):
            if value in replacements:
                yield partial(_replace, position, slot, value, replacements[value])


def optional_operands(subject: Subject) -> Iterator[Opportunity]:
    """Remove an initialiser, a memory access mask, image operands or the like."""
    for position, instruction in (*subject.editable_globals(), *subject.editable_code()):
        kinds = [it for it in CORE.by_name[instruction.op].operands if it not in ("type", "result")]
        required = sum(not kind.endswith("?") for kind in kinds)
        if required < min(len(kinds), len(instruction.operands)):
            yield partial(_truncate, position, required)


def _is_negative_integer(subject: Subject, constant: Instruction) -> bool:
    """Return whether the constant is negative, and so no good as an index."""
    match subject.definition(constant.type):
        case Instruction("OpTypeInt", (_, 1)) if constant.op == "OpConstant":
            return constant.operands[-1] >= 1 << 31
    return False


def _operands(subject: Subject) -> Iterator[tuple[int, int, Id]]:
    for _, block in subject.editable_blocks():
        for position in block.span:
            for slot, operand in enumerate(subject.instructions[position].operands):
                if subject.is_local_value(operand):
                    yield position, slot, Id(operand)


def _earlier_values(subject: Subject, function: Function) -> Iterator[tuple[Id, list[Id]]]:
    """Yield each value with those that could replace it. Each list is reused for the next."""
    available: dict[Id, list[Id]] = defaultdict(list)
    scopes: list[tuple[Id, Id]] = []  # These are the block and type of each available value.
    dominators = function.flow.dominators
    for label in dominators.preorder:
        while scopes and not dominators.dominates(scopes[-1][0], label):
            available[scopes.pop()[1]].pop()
        block = function.blocks[label]
        values = [subject.instructions[position].result for position in block.body]
        for value in (*(function.parameters if block is function.entry else ()), *values):
            if type_id := subject.type_of(value):
                if available[type_id]:
                    yield value, available[type_id]
                if _is_usable_anywhere(subject, value):
                    available[type_id].append(value)
                    scopes.append((label, type_id))


def _is_usable_anywhere(subject: Subject, value: Id) -> bool:
    if subject.is_pointer(value):  # A call takes no other pointers.
        return subject.op_of(value) in ("OpVariable", "OpFunctionParameter")
    return subject.op_of(value) not in ("OpSampledImage", "OpUndef")


def _replace(position: int, slot: int, old: Id, new: Id, draft: Draft) -> None:
    user = draft.get(position)
    if user and user.operands[slot] == old:
        draft.splice(position, slot, slot + 1, new)


def _to_placeholder(position: int, slot: int, old: Id, draft: Draft) -> None:
    subject = draft.subject
    type_id = subject.type_of(old)
    if subject.allow_undef or has_zero(subject, type_id):
        _replace(position, slot, old, placeholder(draft, type_id, None), draft)


def _truncate(position: int, count: int, draft: Draft) -> None:
    if instruction := draft.get(position):
        draft.put(position, instruction.with_operands(*instruction.operands[:count]))
