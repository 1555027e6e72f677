"""Finds instructions to replace by a value that they were made from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Id, Instruction

OPERANDS_PER_INSTRUCTION = 3


def forward_operand(subject: Subject) -> Iterator[Opportunity]:
    """Replace `a + b` by `a`, or by `b`."""
    for choice in range(OPERANDS_PER_INSTRUCTION):
        for position, instruction in subject.editable_code():
            if subject.real_uses(instruction.result):
                operands = dict.fromkeys(instruction.ids())
                alike = [it for it in operands if subject.type_of(it) == instruction.type]
                for operand in alike[choice : choice + 1]:
                    yield partial(forward, position, operand)


def forward_store(subject: Subject) -> Iterator[Opportunity]:
    """Replace a load by the value of the last store above it, if that store dominates it."""
    for function in subject.editable_functions():
        stored: dict[int, tuple[Id, int]] = {}
        for block in function.blocks.values():
            for position in block.body:
                match subject.instructions[position]:
                    case Instruction("OpStore", (pointer, value, *_)):
                        stored[pointer] = block.label, value
                    case Instruction("OpLoad", (pointer, *_)) if pointer in stored:
                        label, value = stored[pointer]
                        if function.flow.dominators.dominates(label, block.label):
                            yield partial(forward, position, value)


def forward(position: int, value: int, draft: Draft) -> None:
    if instruction := draft.get(position):
        draft.substitute(instruction.result, value)
        draft.remove(position)
        if instruction.op == "OpPhi":
            draft.recheck(position)
