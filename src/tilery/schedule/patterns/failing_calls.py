"""Says what a loop's calls demand of the order of its iterations, by the ways that they can fail.

A failure that follows from sizes and counters must leave Python's state behind it. The checks of
the loop itself are run ahead of it (see `dry_run`), but those inside a callee, or of what it
returns, cannot be.
"""

from __future__ import annotations

from enum import Enum

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.analysis.failures import size_failures
from tilery.ir.statements import Bind, Block, Call, Check, For, Stmt
from tilery.ir.visit import rewrite_statements, statements


class FailureOrder(Enum):
    ANY = "any order will do"
    FIRST_ALONE = "every iteration fails if one does, so the first must run before the others"
    SERIAL = "the counter decides which iteration fails"


def failure_order(loop: For, declarations: Declarations) -> FailureOrder:
    """Return the order in which the iterations must run for a call to fail as it does in Python."""
    found = effects(loop)
    inputs = found.names - found.binds
    failures = size_failures(loop, inputs)
    kinds = {failure.exception for failure in failures}
    results = {var.name for x in statements(loop) if isinstance(x, Call) for var in x.results}
    in_calls = size_failures(rewrite_statements(loop, _without_check), inputs)
    in_calls |= {failure for failure in failures if failure.variables & results}
    is_visible = any(isinstance(declarations.get(buffer), Bind) for buffer in found.writes)
    if loop.assume_independent or not in_calls or not (is_visible or len(kinds) > 1):
        return FailureOrder.ANY
    if any(loop.var.name in failure.variables for failure in in_calls):
        return FailureOrder.SERIAL
    return FailureOrder.FIRST_ALONE


def _without_check(stmt: Stmt) -> Stmt:
    return Block() if isinstance(stmt, Check) else stmt
