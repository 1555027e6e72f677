"""Lists the simplifications. Each keeps the value modulo 2**64, and shortens the expression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from tilery.dwarf.evaluation import EvaluationError, Machine
from tilery.dwarf.operators import (
    ARITHMETIC,
    BINARY,
    COMPARISONS,
    WORD,
    Operator,
    constant,
    constant_of,
    is_shorter,
    op,
    signed,
)
from tilery.dwarf.rewriter import Match
from tilery.dwarf.sums import collect_terms

_FOLDING_WINDOW = 32  # Folding at most this many operators keeps the rewriter's time linear.

# With this right operand, an operator does nothing.
_NEUTRAL = {
    **{f"DW_OP_{name}": 0 for name in ("plus", "minus", "or", "xor", "shl", "shr", "shra")},
    "DW_OP_mul": 1,
    "DW_OP_div": 1,
    "DW_OP_and": WORD - 1,
}
_SELF_INVERSE = {"DW_OP_neg", "DW_OP_not", "DW_OP_swap"}
_BITWISE = {"DW_OP_and", "DW_OP_or", "DW_OP_xor"}
_LARGEST_DIVISOR = (1 << 31) - 1  # This fits the words of a 32-bit target too.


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
        if item.name not in ARITHMETIC and constant_of(item) is None:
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


def merge_masks(queue: Sequence[Operator]) -> Match | None:
    """Rewrite a run of `not`, and of `and`, `or` and `xor` with constants, as at most two.

    Each bit is kept, flipped, cleared or set, so the results for no bits and for all tell which.
    """
    run: list[Operator] = []
    of_none, of_all = 0, WORD - 1
    for operators, name, mask in _bitwise_steps(islice(queue, _FOLDING_WINDOW)):
        run += operators
        of_none, of_all = BINARY[name](of_none, mask), BINARY[name](of_all, mask)
    if of_none & ~of_all:
        steps = [("and", of_none ^ of_all), ("xor", of_none)]
    else:
        steps = [("and", of_all), ("or", of_none)]
    merged: list[Operator] = []
    for name, mask in steps:
        if (name, mask) == ("xor", WORD - 1):
            merged.append(op("not"))
        elif mask != _NEUTRAL[f"DW_OP_{name}"]:
            merged += [constant(mask), op(name)]
    return Match(len(run), merged) if is_shorter(merged, run) else None


def _bitwise_steps(operators: Iterator[Operator]) -> Iterator[tuple[list[Operator], str, int]]:
    """Yield the operators, the operation and the constant of each leading bitwise step."""
    for first in operators:
        if first.name == "DW_OP_not":
            yield [first], "DW_OP_xor", WORD - 1
            continue
        mask, second = constant_of(first), next(operators, first)
        if mask is None or second.name not in _BITWISE:
            return
        yield [first, second], second.name, mask


def merge_divisions(queue: Sequence[Operator]) -> Match | None:
    """Join two shifts to the right, two divisions, or a division and a negation."""
    match list(islice(queue, 4)):
        case [first, operation, second, following]:
            a, b = constant_of(first), constant_of(second)
            if a is None or b is None:
                return None
            if operation == following and operation in (op("shr"), op("shra")) and a + b < 64:
                return Match(4, [constant(a + b), operation])
            # Only a division by -1 overflows, and that would not carry over to the second.
            divides = following == op("div") or (following == op("mul") and signed(b) == -1)
            fits = 1 < abs(signed(a)) <= abs(signed(a) * signed(b)) <= _LARGEST_DIVISOR
            if operation == op("div") and divides and fits:
                return Match(4, [constant(a * b), operation])
    return None


def compare_with_zero(queue: Sequence[Operator]) -> Match | None:
    """Push a zero to compare with by `lit0`, the only literal that LLVM accepts."""
    match list(islice(queue, 2)):
        case [Operator("DW_OP_constu" | "DW_OP_consts", (0,)), test] if test.name in COMPARISONS:
            return Match(1, [op("lit0")])
    return None


PATTERNS = (
    merge_fragments,
    fold_constants,
    drop_identities,
    merge_masks,
    merge_divisions,
    compare_with_zero,
    collect_terms,
)
