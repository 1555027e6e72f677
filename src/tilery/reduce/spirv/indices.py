"""Finds the operands that index into composites."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Id, Instruction

# Each entry gives the slots of the composite, or a pointer to it, and of the first index.
_INDEXING = {
    "OpAccessChain": (0, 1),
    "OpInBoundsAccessChain": (0, 1),
    "OpPtrAccessChain": (0, 2),
    "OpInBoundsPtrAccessChain": (0, 2),
    "OpArrayLength": (0, 1),
    "OpCompositeExtract": (0, 1),
    "OpCompositeInsert": (1, 2),
}


class IndexUse(NamedTuple):
    position: int
    slot: int
    member: int  # This is meaningful only in a struct.


def accesses(subject: Subject) -> dict[int, list[IndexUse]]:
    """Return the indices into each composite type."""
    found = defaultdict(list)
    for position, instruction in enumerate(subject.instructions):
        if instruction.op in _INDEXING:
            for composite, access in _walk(subject, position, instruction):
                found[int(composite)].append(access)
    return found


def index_value(index: int, constant: Instruction | None) -> int:
    """Return the value of an index that is a literal or is defined by `constant`, or else 0."""
    if type(index) is not Id:
        return index
    return constant.operands[0] if constant and constant.op == "OpConstant" else 0


def _walk(subject: Subject, position: int, user: Instruction) -> Iterator[tuple[Id, IndexUse]]:
    base, first = _INDEXING[user.op]
    current = subject.definition(subject.type_of(user.operands[base]))
    if current and current.op == "OpTypePointer":
        current = subject.definition(current.operands[1])
    for slot, index in enumerate(user.operands[first:], first):
        is_struct = current is not None and current.op == "OpTypeStruct"
        member = index_value(index, subject.definition(index)) if is_struct else 0
        if current is None or member >= len(current.operands):
            return
        yield current.result, IndexUse(position, slot, member)
        current = subject.definition(current.operands[member])
