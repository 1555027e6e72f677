"""Finds blocks to remove or to join."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.constructs import Constructs
from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Block, Function, Id, Instruction


def remove_block(subject: Subject) -> Iterator[Opportunity]:
    """Remove a block, other than the first, whose label and results no other block uses."""
    for function, block in subject.editable_blocks():
        results = (subject.instructions[position].result for position in block.span)
        if (
            block is not function.entry
            and not subject.uses(block.label)
            and all(use.position in block.span for it in results for use in subject.uses(it))
        ):
            yield partial(_remove, block)


def unreachable_block(subject: Subject) -> Iterator[Opportunity]:
    """Remove an unreachable block, even if a phi, a name or another such block refers to it."""
    for _, block in _unreachable(subject):
        yield partial(_remove, block)


def hoist_unreachable_code(subject: Subject) -> Iterator[Opportunity]:
    """Remove an unreachable block, and move its code to the end of the first block."""
    for function, block in _unreachable(subject):
        if block.body:
            yield partial(_hoist, function, block)


def merge_blocks(subject: Subject) -> Iterator[Opportunity]:
    """Join a block and the successor that only it branches to."""
    for function in subject.editable_functions():
        constructs = Constructs(function)
        cases = {
            label
            for block in function.blocks.values()
            if block.terminator.op == "OpSwitch"
            for label in block.successors
        }
        for block in function.blocks.values():
            if block.terminator.op == "OpBranch" and block.successors[0] in function.blocks:
                after = function.blocks[block.successors[0]]
                is_only_way = function.flow.predecessors[after.label] == [block.label]
                if is_only_way and _keeps_structure(block, after, constructs, cases):
                    yield partial(_merge, block, after)


def dissolve(block: Block, draft: Draft) -> list[Instruction]:
    """Remove a block, and return its code, fit to be put in another block."""
    code = draft.take(block.body)
    draft.remove(*block.span)
    for phi in code:
        if phi.op == "OpPhi" and phi.operands:
            draft.substitute(phi.result, phi.operands[0])
    return [instruction for instruction in code if instruction.op != "OpPhi"]


def _unreachable(subject: Subject) -> Iterator[tuple[Function, Block]]:
    for function, block in subject.editable_blocks():
        if not function.structure.dominators.is_reachable(block.label):
            yield function, block


def _keeps_structure(block: Block, after: Block, constructs: Constructs, cases: set[Id]) -> bool:
    if after.end <= block.end:
        return False
    if block.merge:  # A loop's header must still end in a branch.
        can_end_header = after.terminator.op in ("OpBranch", "OpBranchConditional")
        if after.merge or not can_end_header or after.label == block.merge_label:
            return False
    if after.label in constructs.merges or after.label in constructs.continues:
        roles = (constructs.merges, constructs.continues, cases)
        is_inside = constructs.around.get(block.label) is constructs.around.get(after.label)
        if block.merge:
            return after.label == block.continue_label and after.successors[:1] == [block.label]
        if block.label not in constructs.around or any(block.label in it for it in roles):
            return False
        return is_inside or after.label in constructs.merges
    return True


def _remove(block: Block, draft: Draft) -> None:
    draft.remove(*block.span)


def _hoist(function: Function, block: Block, draft: Draft) -> None:
    draft.insert(function.entry.merge_position, dissolve(block, draft))


def _merge(block: Block, after: Block, draft: Draft) -> None:
    if draft.claim(block.label, after.label):
        ending = draft.take(range(after.merge_position, after.span.stop))
        draft.insert(block.merge_position, dissolve(after, draft))
        draft.insert(block.end, ending)
        draft.remove(block.end)
        draft.substitute(after.label, block.label)
