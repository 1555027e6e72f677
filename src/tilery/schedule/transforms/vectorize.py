"""Mark a loop to run in vector lanes. The pass `vectorise` later widens its body.

    for i in range(n):             vector(4 x 2) for i in range(n):
        y[i] += x[i]       ->          y[i] += x[i]

The loop must carry nothing but reductions into cells.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.statements import LoopKind, Stmt
from tilery.remarks import Topic
from tilery.schedule.applier import apply_inside, transform
from tilery.schedule.directives import Schedule, Vectorize
from tilery.schedule.nest import Nest


@transform.register
def vectorize(directive: Vectorize, nest: Nest, rest: Schedule) -> Stmt:
    loop = nest.loop
    what = "an outer loop runs" if effects(loop.body).has_loop else "runs"
    message = f"{what} {directive.width} iterations at once"
    nest.remark(Topic.VECTORISATION, message, detail=directive)
    # The chooser is not asked about the loops inside, since they may have no lanes or threads.
    body = apply_inside(rest, loop.body.body, nest.context.inside(loop)) if rest else loop.body
    lanes, copies = directive.lanes, directive.copies
    return replace(loop, body=body, kind=LoopKind.VECTOR, lanes=lanes, copies=copies)
