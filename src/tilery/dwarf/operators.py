"""Defines the operators that Tilery knows, and their arithmetic on 64-bit words."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

WORD = 1 << 64
# An integer's encoding may be given by name or by number.
SIGNED = ("DW_ATE_signed", 5, "DW_ATE_signed_char", 6)
UNSIGNED = ("DW_ATE_unsigned", 7, "DW_ATE_unsigned_char", 8)
CONVERT = "DW_OP_LLVM_convert"


@dataclass(frozen=True, slots=True)
class Operator:
    name: str  # This is the full name, such as "DW_OP_plus_uconst".
    # Each is an unsigned word, or a name such as "DW_ATE_signed".
    operands: tuple[int | str, ...] = ()

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, int))


Expression = tuple[Operator, ...]


def op(name: str, *operands: int) -> Operator:
    """Make an operator from its short name. Operands wrap around."""
    return Operator(f"DW_OP_{name}", tuple(operand % WORD for operand in operands))


def signed(word: int, bits: int = 64) -> int:
    """Return the low bits of a word, read as two's complement."""
    sign = 1 << bits >> 1
    return (word + sign) % (1 << bits) - sign


def constant(value: int) -> Operator:
    return op("consts" if signed(value) < 0 else "constu", value)


def constant_of(item: Operator) -> int | None:
    """Return the word that an operator pushes, if it is always the same."""
    if item.name in ("DW_OP_constu", "DW_OP_consts"):
        return item.numbers[0]
    return _LITERALS.get(item.name)


def _divide(a: int, b: int) -> int:
    a, b = signed(a), signed(b)
    quotient = abs(a) // abs(b)
    return quotient if (a < 0) == (b < 0) else -quotient


def _comparison(holds: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    return lambda a, b: int(holds(signed(a), signed(b)))


_LITERALS = {f"DW_OP_lit{value}": value for value in range(32)}

COMPARISONS = {
    f"DW_OP_{name}": _comparison(getattr(operator, name))
    for name in ("eq", "ne", "lt", "le", "gt", "ge")
}

# These take unsigned words. Their results are yet to be wrapped.
UNARY: dict[str, Callable[[int], int]] = {
    "DW_OP_abs": lambda a: abs(signed(a)),
    "DW_OP_neg": operator.neg,
    "DW_OP_not": operator.invert,
}
BINARY: dict[str, Callable[[int, int], int]] = {
    "DW_OP_plus": operator.add,
    "DW_OP_minus": operator.sub,
    "DW_OP_mul": operator.mul,
    "DW_OP_div": _divide,
    "DW_OP_mod": operator.mod,  # This is unsigned, as in gdb.
    "DW_OP_and": operator.and_,
    "DW_OP_or": operator.or_,
    "DW_OP_xor": operator.xor,
    "DW_OP_shl": lambda a, b: a << min(b, 64),
    "DW_OP_shr": lambda a, b: a >> min(b, 64),
    "DW_OP_shra": lambda a, b: signed(a) >> min(b, 64),
    **COMPARISONS,
}
ARITHMETIC = frozenset({*UNARY, *BINARY, "DW_OP_plus_uconst"})

# This gives the number of operands of each known operator.
ARITY: dict[str, int] = {
    **dict.fromkeys([*UNARY, *BINARY, *_LITERALS], 0),
    "DW_OP_constu": 1,
    "DW_OP_consts": 1,
    "DW_OP_plus_uconst": 1,
    "DW_OP_dup": 0,
    "DW_OP_drop": 0,
    "DW_OP_over": 0,
    "DW_OP_pick": 1,
    "DW_OP_swap": 0,
    "DW_OP_rot": 0,
    "DW_OP_deref": 0,
    "DW_OP_deref_size": 1,
    "DW_OP_push_object_address": 0,
    "DW_OP_nop": 0,
    "DW_OP_stack_value": 0,
    "DW_OP_LLVM_arg": 1,
    "DW_OP_LLVM_convert": 2,
    "DW_OP_LLVM_fragment": 2,
}


def length(expression: Sequence[Operator]) -> tuple[int, int]:
    """Return the number of operators, and the number of words with their operands."""
    return len(expression), sum(1 + len(item.operands) for item in expression)


def is_shorter(new: Sequence[Operator], old: Sequence[Operator]) -> bool:
    """Return whether `new` has fewer operators or fewer words, and more of neither."""
    new_length, old_length = length(new), length(old)
    return new_length != old_length and all(map(operator.le, new_length, old_length))
