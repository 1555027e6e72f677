"""The value of an expression, where the values of its parts are known."""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.integers.constants import fold
from tilery.ir.expressions import Binary, Bitcast, Cast, Const, Expr, Select, Unary
from tilery.ir.types import ADDRESS, INDEX


def evaluate(expr: Expr, known: Callable[[Expr], Const | None]) -> Const | None:
    """None if it rests on anything else. Addresses are plain integers."""
    if isinstance(expr, Const):
        return Const(expr.value) if expr.type == ADDRESS else expr
    if found := known(expr):
        return found
    match expr:
        case Binary(op, a, b):
            left, right = evaluate(a, known), evaluate(b, known)
            return fold(Binary(op, left, right)) if left and right else None
        case Unary(op, value) if operand := evaluate(value, known):
            return fold(Unary(op, operand))
        case Cast(value) | Bitcast(value) if ADDRESS in (expr.type, value.type):
            return evaluate(value, known) if INDEX in (expr.type, value.type) else None
        case Cast(value) if operand := evaluate(value, known):
            return fold(Cast(operand, type=expr.type))
        case Select(condition, then, otherwise) if holds := evaluate(condition, known):
            return evaluate(then if holds.value else otherwise, known)
    return None
