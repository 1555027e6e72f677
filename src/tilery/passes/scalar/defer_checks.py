"""Take what is seldom needed off the usual path of a subscript, of `int()` and of `exp`.

    j = wrap(i, n)          j = i
    check 0 <= j < n   ->   if not 0 <= j < n:
                                j = wrap(i, n)
                                check 0 <= j < n

Each is a statement and then a check, where one cheaper test shows that the check has nothing to do.
This comes late, since the other passes know the plain forms better.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from tilery.ir.build import abs_, block, eq, in_range, lt, not_
from tilery.ir.expressions import (
    Binary,
    Buffer,
    Const,
    Expr,
    Load,
    Math,
    Op,
    Reduce,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.statements import Allocate, Block, Check, Function, If, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements
from tilery.mathlib.exponentials import MODERATE

_EXPONENTIAL = {"exp", "exp2", "expm1", "sinh", "cosh"}


def defer_checks(function: Function) -> Function:
    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Block):
            return stmt
        out: list[Stmt] = []
        changed = False
        for inner in stmt.body:
            if isinstance(inner, Check) and (count := _count_implied(out, inner)):
                all_checks = block(*out[-count:], inner)
                out[-count:] = [If(not_(inner.condition), all_checks, rare=True, loc=inner.loc)]
                changed = True
            elif out and isinstance(inner, Check) and (deferred := _defer(out[-1], inner)):
                out[-1:], changed = deferred, True
            else:
                out.append(inner)
        return replace(stmt, body=tuple(out)) if changed else stmt

    return with_body(function, rewrite_statements(function.body, rule))


def _count_implied(before: Sequence[Stmt], check: Check) -> int:
    """Return how many of the last statements only check that a number in a range is finite."""
    match check.condition:
        case Binary(
            Op.AND, Binary(Op.LE | Op.LT, Const(low), Var() as x), Binary(Op.LT, same, Const(high))
        ) if x == same and x.type.is_float and x.type.lanes == 1 and math.isfinite(high - low):
            implied = (eq(x, x), lt(abs_(x), math.inf))
            found = takewhile(
                lambda stmt: isinstance(stmt, Check) and stmt.condition in implied, reversed(before)
            )
            return len(list(found))
    return 0


def _defer(first: Stmt, check: Check) -> list[Stmt] | None:
    match first, check.condition:
        case Let(var, Binary(Op.WRAP, index, extent)), _ if var.type == INDEX:
            if check.condition != in_range(var, extent):
                return None
            # A subscript that is in range as it stands does not wrap.
            cell = Buffer(var.name, INDEX)
            wrapping = block(first, check, Store(cell, (), var))
            test = If(not_(in_range(Load(cell), extent)), wrapping, rare=True, loc=check.loc)
            result = replace(first, value=Load(cell))
            return [Allocate(cell), Store(cell, (), index, loc=first.loc), test, result]
        case Let(var, Math(name, (x,))), condition if name in _EXPONENTIAL:
            if _holds_if_finite(condition, var):
                # `exp` branches on the same test, and LLVM joins the two.
                large = lt(MODERATE[x.type.bits], abs_(x))
                anywhere = large if x.type.lanes == 1 else Reduce(Op.OR, large)
                return [first, If(anywhere, block(check), rare=True, loc=check.loc)]
    return None


def _holds_if_finite(condition: Expr, value: Var) -> bool:
    match condition:
        case Binary(Op.OR, a, b):
            return _holds_if_finite(a, value) or _holds_if_finite(b, value)
        case Unary(UnaryOp.NOT, Binary(Op.AND, first, _)):
            return first == eq(abs_(value), math.inf)
    return False
