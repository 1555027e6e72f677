"""Keep a copy of what a nest is about to overwrite, for the attempt around it.

    for i in range(first, stop):            save a[first:stop]
        a[i] = f(a[i])              ->      for i in range(first, stop):
                                                a[i] = f(a[i])

Only `schedule/replay.py` asks for this.
"""

from __future__ import annotations

from tilery.ir.build import block
from tilery.ir.statements import Stmt
from tilery.schedule.applier import apply, transform
from tilery.schedule.directives import SaveWrites, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.replay import saves


@transform.register
def save_writes(directive: SaveWrites, nest: Nest, rest: Schedule) -> Stmt:
    return block(*saves(nest, directive.buffers), apply(rest, nest))
