"""Indexes a module under reduction, and holds the user's limits on what may change."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from tilery.spirv import Block, Function, Id, Index, Instruction, Module, Use

NAMES = frozenset({"OpName", "OpMemberName"})


class Subject(Index):
    def __init__(self, module: Module, target_function: int = 0, allow_undef: bool = True) -> None:
        super().__init__(module)
        self.target_function = target_function
        self.allow_undef = allow_undef

    def derive(self, module: Module) -> Subject:
        return Subject(module, self.target_function, self.allow_undef)

    @cached_property
    def first_function(self) -> int:
        """Return the position after the last global instruction."""
        return next((it.span.start for it in self.functions.values()), len(self.instructions))

    @cached_property
    def entry_points(self) -> list[int]:
        return [at for at, it in enumerate(self.instructions) if it.op == "OpEntryPoint"]

    def editable_functions(self) -> Iterator[Function]:
        """Yield the functions whose bodies may change."""
        for function in self.functions.values():
            if function.blocks and self.target_function in (0, function.id):
                yield function

    def editable_blocks(self) -> Iterator[tuple[Function, Block]]:
        for function in self.editable_functions():
            for block in function.blocks.values():
                yield function, block

    def editable_code(self) -> Iterator[tuple[int, Instruction]]:
        """Yield the instructions that may change, but for labels, merges and terminators."""
        for _, block in self.editable_blocks():
            for position in block.body:
                if not self.is_pinned(position):
                    yield position, self.instructions[position]

    def is_pinned(self, position: int) -> bool:
        """Return whether this variable must stay, since its name lies outside the target."""
        instruction = self.instructions[position]
        if not self.target_function or instruction.op != "OpVariable":
            return False
        return any(use.position < self.first_function for use in self.uses(instruction.result))

    def editable_globals(self) -> Iterator[tuple[int, Instruction]]:
        if not self.target_function:
            yield from enumerate(self.instructions[: self.first_function])

    def removable_functions(self) -> Iterator[Function]:
        """Yield the functions that may be removed or given other signatures."""
        if not self.target_function:
            yield from self.functions.values()

    def real_uses(self, value: int) -> list[Use]:
        """Return a value's uses without its mentions, which are removed with the value."""
        return [
            use
            for use in self.uses(value)
            if not is_mention(self.instructions[use.position], use.operand)
        ]

    def calls(self, function: Function) -> list[int] | None:
        """Return the positions of a function's calls, or None if it has any other real use."""
        users = [use.position for use in self.real_uses(function.id)]
        return users if all(self.instructions[at].op == "OpFunctionCall" for at in users) else None

    def op_of(self, value: int) -> str:
        definition = self.definition(value)
        return definition.op if definition else ""

    def is_local_value(self, operand: int) -> bool:
        if type(operand) is not Id or not self.type_of(operand):
            return False
        return self.function_at[self.positions[operand]] is not None

    def is_pointer(self, value: int) -> bool:
        return self.op_of(self.type_of(value)) in ("OpTypePointer", "OpTypeUntypedPointerKHR")


def is_mention(user: Instruction, operand: int | None) -> bool:
    """Return whether this operand only names, decorates or lists an id."""
    if user.op == "OpEntryPoint":
        return operand != 1
    if user.op in NAMES or user.op in ("OpTypeForwardPointer", "OpGroupMemberDecorate"):
        return True
    return user.category == "Annotation" and (operand == 0 or user.op == "OpGroupDecorate")
