"""Mends what edits break, so that each finder only has to make its own change."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.reduce.spirv.draft import Draft, ImpossibleEditError
from tilery.reduce.spirv.placeholders import placeholder
from tilery.reduce.spirv.subject import Subject, is_mention
from tilery.spirv import Block, Function, Id, Instruction
from tilery.spirv.module import NO_ID, pairs

_MAY_REPEAT = ("OpTypeStruct", "OpTypeArray", "OpTypeRuntimeArray", "OpTypePointer")


def repair(edited: Draft) -> Subject:
    """Return the draft's result, mended. Faults that the input had elsewhere are left alone."""
    subject = edited.result()
    if subject is edited.subject:
        return subject
    for step in (
        _merge_equal_types,
        _mend_branches,
        _match_phis_to_predecessors,
        _restore_dominance,
        _replace_what_is_gone,
    ):
        draft = Draft(subject)
        step(draft, edited)
        subject = draft.result()
    return subject


def _gone(draft: Draft, edited: Draft) -> list[Id]:
    return sorted(edited.subject.positions.keys() - draft.subject.positions.keys())


def _reshaped_functions(draft: Draft, edited: Draft) -> Iterator[Function]:
    return (it for it in draft.subject.functions.values() if it.id in edited.reshaped)


def _reshaped_blocks(draft: Draft, edited: Draft) -> Iterator[tuple[Function, Block]]:
    for function in _reshaped_functions(draft, edited):
        for block in function.blocks.values():
            yield function, block


def _merge_equal_types(draft: Draft, edited: Draft) -> None:
    """Merge the vector or function types that replacing a type has made the same."""
    if not any(edited.resolve(it) != it for it in _gone(draft, edited)):
        return
    first: dict[Instruction, Id] = {}
    for position, instruction in draft.subject.editable_globals():
        if instruction.is_type and instruction.result and instruction.op not in _MAY_REPEAT:
            shape = draft.resolved(instruction)._replace(result=NO_ID)
            if first.setdefault(shape, instruction.result) != instruction.result:
                draft.substitute(instruction.result, first[shape])
                draft.remove(position)


def _mend_branches(draft: Draft, edited: Draft) -> None:
    for function in _reshaped_functions(draft, edited):
        is_reachable = function.structure.dominators.is_reachable
        continues = {it.continue_label for it in function.blocks.values() if is_reachable(it.label)}
        for block in function.blocks.values():
            labels = [*block.successors, *(block.merge.ids() if block.merge else ())]
            dangles = any(label not in function.blocks for label in labels)
            # An unreachable block is in no loop, so it may not continue one.
            if dangles or not (is_reachable(block.label) or continues.isdisjoint(block.successors)):
                draft.drop_merge(block)
                draft.put(block.end, Instruction("OpUnreachable"))
            elif block.has_equal_targets and draft.subject.module.version >= (1, 6):
                if not block.is_loop:  # From 1.6 on, the targets must differ.
                    draft.drop_merge(block)
                draft.branch(block, block.successors[0])


def _match_phis_to_predecessors(draft: Draft, edited: Draft) -> None:
    for function, block in _reshaped_blocks(draft, edited):
        for position in block.body:
            phi = draft.subject.instructions[position]
            if phi.op != "OpPhi":
                continue
            values = {parent: value for value, parent in pairs(phi.operands)}
            parents = function.flow.predecessors[block.label]
            if values.keys() != set(parents):
                operands: list[Id] = []
                for parent in parents:
                    value = values.get(parent) or placeholder(draft, phi.type, function)
                    operands += (value, parent)
                draft.put(position, phi.with_operands(*operands))


def _restore_dominance(draft: Draft, edited: Draft) -> None:
    subject = draft.subject
    for function, block in _reshaped_blocks(draft, edited):
        for position in block.span:
            for slot, operand in enumerate(subject.instructions[position].operands):
                if subject.is_local_value(operand) and not _reaches(subject, position, slot):
                    value = placeholder(draft, subject.type_of(operand), function)
                    draft.splice(position, slot, slot + 1, value)


def _reaches(subject: Subject, position: int, slot: int) -> bool:
    """Return whether the operand's definition dominates this use."""
    user = subject.instructions[position]
    defined_at = subject.positions[Id(user.operands[slot])]
    function, block = subject.function_at[position], subject.block_at[position]
    source = subject.block_at[defined_at]
    if function is None or block is None or source is None:
        return True  # The operand is a parameter.
    if user.op != "OpPhi" and defined_at >= position:
        return False
    label = Id(user.operands[slot | 1]) if user.op == "OpPhi" else block.label
    dominators = function.flow.dominators
    return not dominators.is_reachable(label) or dominators.dominates(source.label, label)


def _replace_what_is_gone(draft: Draft, edited: Draft) -> None:
    subject = draft.subject
    for value in _gone(draft, edited):
        for position, slot in subject.uses(value):
            user = draft.get(position)
            if user is None:
                continue
            if not is_mention(subject.instructions[position], slot):
                function = subject.function_at[position]
                if slot is None or function is None:
                    raise ImpossibleEditError
                type_id = edited.resolve(edited.subject.type_of(value))
                draft.splice(position, slot, slot + 1, placeholder(draft, type_id, function))
            elif user.op == "OpEntryPoint":
                kept = (it for it in user.operands if type(it) is not Id or it != value)
                draft.put(position, user.with_operands(*kept))
            else:
                draft.remove(position)
