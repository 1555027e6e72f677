"""Lets a guard take over the jumps by which a nest goes to a handler, as it does checks.

for i in range(n):                       if n <= len(a):
    if i >= len(a): exit except   ->         (the optimised nest, with no exit)
    a[i] = 0                             else:
                                             (the nest as written)
"""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.analysis.handled_checks import handled_check
from tilery.ir.statements import Check, For, Stmt
from tilery.ir.visit import rewrite_statements, statements


class _Jump(Exception):
    """Marks a check that stands for a jump. It is never run."""


def with_checks_for_exits(loop: For) -> For:
    """Return the loop with a check in place of each rare branch that leaves it."""
    outside = effects(loop).exits

    def rule(stmt: Stmt) -> Stmt:
        condition = handled_check(stmt)
        if condition and all(label in outside for label in effects(stmt).exits):
            return Check(condition, _Jump, "", loc=stmt.loc)
        return stmt

    return rewrite_statements(loop, rule)


def has_exits(*code: Stmt) -> bool:
    """Return whether a check that stands for a jump is left."""
    return any(isinstance(x, Check) and x.exception is _Jump for x in statements(*code))
