"""Cuts a nest's outer loop into slabs, which run one after another, each under the same schedule.

A schedule that is legal for a loop is legal for any part of its range.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.integers.boxes import Span
from tilery.ir.build import block, cast, ceildiv, max_, min_, mul
from tilery.ir.expressions import Binary, Const, Expr, ThreadCount
from tilery.ir.statements import Stmt
from tilery.ir.types import FLOAT64, INDEX
from tilery.ir.visit import walk
from tilery.schedule.nest import Nest
from tilery.schedule.tasks import Cutter, Task, TaskAxis, restricted

_USUAL_THREADS = 4


def in_slabs(nest: Nest, length: Expr, code_of: Callable[[Nest], Stmt], grain: Expr) -> Stmt:
    """Return a loop over slabs of this many iterations, a float64, rounded up to the grain."""
    loop, out = nest.loop, list[Stmt]()
    whole = max_(cast(min_(length, trips(nest)), INDEX), 1)
    cap = nest.context.let(out, "slab", mul(ceildiv(whole, grain), grain))

    def slab(task: Task) -> Stmt:
        return code_of(Nest(restricted([loop], task.spans), task.context))

    axis = TaskAxis(Span(loop.start, loop.stop), cap=cap)
    return block(*out, Cutter(nest.context, [axis]).loop(slab, loop.loc))


def trips(nest: Nest) -> Expr:
    """Return the number of the outer loop's iterations, but at least one, as a float64."""
    return cast(max_(Span(nest.loop.start, nest.loop.stop).length, 1), FLOAT64)


def sharing_threads(nest: Nest) -> Expr:
    """Return how many threads a slab is sized for. The rounding of a sum may not depend on that."""
    if not nest.context.threads:
        return Const(1)
    is_relaxed = any(isinstance(node, Binary) and node.relaxed for node in walk(nest.loop))
    return Const(_USUAL_THREADS) if is_relaxed else ThreadCount()
