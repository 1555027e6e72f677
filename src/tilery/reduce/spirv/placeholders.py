"""Makes values to use where any value of a type will do."""

from __future__ import annotations

from tilery.reduce.spirv.draft import Draft, ImpossibleEditError
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Function, Id, Instruction
from tilery.spirv.grammar import FUNCTION_STORAGE, enumerant

SCALARS = frozenset({"OpTypeBool", "OpTypeInt", "OpTypeFloat"})
COMPOSITES = frozenset({"OpTypeVector", "OpTypeMatrix", "OpTypeArray", "OpTypeStruct"})
_NO_VARIABLES = {
    enumerant("StorageClass", name) for name in ("Generic", "Image", "PhysicalStorageBuffer")
}


def placeholder(draft: Draft, type_id: Id, function: Function | None) -> Id:
    """Return undef or zero, or for a pointer a variable, as logical pointers cannot be undef."""
    match draft.definition(type_id):
        case None | Instruction("OpTypeVoid"):
            raise ImpossibleEditError
        case Instruction("OpTypePointer", (storage, _)) if storage not in _NO_VARIABLES:
            variable = Instruction("OpVariable", (storage,), type_id)
            if storage != FUNCTION_STORAGE:
                result = draft.declare(variable)
                draft.expose(result, storage)
                return result
            if function is None:
                raise ImpossibleEditError
            return draft.declare(variable, function)
    if draft.subject.allow_undef:
        return draft.declare(Instruction("OpUndef", type=type_id))
    if not has_zero(draft.subject, type_id):
        raise ImpossibleEditError
    return draft.declare(Instruction("OpConstantNull", type=type_id))


def any_return(draft: Draft, function: Function) -> Instruction:
    returns = draft.subject.instructions[function.span.start].type
    if draft.subject.op_of(returns) == "OpTypeVoid":
        return Instruction("OpReturn")
    return Instruction("OpReturnValue", (placeholder(draft, returns, function),))


def has_zero(subject: Subject, type_id: Id) -> bool:
    pending, seen = [type_id], {type_id}
    while pending:
        declared = subject.definition(pending.pop())
        if declared is None or declared.op not in SCALARS | COMPOSITES:
            return False
        parts = set(declared.ids()[: None if declared.op == "OpTypeStruct" else 1]) - seen
        pending += parts
        seen |= parts
    return True
