"""Keep a copy of what a nest is about to overwrite, for the attempt around it.

    for i in range(first, stop):            save a[first:stop]
        a[i] = f(a[i])              ->      for i in range(first, stop):
                                                a[i] = f(a[i])

If the nest is cut into tasks, each saves its own part, which then is in that thread's cache.
"""

from __future__ import annotations

from tilery.ir.build import block
from tilery.ir.statements import Stmt
from tilery.schedule.applier import apply, transform
from tilery.schedule.chooser import choose
from tilery.schedule.directives import (
    Directive,
    Disable,
    LeaveRemark,
    Parallel,
    Reorder,
    SaveWrites,
    Schedule,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import is_rectangular
from tilery.schedule.replay import saves


@transform.register
def save_writes(directive: SaveWrites, nest: Nest, rest: Schedule) -> Stmt:
    if nest.context.threads:
        rest = rest or choose(nest)
        if _hands_on_everything(rest[0], nest):
            return apply((rest[0], directive, *rest[1:]), nest)
    return block(*saves(nest, directive.buffers), apply(rest, nest))


def _hands_on_everything(directive: Directive, nest: Nest) -> bool:
    """Return whether each of the nest's stores ends up under the directive that follows."""
    if isinstance(directive, Reorder):
        return is_rectangular([nest.perfect_loop(counter) for counter in directive.counters])
    return isinstance(directive, Parallel | Disable | LeaveRemark)
