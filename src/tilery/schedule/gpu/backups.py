"""Have the arrays that live on the device copied, in a call that may have to be undone.

                                    if not (-2**31 <= k <= 2**31): keep_backups()
    grid: a[i] = i * k      ->      grid: a[i] = i * k

Each is copied only when it is first written. A limit that cannot be met asks for no copy.
"""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.analysis.integers.small_inputs import passing_condition
from tilery.ir.build import FALSE, TRUE, all_of, block, not_, or_, when
from tilery.ir.expressions import Expr
from tilery.ir.statements import Allocate, Bind, Call, Check, Function
from tilery.ir.variables import with_body
from tilery.ir.visit import free_vars, statements
from tilery.runtime.device import hooks
from tilery.schedule.gpu.dispatches import host_call
from tilery.schedule.gpu.shader_support import is_aligned


def condition_of(function: Function) -> Expr:
    """Return a test of the parameters that holds if a call may both write and meet a limit."""
    found, code = effects(function.body), list(statements(function.body))
    is_own = (isinstance(found.declares.get(buffer), Allocate) for buffer in found.writes)
    if all(is_own) and not found.clobbers:
        return FALSE
    if any(isinstance(x, Call) and not x.foreign and x.callee.may_fail for x in code):
        return TRUE
    has_limits = any(isinstance(stmt, Check) and stmt.is_limit for stmt in code)
    is_safe = passing_condition(function, lambda check: check.is_limit) if has_limits else TRUE
    return TRUE if is_safe is None else or_(not_(is_safe), not_(_are_aligned(function)))


def _are_aligned(function: Function) -> Expr:
    """Return the test that the arguments are aligned. A launch with one that is not is a limit."""
    views = (stmt for stmt in statements(function.body) if isinstance(stmt, Bind))
    tests = dict.fromkeys(map(is_aligned, views))
    params = set(function.params)
    return all_of(
        x for x in tests if params.issuperset(free_vars(x).values()) and not effects(x).uses
    )


def keep_backups(function: Function, condition: Expr) -> Function:
    if condition == FALSE:
        return function
    keep = when(condition, host_call(hooks.keep_backups, None))
    return with_body(function, block(keep, *function.body.body))
