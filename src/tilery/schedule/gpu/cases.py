"""Finds what an update comes to in each case of the conditions that need no state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product

from tilery.ir.expressions import Binary, Cast, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.types import BOOL
from tilery.schedule.gpu.recurrences import Recurrence

_MAX_FLAGS = 6

Case = Mapping[Expr, bool]  # It gives the outcome of each test.


def tests_in(recurrence: Recurrence, expr: Expr) -> Iterator[Expr]:
    """Yield the Booleans that decide a value, and that are not made of other Booleans."""
    definition = recurrence.definitions.get(expr, expr)
    if _is_connective(definition) or isinstance(definition, Select):
        parts = definition.children
    elif expr.type == BOOL:
        yield from () if isinstance(expr, Const) else (expr,)
        return
    else:
        parts = () if recurrence.is_free(expr) and not _counts(definition) else definition.children
    for part in parts:
        assert isinstance(part, Expr)
        yield from tests_in(recurrence, part)


def cases_of(flags: list[Expr]) -> list[Case] | None:
    """Return every combination of the flags' values, or None if there are too many."""
    if len(flags) > _MAX_FLAGS:
        return None
    outcomes = product((False, True), repeat=len(flags))
    return [dict(zip(flags, values, strict=True)) for values in outcomes]


def holds(recurrence: Recurrence, test: Expr, case: Case) -> bool:
    """Return the value of a Boolean, all of whose `tests_in` the case gives."""
    if test in case:
        return case[test]
    match recurrence.definitions.get(test, test):
        case Const(value):
            return bool(value)
        case Unary(_, inner):
            return not holds(recurrence, inner, case)
        case Binary(op, a, b):
            x, y = holds(recurrence, a, case), holds(recurrence, b, case)
            return {Op.AND: x and y, Op.OR: x or y, Op.XOR: x != y}[op]
        case Select(condition, then, otherwise):
            return holds(
                recurrence, then if holds(recurrence, condition, case) else otherwise, case
            )
    raise AssertionError("the case lacks a test")


def resolved(recurrence: Recurrence, expr: Expr, case: Case) -> Expr:
    """Return a value without the selects that the case decides."""
    match recurrence.definitions.get(expr, expr):
        case Select(condition, then, otherwise):
            chosen = then if holds(recurrence, condition, case) else otherwise
            return resolved(recurrence, chosen, case)
        case Cast(test) as count if _counts(count):
            return Const(int(holds(recurrence, test, case)), type=count.type)
        case Binary(op, a, b) if expr.type != BOOL and not recurrence.is_free(expr):
            return Binary(op, resolved(recurrence, a, case), resolved(recurrence, b, case))
    return expr


def _counts(expr: Expr) -> bool:
    return isinstance(expr, Cast) and expr.value.type == BOOL and expr.type.is_integer


def _is_connective(expr: Expr) -> bool:
    match expr:
        case Unary(UnaryOp.NOT) | Binary(Op.AND | Op.OR | Op.XOR):
            return expr.type == BOOL
    return False
