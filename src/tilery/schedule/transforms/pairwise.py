"""Mark a pairwise sum for lanes and threads, or make a serial one of it.

    pairwise for i in range(n):          pairwise(4 x 2)(if enough) for i in range(n):
        s += x[i]                  ->        s += x[i]

The pass `expand_sums` later writes out its order.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.pairwise import LANES, in_order
from tilery.ir.statements import Stmt
from tilery.remarks import Topic
from tilery.schedule.applier import rewrite_nest, transform
from tilery.schedule.directives import AddInOrder, AddPairwise, Schedule, Vectorize
from tilery.schedule.nest import Nest, Rewritten


@transform.register
def add_pairwise(directive: AddPairwise, nest: Nest, rest: Schedule) -> Stmt:
    loop = replace(nest.loop, lanes=directive.lanes, copies=directive.copies)
    message = f"runs {LANES} iterations at once, and adds in NumPy's order"
    nest.remark(Topic.VECTORISATION, message, detail=Vectorize(LANES))
    if not nest.context.may_thread(nest.work):
        return loop
    nest.remark(Topic.THREADING, "runs on threads when there is enough work")
    return replace(loop, threaded_if=nest.context.repays_threads(nest.work))


@rewrite_nest.register
def add_in_order(directive: AddInOrder, nest: Nest) -> Rewritten:
    return Rewritten(Nest(in_order(nest.loop), nest.context))
