"""Finds ways to use fewer and plainer constants, and fewer global variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.literals import plainer_constants
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Id, Instruction

ALTERNATIVES = 3  # Each value is offered this many replacements.


def value_to_similar(subject: Subject) -> Iterator[Opportunity]:
    """Replace a constant, undef or variable by another of its type."""
    families = defaultdict(list)
    for position, it in subject.editable_globals():
        if it.is_constant or it.op in ("OpUndef", "OpVariable"):
            families[it.type].append(position)
    for choice in range(ALTERNATIVES):
        for family in families.values():
            for kept in family[choice : choice + 1]:
                if subject.allow_undef or subject.instructions[kept].op != "OpUndef":
                    for position in reversed(family):
                        if position != kept:
                            yield partial(_to_similar, position, kept)


def constant_to_zero(subject: Subject) -> Iterator[Opportunity]:
    """Replace a composite or computed constant by zero, which frees its parts."""
    for position, constant in subject.editable_globals():
        if constant.is_constant and constant.ids():
            yield partial(_to_zero, position)


def scalar_to_zero_or_one(subject: Subject) -> Iterator[Opportunity]:
    """Give a scalar constant the value 0, or else 1. A Boolean becomes false."""
    for choice in range(2):
        for position, constant in subject.editable_globals():
            for plainer in plainer_constants(subject, constant)[choice : choice + 1]:
                yield partial(_redefine, position, plainer)


def interface_variable(subject: Subject) -> Iterator[Opportunity]:
    """Remove a variable from an entry point's list."""
    for position, instruction in subject.editable_globals():
        if instruction.op == "OpEntryPoint":
            # From the last, so that removing one leaves the others' slots as they were.
            for slot in range(len(instruction.operands) - 1, 1, -1):
                if type(instruction.operands[slot]) is Id:
                    yield partial(_unlist, position, slot)


def _to_similar(position: int, kept: int, draft: Draft) -> None:
    old, new = draft.get(position), draft.get(kept)
    if old and new:
        draft.substitute(old.result, new.result)
        draft.remove(position)


def _to_zero(position: int, draft: Draft) -> None:
    if constant := draft.get(position):
        draft.put(position, constant._replace(op="OpConstantNull", operands=()))


def _redefine(position: int, constant: Instruction, draft: Draft) -> None:
    if draft.is_intact(position):
        draft.put(position, constant)


def _unlist(position: int, slot: int, draft: Draft) -> None:
    draft.splice(position, slot, slot + 1)
