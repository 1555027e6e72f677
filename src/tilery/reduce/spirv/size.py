"""Defines the order in which one module is simpler than another."""

from __future__ import annotations

from tilery.reduce.spirv.literals import flags, plainer_constants
from tilery.reduce.spirv.subject import Subject

_CONTROL_WEIGHTS = {"OpLoopMerge": 3, "OpBranchConditional": 1, "OpSwitch": 1, "OpReturnValue": 1}
_PLACEHOLDERS = ("OpUndef", "OpConstantNull")


def size(subject: Subject) -> tuple[int, ...]:
    """Return the module's counts. An edit may raise a later one if it lowers an earlier one.

    For example, removing an instruction may add an undef for its users, and removing a struct's
    member may add a constant to index the next.
    """
    code = control = type_parts = declarations = local_uses = words = depth = literals = 0
    positions, first_function = subject.positions, subject.first_function
    for position, instruction in enumerate(subject.instructions):
        op = instruction.op
        if position >= first_function and op != "OpVariable":
            code += 1
            control += _CONTROL_WEIGHTS.get(op, 0)
        else:
            declarations += op not in _PLACEHOLDERS
            literals += len(plainer_constants(subject, instruction))
            if op == "OpTypeStruct":
                type_parts += len(instruction.operands)
            elif op in ("OpTypeInt", "OpTypeFloat"):
                type_parts += instruction.operands[0] != 32
        words += len(instruction.operands)
        literals += sum(1 for _ in flags(instruction))
        for operand in instruction.ids():
            defined_at = positions.get(operand, 0)
            local_uses += defined_at >= first_function
            depth += defined_at
    for function in subject.functions.values():
        control += subject.op_of(subject.instructions[function.span.start].type) != "OpTypeVoid"
        control += sum(len(block.successors) for block in function.blocks.values())
    total = len(subject.instructions)
    return code, control, type_parts, declarations, local_uses, total, words, depth, literals
