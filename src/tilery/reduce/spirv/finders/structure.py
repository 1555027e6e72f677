"""Finds whole selections and loops to simplify."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.constructs import Constructs, interior
from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.finders.blocks import dissolve
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Block, Function, Id, Instruction


def construct_to_block(subject: Subject) -> Iterator[Opportunity]:
    """Branch from the header straight to the merge block, and remove all between them."""
    for function, block in subject.editable_blocks():
        if block.merge:
            yield partial(_collapse, function, block)


def flatten_construct(subject: Subject) -> Iterator[Opportunity]:
    """Branch from the header to the merge block, and move the code between into the header."""
    for function, block in subject.editable_blocks():
        if block.merge:
            yield partial(_flatten, function, block)


def empty_selection(subject: Subject) -> Iterator[Opportunity]:
    """Move a selection's code into its header, and send each way to the merge block."""
    for function, block in subject.editable_blocks():
        if block.merge and not block.is_loop and block.successors != [block.merge_label]:
            yield partial(_empty, function, block)


def loop_to_selection(subject: Subject) -> Iterator[Opportunity]:
    """Turn a loop into a selection. Each break and continue goes to the nearest merge block."""
    for function in subject.editable_functions():
        constructs = Constructs(function)
        for block in function.blocks.values():
            is_reachable = block.label in constructs.around
            if block.is_loop and is_reachable and block.continue_label != block.label:
                yield partial(_unloop, function, constructs, block)


def remove_selection(subject: Subject) -> Iterator[Opportunity]:
    """Remove the merge instruction of a selection in which control does not diverge."""
    for function in subject.editable_functions():
        constructs = Constructs(function)
        for block in function.blocks.values():
            if block.merge and not block.is_loop and not _needs_merge(constructs, block):
                yield partial(_unselect, block)


def _collapse(function: Function, header: Block, draft: Draft) -> None:
    if draft.is_intact(header.end):
        for block in interior(function, header):
            draft.remove(*block.span)
        draft.drop_merge(header)
        draft.branch(header, header.merge_label)


def _flatten(function: Function, header: Block, draft: Draft) -> None:
    if draft.is_intact(header.end):
        for block in interior(function, header):
            draft.insert(header.merge_position, dissolve(block, draft))
        _collapse(function, header, draft)


def _empty(function: Function, header: Block, draft: Draft) -> None:
    if draft.is_intact(header.end):
        _flatten(function, header, draft)
        condition, *rest = header.terminator.operands
        targets = (header.merge_label if type(it) is Id else it for it in rest)
        draft.put(header.merge_position, header.merge)
        draft.put(header.end, header.terminator.with_operands(condition, *targets))


def _unloop(function: Function, constructs: Constructs, header: Block, draft: Draft) -> None:
    exits = (header.continue_label, header.merge_label)
    sources = {label for it in exits for label in function.flow.predecessors.get(it, ())}
    if not draft.claim(header.label, *sources):
        return
    for label in sorted(sources & constructs.around.keys()):
        block = function.blocks[label]
        nearest = (block if block.merge else constructs.around[label]) or header
        operands = block.terminator.operands
        targets = (nearest.merge_label if type(it) is Id and it in exits else it for it in operands)
        draft.put(block.end, block.terminator.with_operands(*targets))
    draft.put(header.merge_position, Instruction("OpSelectionMerge", (header.merge_label, 0)))
    match draft.get(header.end):
        case Instruction("OpBranch", (body,)):
            boolean = draft.declare(Instruction("OpTypeBool"))
            true = draft.declare(Instruction("OpConstantTrue", type=boolean))
            choice = Instruction("OpBranchConditional", (true, body, header.merge_label))
            draft.put(header.end, choice)


def _needs_merge(constructs: Constructs, header: Block) -> bool:
    is_switch = header.terminator.op == "OpSwitch"
    ways = len(header.successors) if is_switch else constructs.count_plain_successors(header)
    return ways > 1 or constructs.has_early_exit(header)


def _unselect(header: Block, draft: Draft) -> None:
    draft.drop_merge(header)
    if header.terminator.op == "OpSwitch":
        draft.branch(header, header.successors[0])
