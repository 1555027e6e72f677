"""Let a running `min` or `max` of floats take its terms in any order, where nothing shows it.

    e = max(e, abs(d))   ->   e = max(e, abs(d)), relaxed

Python's `max` keeps the first of equal values, which shows only between 0.0 and -0.0. So terms that
are never -0.0, such as the errors in a test of convergence, may be reordered.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.expressions import Binary, Cast, Expr, Load, Op, Unary, UnaryOp, Var
from tilery.ir.statements import Call, Function, Let, Stmt, Store
from tilery.ir.visit import rewrite_statements


def relax_extrema(function: Function) -> Function:
    unsigned: dict[str, bool] = {}  # Each name stands for its latest let.

    def never_minus_zero(term: Expr) -> bool:
        match term:
            case Var(name):
                return unsigned.get(name, False)
            case Unary(UnaryOp.ABS):
                return True
            case Unary(UnaryOp.SQRT, value):
                return never_minus_zero(value)
            case Cast(value):
                # Narrowing takes a small negative number to -0.0.
                widened = value.type.bits <= term.type.bits and never_minus_zero(value)
                return widened or not value.type.is_float
            case Binary(Op.MUL, a, b):
                return a == b
            case Binary(Op.ADD, a, b):
                return never_minus_zero(a) or never_minus_zero(b)
        return False

    def rule(stmt: Stmt) -> Stmt:
        match stmt:
            case Call(results):
                unsigned.update((var.name, False) for var in results)
            case Let(var, value):
                unsigned[var.name] = never_minus_zero(value)
            case Store(buffer, indices, Binary(Op.MIN | Op.MAX, own, term, False) as value) if (
                term.type.is_float and own == Load(buffer, indices) and never_minus_zero(term)
            ):
                return replace(stmt, value=replace(value, relaxed=True))
        return stmt

    body = rewrite_statements(function.body, rule)
    return function if body is function.body else replace(function, body=body)
