"""Runs debug expressions on a stack machine of 64-bit words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery.dwarf.operators import (
    BINARY,
    SIGNED,
    UNARY,
    UNSIGNED,
    WORD,
    Operator,
    constant_of,
    signed,
)


class EvaluationError(ValueError):
    """The expression has no value on these inputs."""


def evaluate(
    expression: Sequence[Operator],
    arguments: Sequence[int] = (),
    *,
    read: Callable[[int, int], int] | None = None,
    object_address: int | None = None,
) -> int:
    """Run an expression, and return the unsigned word that is left on top of the stack.

    `arguments` are what `DW_OP_LLVM_arg` pushes. An expression without that operator starts with
    the first of them on its stack. `read(address, size)` gives memory's bytes as a number.
    """
    variadic = any(item.name == "DW_OP_LLVM_arg" for item in expression)
    stack = [] if variadic else [word % WORD for word in arguments[:1]]
    machine = Machine(stack, arguments, read, object_address)
    for item in expression:
        machine.run(item)
    if not stack:
        raise EvaluationError("the expression leaves nothing on the stack")
    return stack[-1]


@dataclass
class Machine:
    stack: list[int]
    arguments: Sequence[int] = ()
    read: Callable[[int, int], int] | None = None
    object_address: int | None = None

    def run(self, item: Operator) -> None:
        try:
            pushed = self._step(item)
        except IndexError:
            raise EvaluationError(f"{item.name} finds too few values") from None
        except ZeroDivisionError:
            raise EvaluationError(f"{item.name} divides by zero") from None
        self.stack += [value % WORD for value in pushed]

    def _step(self, item: Operator) -> list[int]:
        """Pop what the operator takes, and return what it pushes."""
        stack, pop = self.stack, self.stack.pop
        if (value := constant_of(item)) is not None:
            return [value]
        if item.name in UNARY:
            return [UNARY[item.name](pop())]
        if item.name in BINARY:
            return [BINARY[item.name](pop(-2), pop())]
        match item.name.removeprefix("DW_OP_"), *item.operands:
            case ["plus_uconst", int(offset)]:
                return [pop() + offset]
            case ["dup"]:
                return [stack[-1]]
            case ["over"]:
                return [stack[-2]]
            case ["pick", int(depth)]:
                return [stack[-1 - depth]]
            case ["swap"]:
                return [pop(-2)]
            case ["rot"]:
                return [pop(), pop(-2), pop()]
            case ["drop"]:
                pop()
                return []
            case ["deref"] if self.read:
                return [self.read(pop(), 8)]
            case ["deref_size", int(size)] if self.read and size <= 8:
                return [self.read(pop(), size)]
            case ["push_object_address"] if self.object_address is not None:
                return [self.object_address]
            case ["LLVM_arg", int(index)]:
                return [self.arguments[index]]
            case ["LLVM_convert", int(bits), encoding] if bits <= 64 and encoding in SIGNED:
                return [signed(pop(), bits)]
            case ["LLVM_convert", int(bits), encoding] if bits <= 64 and encoding in UNSIGNED:
                return [pop() % (1 << bits)]
            case ["nop" | "stack_value" | "LLVM_fragment", *_]:
                return []
        raise EvaluationError(f"{item.name} cannot be evaluated with what was given")
