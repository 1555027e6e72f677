"""The simplifier. Every value that the function computes keeps its bits, and every failure stays.

`propagate` walks forward and names each distinct value once; `sweep` walks backward and drops what
is dead; `rebuild_trees` puts each value that is used once back where it is used.
"""

from __future__ import annotations

from tilery.ir.memory import Memory
from tilery.ir.statements import Function
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.passes.separate_buffers import separate_buffers
from tilery.passes.simplify.propagate import Propagation
from tilery.passes.simplify.sweep import sweep
from tilery.passes.simplify.trees import rebuild_trees

_MAX_ROUNDS = 4


def simplify(function: Function) -> Function:
    """Nothing in the function may shadow; see `uniquify_names`.

    In the result no two lets have one name, and no two declarations one buffer. Affine index
    expressions stand in full where they are used, in one normal form.
    """
    result = separate_buffers(function)
    for _ in range(_MAX_ROUNDS):
        memory = Memory(result)
        propagation = Propagation(result, memory)
        swept = sweep(propagation.block(result.body), result.params, memory)
        body = rebuild_trees(swept.body, swept.uses, propagation.values.definitions, memory)
        result = drop_stale_variables(with_body(result, body))
        if not (propagation.worth_repeating or swept.thinned_a_branch):
            break
    return function if result.body == function.body else result
