"""Removes the integer conversions that change nothing. LLVM writes each cast as two of them.

    to u64, to u32                          ->    to u32
    to s8, to s32, to s32, to s64           ->    to s8, to s64
    eq, to u1, to u32, stack_value          ->    eq, stack_value
    to u8, to u32, stack_value              ->    constu 255, and, stack_value

An expression does not say how it will be lowered, so a change must be right in both of LLVM's
ways. For DWARF 5, each conversion gives the value a type. For DWARF 4, a conversion does nothing
unless it is wider than the one before, however far back that is. The two are then one extension,
with the sign of the second.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tilery.dwarf.operators import (
    COMPARISONS,
    CONVERT,
    SIGNED,
    UNSIGNED,
    Expression,
    Operator,
    constant_of,
    op,
)

_WIDEST = 128
_LONGEST_RUN = 16  # The search is cubic in the length of a run.
_NARROWEST_ADDRESS = 32  # A value without a type has at least this many bits.
_EXTENDING = ("DW_ATE_signed", 5, "DW_ATE_unsigned", 7)  # DWARF 4's lowering knows only these.

# Each bit is the index of the input's bit that it copies, or None if it is zero.
Bits = tuple[int | None, ...]


class _Effect(NamedTuple):
    typed: Bits  # This is the result in DWARF 5.
    untyped: Bits  # This is the result in DWARF 4.
    next_extension: int | None  # In DWARF 4, the next conversion extends from this width.


def drop_conversions(expression: Expression) -> Expression:
    """Return the expression with each run of conversions as short as its effect allows."""
    conversions = [item for item in expression if item.name == CONVERT]
    if not conversions or not all(map(_is_to_integer, conversions)):
        return expression
    result: list[Operator] = []
    pending, position, passed = None, 0, 0
    for is_run, group in groupby(expression, lambda item: item.name == CONVERT):
        run = tuple(group)
        position += len(run)
        if is_run:
            is_result = not passed and expression[position : position + 1] == (op("stack_value"),)
            passed += len(run)
            following = conversions[passed].numbers[0] if passed < len(conversions) else 0
            bits = _known_bits(result[-2:])
            effect = _effect(run, bits, pending, following)
            run = _shortened(run, bits, pending, following)
            run = _as_mask(run, bits, effect) if is_result and not following else run
            pending = effect.next_extension
        result += run
    return tuple(result)


def _is_to_integer(conversion: Operator) -> bool:
    return 0 < conversion.numbers[0] <= _WIDEST and conversion.operands[1] in SIGNED + UNSIGNED


def _known_bits(before: Sequence[Operator]) -> Bits:
    """Return the bits of the value that these operators leave."""
    mask = -1
    match before:
        case [*_, last] if last.name in COMPARISONS:
            mask = 1
        case [first, Operator("DW_OP_and")]:
            value = constant_of(first)
            mask = value if value is not None and value < 1 << _NARROWEST_ADDRESS - 1 else -1
    return tuple(bit if mask >> bit & 1 else None for bit in range(_WIDEST))


def _extended(bits: Bits, width: int, is_signed: bool) -> Bits:
    return bits[:width] + (bits[width - 1] if is_signed else None,) * (_WIDEST - width)


def _effect(run: Expression, bits: Bits, pending: int | None, following: int) -> _Effect:
    """Return what a run does between conversions to the widths `pending` and `following`."""
    typed = untyped = bits
    for item in run:
        width, encoding = item.numbers[0], item.operands[1]
        typed = _extended(typed, width, encoding in SIGNED)
        if pending is None or pending >= width:
            pending = width
            continue
        if encoding in _EXTENDING:
            untyped = _extended(untyped, pending, encoding in SIGNED)
        pending = None
    return _Effect(typed, untyped, pending if pending and pending < following else None)


def _shortened(run: Expression, bits: Bits, pending: int | None, following: int) -> Expression:
    effect = _effect(run, bits, pending, following)
    while len(run) <= _LONGEST_RUN:
        same = (cut for cut in _cuts(run) if _effect(cut, bits, pending, following) == effect)
        if (shorter := next(same, None)) is None:
            break
        run = shorter
    return run


def _cuts(run: Expression) -> Iterator[Expression]:
    """Yield the run without each stretch, the longest first. The last gives the type, and stays."""
    for count in reversed(range(1, len(run))):
        for start in range(len(run) - count):
            yield run[:start] + run[start + count :]


def _as_mask(run: Expression, bits: Bits, effect: _Effect) -> Expression:
    """Replace an expression's only conversions, which give its result, by a mask or by nothing."""
    if run[-1].numbers[0] > _NARROWEST_ADDRESS or effect.typed != effect.untyped:
        return run
    if effect.typed == bits:
        return ()
    width = run[0].numbers[0]
    is_mask = len(run) > 1 and effect.typed == _extended(bits, width, is_signed=False)
    return (op("constu", (1 << width) - 1), op("and")) if is_mask else run
