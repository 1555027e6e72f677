"""Finds members of structs to remove."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.indices import IndexUse, accesses, index_value
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Id
from tilery.spirv.module import NO_ID

BUILDERS = frozenset({"OpCompositeConstruct", "OpConstantComposite", "OpSpecConstantComposite"})
_MEMBER_NOTES = frozenset({"OpMemberName", "OpMemberDecorate", "OpMemberDecorateString"})
# Any other instruction that gives a struct, such as OpIAddCarry, dictates its members.
_TAKES_ANY_STRUCT = BUILDERS | {
    "OpCompositeExtract",
    "OpCompositeInsert",
    "OpConstantNull",
    "OpCopyObject",
    "OpFunction",
    "OpFunctionCall",
    "OpFunctionParameter",
    "OpLoad",
    "OpPhi",
    "OpSelect",
    "OpUndef",
}


def unused_struct_member(subject: Subject) -> Iterator[Opportunity]:
    """Remove a member that no access chain, extraction or insertion names."""
    fixed = {it.type for it in subject.instructions if it.op not in _TAKES_ANY_STRUCT}
    fixed |= {
        subject.type_of(it.operands[0]) for it in subject.instructions if it.op == "OpCopyLogical"
    }
    indices = accesses(subject)
    for position, struct in subject.editable_globals():
        if struct.op == "OpTypeStruct" and struct.result not in fixed:
            into = indices.get(struct.result, [])
            used = {access.member for access in into}
            # From the last, so that removing one leaves the others' numbers as they were.
            for member in reversed(range(len(struct.operands))):
                if member not in used:
                    yield partial(_remove_member, position, into, member)


def _remove_member(position: int, indices: list[IndexUse], member: int, draft: Draft) -> None:
    draft.splice(position, member, member + 1)
    for at, slot in draft.subject.uses(draft.subject.instructions[position].result):
        user = draft.get(at)
        if user and user.op in BUILDERS and slot is None:
            draft.splice(at, member, member + 1)
        elif user and user.op in _MEMBER_NOTES and user.operands[1] == member:
            draft.remove(at)
        elif user and user.op in _MEMBER_NOTES and user.operands[1] > member:
            draft.splice(at, 1, 2, user.operands[1] - 1)
    for access in indices:
        if access.member > member and (user := draft.get(access.position)):
            index = _previous(user.operands[access.slot], draft)
            draft.splice(access.position, access.slot, access.slot + 1, index)


def _previous(index: int, draft: Draft) -> int:
    constant = draft.definition(index)
    if type(index) is not Id or constant is None:
        return index - 1
    lower = constant.spliced(0, 1, index_value(index, constant) - 1)
    return draft.declare(lower._replace(result=NO_ID))
