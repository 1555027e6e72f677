"""Loop distribution: give statements that need not share a loop each their own.

    for i in range(n):                 allocate t[n]
        t = exp(x[i])                  for i in range(n): t[i] = exp(x[i])
        total += t             ->      for i in range(n): total += t[i]

The statements must be isolated. A private buffer that several groups use is expanded.
"""

from __future__ import annotations

from tilery.ir.statements import Stmt
from tilery.polyhedral.scop import loops_of
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately, transform
from tilery.schedule.directives import Distribute, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.partition import shared_privates
from tilery.schedule.transforms.expand import expanded, expansion


@transform.register
def distribute(directive: Distribute, nest: Nest, rest: Schedule) -> Stmt:
    groups = [[nest.scop.statements[n] for n in group] for group in directive.groups]
    expansions = {
        private.allocation.buffer: expansion(
            nest, private, [loop.node for loop in loops_of(private.controls)]
        )
        for private in shared_privates(nest, groups)
    }
    nest.remark(Topic.DISTRIBUTION, f"split into {len(groups)} nests")
    nests = [stmt for group in groups for stmt in nest.scop.assemble(group)]
    allocations = (new.allocation for new in expansions.values())
    body = [*allocations, *expanded(nests, expansions, in_place=False)]
    return apply_separately(rest, body, nest.context)
