"""Recognises a check within a `try`, which is a branch that jumps to the handler."""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.ir.build import not_
from tilery.ir.expressions import Expr, Unary, UnaryOp
from tilery.ir.statements import If, Stmt


def handled_check(stmt: Stmt) -> Expr | None:
    """Return the condition on which the code goes on, if it is a rare branch that never does."""
    if not (isinstance(stmt, If) and stmt.rare):
        return None
    if stmt.otherwise.body or effects(stmt.then).falls_through:
        return None
    test = stmt.condition
    return test.value if isinstance(test, Unary) and test.op is UnaryOp.NOT else not_(test)
