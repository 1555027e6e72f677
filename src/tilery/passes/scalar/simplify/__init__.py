"""Simplify a function. Every value that it computes keeps its bits, and every failure stays.

    for i in range(len(a)):          for i in range(len(a)):
        j = wrap(i, len(a))     ->       a[i] = x
        check 0 <= j < len(a)
        a[j] = x * 1.0

`propagate` walks forward and names each distinct value once. `sweep` walks backward and drops what
is dead. `rebuild_trees` puts each value that is used once back where it is used.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.aliasing import Memory
from tilery.ir.build import FALSE
from tilery.ir.statements import Block, Check, Function, If
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import free_vars
from tilery.passes.scalar.separate_buffers import separate_buffers
from tilery.passes.scalar.simplify.propagate import Propagation
from tilery.passes.scalar.simplify.settled import Settled, settled_statements
from tilery.passes.scalar.simplify.sweep import sweep
from tilery.passes.scalar.simplify.trees import rebuild_trees
from tilery.passes.versions import outer_guard

_MAX_ROUNDS = 4
_NOTHING = Block()


class _GuardFailed(Exception):
    """Marks a check that is never run."""


def simplify(function: Function, since: Function | None = None) -> Function:
    """Simplify a function in which nothing shadows.

    In the result no two lets have one name, and no two declarations one buffer. Affine index
    expressions stand in full where they are used, in one normal form. If a pass has made the
    function from `since`, which was simplified, what the two share may be left as it is.
    """
    settled = settled_statements(since) if since else {}
    result = separate_buffers(function)
    guard = outer_guard(result)
    if guard and free_vars(guard.otherwise).keys() <= {param.name for param in result.params}:
        result = _simplify_fast_version(result, guard, settled)
    else:
        result = _simplify(result, settled)
    return function if result.body == function.body else result


def _simplify_fast_version(function: Function, guard: If, settled: Settled) -> Function:
    """Simplify all but the general version, which was simplified before it was set aside.

    Meanwhile a check stands in for the guard, and teaches the same facts.
    """
    marker = Check(guard.condition, _GuardFailed, "")
    fast = with_body(function, Block((*function.body.body[:-1], marker, *guard.then.body)))
    body = _simplify(fast, settled, aside=guard.otherwise).body.body
    for position, stmt in enumerate(body):
        if isinstance(stmt, Check) and stmt.exception is _GuardFailed:
            if stmt.condition == FALSE:
                return _simplify(with_body(function, guard.otherwise), settled)
            then = Block(body[position + 1 :])
            body = (*body[:position], replace(guard, condition=stmt.condition, then=then))
            break
    return with_body(function, Block(body))


def _simplify(function: Function, settled: Settled, aside: Block = _NOTHING) -> Function:
    for _ in range(_MAX_ROUNDS):
        memory = Memory(function)
        propagation = Propagation(function, memory, aside, settled)
        body, skipped = propagation.block(function.body), propagation.skipped
        swept = sweep(body, function.params, memory, skipped)
        definitions = propagation.values.definitions
        body = rebuild_trees(swept.body, swept.uses, definitions, memory, skipped)
        function = drop_stale_variables(with_body(function, body))
        if not (propagation.worth_repeating or swept.thinned):
            break
        if not propagation.worth_repeating:
            settled = settled_statements(function, swept.thinned)
    return function
