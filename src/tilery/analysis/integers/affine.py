"""Finds which expressions are quasi-affine, and of what.

An expression is taken apart down to its *atoms*: variables, and whatever else is not affine. If
every atom is a loop counter or a parameter within `PARAMETER_LIMIT`, and the gain is within
`GAIN_LIMIT`, then nothing overflows, and isl's exact integers agree with the machine's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from tilery.ir.build import cast
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.types import BOOL, INDEX

PARAMETER_LIMIT = 1 << 40
GAIN_LIMIT = 1 << 14

COMPARISONS = frozenset({Op.LT, Op.LE, Op.EQ, Op.NE, Op.IN_RANGE})
_PIECEWISE = frozenset({Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.WRAP})


def operands(expr: Expr) -> tuple[Expr, ...] | None:
    """Return what an index or a condition is an affine function of, or None for an atom."""
    if isinstance(expr, Const):
        return ()
    if expr.type == BOOL:
        match expr:
            case Unary(UnaryOp.NOT, value):
                return (value,)
            case Binary(Op.AND | Op.OR, a, b):
                return a, b
            case Binary(op, a, b) if op in COMPARISONS and a.type == INDEX:
                return a, b
        return None
    match expr:
        case Unary(UnaryOp.NEG | UnaryOp.ABS, value):
            return (value,)
        case Binary(op, a, b) if op in _PIECEWISE:
            return a, b
        case Binary(Op.MUL, Const(), value) | Binary(Op.MUL, value, Const()):
            return (value,)
        case Binary(Op.FLOORDIV | Op.MOD, value, Const(divisor)) if 0 < divisor <= GAIN_LIMIT:
            return (value,)
        case Select(condition, then, otherwise):
            return condition, then, otherwise
    return None


def atoms(expr: Expr) -> Iterator[Expr]:
    """Yield the parts that are not affine. A condition comes as the index 0 or 1."""
    parts = operands(expr)
    if parts is None:
        yield cast(expr, INDEX)
    for part in parts or ():
        yield from atoms(part)


def gain(expr: Expr, of_atom: Callable[[Expr], float] = lambda _: 1) -> float:
    """Return how many times `PARAMETER_LIMIT` the expression, or any part of it, can be."""
    if isinstance(expr, Const):
        return abs(expr.value) / PARAMETER_LIMIT
    parts = operands(expr)
    if parts is None:
        return of_atom(expr)
    gains = [gain(part, of_atom) for part in parts]
    match expr:
        case Binary(Op.MUL, Const(factor), _) | Binary(Op.MUL, _, Const(factor)):
            return gains[0] * max(abs(factor), 1)
        case Binary(Op.ADD | Op.SUB | Op.WRAP):
            return sum(gains)
    return max(gains)


def is_affine(expr: Expr, known: Callable[[Expr], bool]) -> bool:
    """Return whether an index or a condition is affine in known atoms, and cannot overflow."""
    found = _atoms_if_bounded(expr)
    return found is not None and all(map(known, found))


@lru_cache(4096)  # The scheduler asks about the same subscripts again and again.
def _atoms_if_bounded(expr: Expr) -> tuple[Expr, ...] | None:
    is_bounded = expr.type in (INDEX, BOOL) and gain(expr) <= GAIN_LIMIT
    return tuple(dict.fromkeys(atoms(expr))) if is_bounded else None


def conjuncts(condition: Expr) -> list[Expr]:
    """Return the conditions that `&` joins."""
    if isinstance(condition, Binary) and condition.op is Op.AND:
        return conjuncts(condition.a) + conjuncts(condition.b)
    return [condition]
