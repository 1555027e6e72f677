"""Finders that take targets away from branches and switches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.constructs import is_back_edge
from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Block, Id


def conditional_to_equal_targets(subject: Subject) -> Iterator[Opportunity]:
    """Both ways lead to the true target, or both to the false one."""
    for choice in range(2):
        for function, block in subject.open_blocks():
            if block.terminator.op == "OpBranchConditional" and len(block.successors) == 2:
                kept, dropped = block.successors[choice], block.successors[1 - choice]
                if not is_back_edge(function, block, dropped):
                    yield partial(_always_take, block, kept)


def equal_targets_to_branch(subject: Subject) -> Iterator[Opportunity]:
    for _, block in subject.open_blocks():
        is_trivial = block.terminator.op == "OpBranchConditional" and len(block.successors) == 1
        if is_trivial and not _heads_selection(block):
            yield partial(_to_branch, block)


def switch_case(subject: Subject) -> Iterator[Opportunity]:
    """One case of a switch. Its value goes to the default."""
    for block in _switches(subject):
        # From the last, so that removing one leaves the others' slots as they were.
        for start, stop in reversed(list(_cases(block))):
            yield partial(_remove_case, block, start, stop)


def switch_default(subject: Subject) -> Iterator[Opportunity]:
    """The default of a switch. A case takes its place."""
    for block in _switches(subject):
        for start, stop in _cases(block):
            yield partial(_case_to_default, block, start, stop)


def _heads_selection(block: Block) -> bool:
    return block.merge is not None and not block.is_loop


def _switches(subject: Subject) -> Iterator[Block]:
    return (block for _, block in subject.open_blocks() if block.terminator.op == "OpSwitch")


def _cases(block: Block) -> Iterator[tuple[int, int]]:
    """The slots of each literal and its label."""
    start = 2
    for slot, operand in enumerate(block.terminator.operands[2:], 2):
        if type(operand) is Id:
            yield start, slot + 1
            start = slot + 1


def _always_take(block: Block, target: Id, draft: Draft) -> None:
    if not draft.is_intact(block.end):
        return
    if draft.subject.module.version < (1, 6):
        draft.splice(block.end, 1, 3, target, target)
    else:  # Equal targets are no longer allowed.
        if _heads_selection(block):
            draft.drop_merge(block)
        draft.branch(block, target)


def _to_branch(block: Block, draft: Draft) -> None:
    if draft.is_intact(block.end):
        draft.branch(block, block.successors[0])


def _remove_case(block: Block, start: int, stop: int, draft: Draft) -> None:
    draft.splice(block.end, start, stop)


def _case_to_default(block: Block, start: int, stop: int, draft: Draft) -> None:
    if draft.is_intact(block.end):
        draft.splice(block.end, start, stop)
        draft.splice(block.end, 1, 2, block.terminator.operands[stop - 1])
