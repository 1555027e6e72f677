"""Test masked lanes for overflow only once some operand is large.

    check ~active | mul_fits(k, 3)   ->   if any lane of k is beyond 60 bits:
                                              check ~active | mul_fits(k, 3)

The screen needs no mask, and one test serves all of a loop's vectors.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from tilery.analysis.effects import effects
from tilery.ir.build import add, and_, block, ne, or_
from tilery.ir.expressions import Binary, Const, Expr, Op, Reduce
from tilery.ir.statements import Check, Function, If, Stmt
from tilery.ir.types import INT64
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements


def screen_overflow(function: Function) -> Function:
    if not effects(function.body).has_vectors:
        return function

    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Check) or stmt.condition.type.lanes == 1:
            return stmt
        terms = list(_alternatives(stmt.condition))
        screen = next(filter(None, map(_may_overflow, terms)), None) if terms[1:] else None
        return If(screen, block(stmt), rare=True, loc=stmt.loc) if screen else stmt

    return with_body(function, rewrite_statements(function.body, rule))


def _alternatives(condition: Expr) -> Iterator[Expr]:
    match condition:
        case Binary(Op.OR, left, right):
            yield from _alternatives(left)
            yield from _alternatives(right)
        case _:
            yield condition


def _may_overflow(test: Expr) -> Expr | None:
    """Return a scalar that is false only if this test of overflow holds in every lane."""
    match test:
        case Binary(Op.ADD_FITS | Op.SUB_FITS | Op.MUL_FITS as op, a, b) if a.type.scalar == INT64:
            pass
        case _:
            return None
    varying = [x for x in (a, b) if not isinstance(x, Const)]
    fixed_bits = sum(int(x.value).bit_length() for x in (a, b) if isinstance(x, Const))
    if not varying or fixed_bits > 32:
        return None
    bits = (62 - fixed_bits) // len(varying) if op is Op.MUL_FITS else 61
    shifted = reduce(or_, (add(x, 1 << bits) for x in varying))
    return Reduce(Op.OR, ne(and_(shifted, -(2 << bits)), 0))
