"""Simplifies a whole expression, and keeps the kind of location that it describes.

LLVM tells the kind from an expression's last operator, leaving fragments and tags aside:

    nothing, an argument, an entry value    the variable is that value, or is in its register
    stack_value                             the variable is the value on the stack
    deref                                   it is in memory, at the address before the `deref`
    arithmetic                              it is in memory, at the address on the stack

So `plus_uconst 8, constu 8, minus` becomes `plus_uconst 0`, and not the empty expression.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from tilery.dwarf.conversions import drop_conversions
from tilery.dwarf.operators import ARITHMETIC, Expression, Operator, constant_of, is_shorter, op
from tilery.dwarf.patterns import PATTERNS
from tilery.dwarf.rewriter import Rewriter

# The first four count the bytes of the operators after them. The others join several locations.
_UNTOUCHABLE = {
    f"DW_OP_{name}"
    for name in ("bra", "skip", "entry_value", "GNU_entry_value", "piece", "bit_piece")
}
_ANNOTATIONS = {"DW_OP_LLVM_fragment", "DW_OP_LLVM_tag_offset"}
_REMOVABLE = {*ARITHMETIC, "DW_OP_nop", "DW_OP_swap"}


def simplify(expression: Iterable[Operator], max_rewrites: int | None = None) -> Expression:
    """Return an expression for the same location that is shorter, or else the same expression."""
    old = tuple(expression)
    if any(item.name in _UNTOUCHABLE for item in old) or _has_entry_block(old):
        return old
    new = _rewritten(old, max_rewrites)
    if _ends_in_address(old) and not _ends_in_address(new):
        end = _end_of_code(new)
        new = (*new[:end], op("plus_uconst", 0), *new[end:])
    return new if is_shorter(new, old) else old


def _rewritten(expression: Expression, limit: int | None) -> Expression:
    """Apply the patterns and drop conversions, in turn, until neither helps."""
    rewriter, spent = Rewriter(PATTERNS), 0
    while spent != limit:
        expression, count = rewriter.rewrite(expression, None if limit is None else limit - spent)
        if spent + count != limit and (shorter := drop_conversions(expression)) != expression:
            expression, count = shorter, count + 1
        if not count:
            break
        spent += count
    return expression


def _has_entry_block(expression: Expression) -> bool:
    """Return whether an entry value covers operators, and not only the implicit register."""
    return any(
        item.name == "DW_OP_LLVM_entry_value"
        and (item.operands != (1,) or following.name == "DW_OP_LLVM_arg")
        for item, following in pairwise(expression)
    )


def _end_of_code(expression: Expression) -> int:
    end = len(expression)
    while end and expression[end - 1].name in _ANNOTATIONS:
        end -= 1
    return end


def _ends_in_address(expression: Expression) -> bool:
    """Return whether arithmetic at the end makes this a location in memory."""
    last = expression[: _end_of_code(expression)][-1:]
    return any(item.name in _REMOVABLE or constant_of(item) is not None for item in last)
