"""Lists the simplifications. Each keeps the value modulo 2**64, and shortens the expression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tilery.dwarf.evaluation import EvaluationError, Machine
from tilery.dwarf.operators import (
    BINARY,
    SIGNED,
    UNARY,
    UNSIGNED,
    WORD,
    Expression,
    Operator,
    constant,
    constant_of,
    op,
    signed,
)
from tilery.dwarf.rewriter import Match, Rewriter

# These count the bytes of the operators after them, which therefore must stay as they are.
_POSITIONAL = {"DW_OP_bra", "DW_OP_skip", "DW_OP_entry_value", "DW_OP_GNU_entry_value"}
_ARITHMETIC = {*UNARY, *BINARY, "DW_OP_plus_uconst"}
_FOLDING_WINDOW = 32  # Folding at most this many operators keeps the rewriter's time linear.

# With this right operand, an operator does nothing.
_NEUTRAL = {
    **{f"DW_OP_{name}": 0 for name in ("plus", "minus", "or", "xor", "shl", "shr", "shra")},
    "DW_OP_mul": 1,
    "DW_OP_div": 1,
    "DW_OP_and": WORD - 1,
}
_SELF_INVERSE = {"DW_OP_neg", "DW_OP_not", "DW_OP_swap"}


def merge_fragments(queue: Sequence[Operator]) -> Match | None:
    """Join two fragments. The offsets add up, and the size is that of the first."""
    pair = list(islice(queue, 2))
    if [item.name for item in pair] != ["DW_OP_LLVM_fragment"] * 2:
        return None
    (inner_offset, size), (outer_offset, _) = (item.numbers for item in pair)
    return Match(2, [op("LLVM_fragment", inner_offset + outer_offset, size)])


def fold_constants(queue: Sequence[Operator]) -> Match | None:
    """Fold the longest run of arithmetic on constants alone that leaves one value."""
    machine, match = Machine([]), None
    for length, item in enumerate(islice(queue, _FOLDING_WINDOW), 1):
        if item.name not in _ARITHMETIC and constant_of(item) is None:
            break
        if item.name == "DW_OP_mod" and any(signed(word) < 0 for word in machine.stack[-2:]):
            break  # Debuggers disagree about its sign.
        try:
            machine.run(item)
        except EvaluationError:
            break
        if length > 1 and len(machine.stack) == 1:
            match = Match(length, [constant(machine.stack[0])])
    return match


def drop_identities(queue: Sequence[Operator]) -> Match | None:
    """Remove `x + 0`, `x * 1`, `--x` and their like."""
    first, *rest = islice(queue, 2)
    if first in (op("plus_uconst", 0), op("nop")):
        return Match(1)
    for second in rest:
        neutral = second.name in _NEUTRAL and constant_of(first) == _NEUTRAL[second.name]
        if neutral or (first == second and first.name in _SELF_INVERSE):
            return Match(2)
    return None


def drop_conversions(queue: Sequence[Operator]) -> Match | None:
    """Remove an integer conversion if the next is to the same width.

    For DWARF 4, LLVM reads a widening pair as one extension, whose sign must not change.
    """
    run = list(islice(queue, 3))
    if [item.name for item in run] != ["DW_OP_LLVM_convert"] * 3:
        return None
    encodings = {item.operands[1] for item in run}
    first, idle, last = (item.numbers[0] for item in run)
    if idle == last and encodings <= {*SIGNED, *UNSIGNED} and (first > idle or len(encodings) == 1):
        return Match(3, run[::2])
    return None


def add_to_argument(queue: Sequence[Operator]) -> Match | None:
    """Rewrite `c + x` as `x + c`, which has an operator of its own."""
    match list(islice(queue, 3)):
        case [first, Operator("DW_OP_LLVM_arg") as argument, Operator("DW_OP_plus")]:
            if (value := constant_of(first)) is not None and signed(value) >= 0:
                return Match(3, [argument, op("plus_uconst", value)])
    return None


def collapse_chains(queue: Sequence[Operator]) -> Match | None:
    """Rewrite a run of additions of constants, and products with them, as one `x * a + b`."""
    chain: list[Operator] = []
    factor, offset = 1, 0
    for operators, times, plus in _affine_steps(iter(queue)):
        chain += operators
        factor, offset = factor * times % WORD, (offset * times + plus) % WORD
    collapsed = [] if factor == 1 else [constant(factor), op("mul")]
    if offset:
        negative = signed(offset) < 0
        collapsed += [constant(-offset), op("minus")] if negative else [op("plus_uconst", offset)]
    return Match(len(chain), collapsed) if _is_shorter(collapsed, chain) else None


def _affine_steps(operators: Iterator[Operator]) -> Iterator[tuple[list[Operator], int, int]]:
    """Yield the operators, a and b of each leading step that takes x to `x * a + b`."""
    for first in operators:
        if first.name == "DW_OP_plus_uconst":
            yield [first], 1, first.numbers[0]
            continue
        if (value := constant_of(first)) is None or (second := next(operators, None)) is None:
            return
        match second.name:
            case "DW_OP_plus":
                yield [first, second], 1, value
            case "DW_OP_minus":
                yield [first, second], 1, -value
            case "DW_OP_mul":
                yield [first, second], value, 0
            case "DW_OP_shl" if value < 64:
                yield [first, second], 1 << value, 0
            case _:
                return


def _is_shorter(new: Sequence[Operator], old: Sequence[Operator]) -> bool:
    """In operators or in words, and longer in neither."""
    saved_operators = len(old) - len(new)
    saved_words = saved_operators + sum(len(item.operands) for item in old)
    saved_words -= sum(len(item.operands) for item in new)
    return min(saved_operators, saved_words) >= 0 and saved_operators + saved_words > 0


PATTERNS = (
    merge_fragments,
    fold_constants,
    drop_identities,
    drop_conversions,
    add_to_argument,
    collapse_chains,
)


def simplify(expression: Iterable[Operator], max_rewrites: int | None = None) -> Expression:
    operators = tuple(expression)
    if any(item.name in _POSITIONAL for item in operators):
        return operators
    return Rewriter(PATTERNS).simplify(operators, max_rewrites)
