"""A module under reduction, with the user's limits on what may change."""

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
        """The position after the last global instruction."""
        return next((it.span.start for it in self.functions.values()), len(self.instructions))

    @cached_property
    def entry_points(self) -> list[int]:
        return [at for at, it in enumerate(self.instructions) if it.op == "OpEntryPoint"]

    def open_functions(self) -> Iterator[Function]:
        """The functions whose bodies may change."""
        for function in self.functions.values():
            if function.blocks and self.target_function in (0, function.id):
                yield function

    def open_blocks(self) -> Iterator[tuple[Function, Block]]:
        for function in self.open_functions():
            for block in function.blocks.values():
                yield function, block

    def open_code(self) -> Iterator[tuple[int, Instruction]]:
        """What may change in blocks, apart from labels, merges and terminators."""
        for _, block in self.open_blocks():
            for position in block.body:
                if not self.is_pinned(position):
                    yield position, self.instructions[position]

    def is_pinned(self, position: int) -> bool:
        """A named variable of the target function stays, because its name is not the target's."""
        instruction = self.instructions[position]
        if not self.target_function or instruction.op != "OpVariable":
            return False
        return any(use.position < self.first_function for use in self.uses(instruction.result))

    def open_globals(self) -> Iterator[tuple[int, Instruction]]:
        if not self.target_function:
            yield from enumerate(self.instructions[: self.first_function])

    def removable_functions(self) -> Iterator[Function]:
        """The functions that may go or change their signatures, which affects other functions."""
        if not self.target_function:
            yield from self.functions.values()

    def real_uses(self, value: int) -> list[Use]:
        """Without the mentions, which go when the value goes."""
        return [
            use
            for use in self.uses(value)
            if not is_mention(self.instructions[use.position], use.operand)
        ]

    def calls(self, function: Function) -> list[int] | None:
        """The positions of its calls, or None if it is an entry point or has other users."""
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
    """Whether this operand only names, decorates or lists an id."""
    if user.op == "OpEntryPoint":
        return operand != 1
    if user.op in NAMES or user.op in ("OpTypeForwardPointer", "OpGroupMemberDecorate"):
        return True
    return user.category == "Annotation" and (operand == 0 or user.op == "OpGroupDecorate")
