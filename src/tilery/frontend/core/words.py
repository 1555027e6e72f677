"""Converts between a slot and the 64-bit word in which the run-time library keeps it."""

from __future__ import annotations

from tilery.frontend.core import expr_builders
from tilery.ir.expressions import Bitcast, Expr
from tilery.ir.types import ADDRESS, BOOL, INDEX, OWNER, UINT8, Type


def to_word(slot: Expr) -> Expr:
    """Return a word that has the slot's bits at its low end."""
    if slot.type == OWNER:
        slot = Bitcast(slot, type=ADDRESS)
    elif slot.type.is_float:
        slot = Bitcast(slot, type=Type("uint", slot.type.bits))
    return expr_builders.cast(slot, INDEX)


def from_word(word: Expr, type_: Type) -> Expr:
    """Return the slot whose bits are at the low end of a word."""
    if type_ == OWNER:
        return Bitcast(expr_builders.cast(word, ADDRESS), type=OWNER)
    if type_.is_float:
        return Bitcast(expr_builders.cast(word, Type("uint", type_.bits)), type=type_)
    return expr_builders.cast(expr_builders.cast(word, UINT8) if type_ == BOOL else word, type_)
