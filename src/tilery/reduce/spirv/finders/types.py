"""Finds ways to use fewer and simpler types. spirv-val says whether the code still fits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, ImpossibleEditError, Opportunity
from tilery.reduce.spirv.finders.forwarding import forward
from tilery.reduce.spirv.indices import IndexUse, accesses
from tilery.reduce.spirv.placeholders import COMPOSITES, SCALARS
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Id, Instruction
from tilery.spirv.module import NO_ID
from tilery.spirv.numbers import decode_number, encode_number, is_plain_number

ALTERNATIVES = 3  # Each type is offered this many replacements.


def composite_to_element(subject: Subject) -> Iterator[Opportunity]:
    """Replace a vector, matrix, array or struct by its first element, and drop its indices."""
    indices = accesses(subject)
    for position, declared in reversed(list(subject.editable_globals())):
        if (declared.op in COMPOSITES or declared.op == "OpTypeRuntimeArray") and declared.operands:
            yield partial(_to_element, position, indices.get(declared.result, []))


def type_to_similar(subject: Subject) -> Iterator[Opportunity]:
    """Replace one scalar type by another, one vector type by another, and so on."""
    families = defaultdict(list)
    for position, declared in subject.editable_globals():
        if declared.is_type and declared.result and declared.op != "OpTypeFunction":
            storage = declared.operands[0] if declared.op == "OpTypePointer" else None
            families["scalar" if declared.op in SCALARS else declared.op, storage].append(position)
    for choice in range(ALTERNATIVES):
        for family in families.values():
            for kept in family[choice : choice + 1]:
                for position in reversed(family):
                    if position != kept:
                        yield partial(_to_similar, position, kept)


def type_to_32_bits(subject: Subject) -> Iterator[Opportunity]:
    """Give a scalar type 32 bits if the module has no such type. This frees a capability."""
    scalars = [
        (at, it) for at, it in subject.editable_globals() if it.op in SCALARS and it.operands
    ]
    shapes = {(it.op, *it.operands) for _, it in scalars}
    for position, declared in scalars:
        if (declared.op, 32, *declared.operands[1:]) not in shapes:
            yield partial(_to_32_bits, position)


def _to_element(position: int, indices: list[IndexUse], draft: Draft) -> None:
    composite = draft.subject.instructions[position]
    element = Id(composite.operands[0])
    users = (access.position for access in indices)
    if not (draft.is_intact(*users) and draft.claim(composite.result, element)):
        return
    for access in reversed(indices):
        draft.splice(access.position, access.slot, access.slot + 1)
        match draft.get(access.position):
            case Instruction("OpCompositeExtract", (value,)) | Instruction(
                "OpCompositeInsert", (value, _)
            ):
                forward(access.position, value, draft)
    for at, slot in draft.subject.uses(composite.result):
        user = draft.get(at)
        if user and slot is None and user.op.endswith(("Composite", "Construct", "VectorShuffle")):
            first = next(iter(user.operands), NO_ID)
            if draft.subject.type_of(first) in (element, composite.result):
                forward(at, first, draft)
    draft.substitute(composite.result, element)
    draft.remove(position)


def _to_similar(position: int, kept: int, draft: Draft) -> None:
    old, new = draft.get(position), draft.subject.instructions[kept]
    if old is None or not draft.get(kept):
        return
    if kept > position:  # It must move up, which its own parts may not allow.
        if any(draft.subject.positions.get(part, 0) >= position for part in new.ids()):
            return
        draft.insert(position, draft.take([kept]))
    draft.remove(position)
    _convert_literals(old, new, draft)
    draft.substitute(old.result, new.result)


def _to_32_bits(position: int, draft: Draft) -> None:
    old = draft.subject.instructions[position]
    new = old.spliced(0, 1, 32)
    if draft.claim((new.op, new.operands)):
        draft.put(position, new)
        _convert_literals(old, new, draft)


def _convert_literals(old: Instruction, new: Instruction, draft: Draft) -> None:
    """Give constants the new type. They keep their values if they can, or become zero."""
    is_numeric = is_plain_number(old) and is_plain_number(new)
    for position, slot in draft.subject.uses(old.result):
        user = draft.get(position)
        if user is None or slot is not None:
            continue
        if user.op in ("OpConstant", "OpSpecConstant") and is_numeric:
            draft.put(
                position, user.with_operands(*_literal(decode_number(old, user.operands), new))
            )
        elif user.is_constant and (old.op, old.operands) != (new.op, new.operands):
            draft.put(position, user._replace(op="OpConstantNull", operands=()))
        if _switch_literals_change(user.result, old, new, draft.subject):
            raise ImpossibleEditError


def _switch_literals_change(
    value: Id, old: Instruction, new: Instruction, subject: Subject
) -> bool:
    users = (subject.instructions[use.position] for use in subject.uses(value))
    has_cases = any(user.op == "OpSwitch" and len(user.operands) > 2 for user in users)
    return has_cases and old.operands[:1] != new.operands[:1]


def _literal(value: float, declared: Instruction) -> tuple[int, ...]:
    try:
        return encode_number(declared, value)
    except (OverflowError, ValueError):  # The value is too large for the type, or is not a number.
        return encode_number(declared, 0)
