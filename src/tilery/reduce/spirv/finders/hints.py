"""Finds flags and hints to take off instructions.

OpLoopMerge %end %next DontUnroll|MaxIterations 8    ->    OpLoopMerge %end %next None
OpBranchConditional %c %yes %no 9 1                  ->    OpBranchConditional %c %yes %no
OpStore %p %x Volatile|Aligned 4                     ->    OpStore %p %x Aligned 4
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.literals import Flag, flags
from tilery.reduce.spirv.subject import Subject

_CONTROLS = ("FunctionControl", "LoopControl", "SelectionControl")
_UNWEIGHTED = 3  # A conditional branch without weights has this many operands.


def control_hint(subject: Subject) -> Iterator[Opportunity]:
    """Remove a flag of a function, a loop or a selection, or the weights of a branch."""
    for position, flag in _flags(subject):
        if flag.kind in _CONTROLS:
            yield partial(_clear, position, flag)
    for _, block in subject.editable_blocks():
        branch = subject.instructions[block.end]
        if branch.op == "OpBranchConditional" and len(branch.operands) > _UNWEIGHTED:
            yield partial(_drop_weights, block.end)


def operand_flag(subject: Subject) -> Iterator[Opportunity]:
    """Remove one flag of any other mask, such as a memory access or the operands of an image."""
    for position, flag in _flags(subject):
        if flag.kind not in _CONTROLS:
            yield partial(_clear, position, flag)


def _flags(subject: Subject) -> Iterator[tuple[int, Flag]]:
    """Yield the flags from the last, so that clearing one leaves the later ones' slots true."""
    positions = [position for position, _ in subject.editable_globals()]
    positions += (function.span.start for function in subject.removable_functions())
    positions += (position for _, block in subject.editable_blocks() for position in block.span)
    for position in positions:
        for flag in reversed(list(flags(subject.instructions[position]))):
            yield position, flag


def _clear(position: int, flag: Flag, draft: Draft) -> None:
    if instruction := draft.get(position):
        mask = instruction.operands[flag.slot] & ~flag.bit
        instruction = instruction.spliced(flag.parameters.start, flag.parameters.stop)
        draft.put(position, instruction.spliced(flag.slot, flag.slot + 1, mask))


def _drop_weights(position: int, draft: Draft) -> None:
    draft.splice(position, _UNWEIGHTED, len(draft.subject.instructions[position].operands))
