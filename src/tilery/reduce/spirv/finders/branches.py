"""Finds targets to take away from branches and switches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.constructs import Constructs, is_back_edge
from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Block, Function, Id


def conditional_to_equal_targets(subject: Subject) -> Iterator[Opportunity]:
    """Send both ways of a branch to its true target, or both to its false one."""
    for choice in range(2):
        for function, block in _conditionals(subject):
            kept, dropped = block.successors[choice], block.successors[1 - choice]
            if not is_back_edge(function, block, dropped):
                yield partial(_always_take, block, kept)


def equal_targets_to_branch(subject: Subject) -> Iterator[Opportunity]:
    for _, block in subject.editable_blocks():
        if block.has_equal_targets and (block.is_loop or not block.merge):
            yield partial(_to_branch, block)


def switch_case(subject: Subject) -> Iterator[Opportunity]:
    """Remove one case of a switch, whose value then goes to the default."""
    for block in _switches(subject):
        # From the last, so that removing one leaves the others' slots as they were.
        for start, stop in reversed(list(_cases(block))):
            yield partial(_remove_case, block, start, stop)


def switch_default(subject: Subject) -> Iterator[Opportunity]:
    """Replace the default of a switch by one of its cases."""
    for block in _switches(subject):
        for start, stop in _cases(block):
            yield partial(_case_to_default, block, start, stop)


def _conditionals(subject: Subject) -> Iterator[tuple[Function, Block]]:
    # From version 1.6 on, equal targets are repaired into a plain branch, without a merge.
    keeps_merge = subject.module.version < (1, 6)
    for function in subject.editable_functions():
        constructs = Constructs(function)
        for block in function.blocks.values():
            is_choice = block.terminator.op == "OpBranchConditional" and len(block.successors) == 2
            if is_choice and (keeps_merge or block.is_loop or not constructs.has_early_exit(block)):
                yield function, block


def _switches(subject: Subject) -> Iterator[Block]:
    return (block for _, block in subject.editable_blocks() if block.terminator.op == "OpSwitch")


def _cases(block: Block) -> Iterator[tuple[int, int]]:
    """Yield the slots of each literal and its label."""
    start = 2
    for slot, operand in enumerate(block.terminator.operands[2:], 2):
        if type(operand) is Id:
            yield start, slot + 1
            start = slot + 1


def _always_take(block: Block, target: Id, draft: Draft) -> None:
    if draft.is_intact(block.end):
        draft.splice(block.end, 1, 3, target, target)


def _to_branch(block: Block, draft: Draft) -> None:
    if draft.is_intact(block.end):
        draft.branch(block, block.successors[0])


def _remove_case(block: Block, start: int, stop: int, draft: Draft) -> None:
    draft.splice(block.end, start, stop)


def _case_to_default(block: Block, start: int, stop: int, draft: Draft) -> None:
    if draft.is_intact(block.end):
        draft.splice(block.end, start, stop)
        draft.splice(block.end, 1, 2, block.terminator.operands[stop - 1])
