"""Puts the optimised version of a static control part behind its guard.

    for i in range(n):                       if n <= len(a):
        check i < len(a)             ->          (the optimised nest, with no check)
        a[i] = 0                             else:
                                                 (the nest as written)

Checks that no guard can bound get a dry run ahead of it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tilery.ir.build import TRUE, block
from tilery.ir.expressions import Buffer, Load
from tilery.ir.statements import Allocate, Block, If, Stmt, Store
from tilery.ir.types import BOOL
from tilery.location import Location
from tilery.polyhedral.assume import Assumed
from tilery.remarks import Topic
from tilery.schedule.dry_run import dry_run, probe
from tilery.schedule.nest import NestContext


def behind_guard(
    assumed: Assumed,
    plain: Block,
    context: NestContext,
    loc: Location | None,
    optimise: Callable[[Sequence[Stmt], NestContext], Block],
) -> Stmt:
    """Return both versions of a part. `optimise` makes the fast one, from its unchecked code."""
    inside = replace(context, around=assumed.around)
    body, test, testing = assumed.body, assumed.guard, list[Stmt]()
    passed = Buffer("passed", BOOL)
    if not context.around.guarded and (split := dry_run(body, passed, inside.around.declarations)):
        start = [Allocate(passed), Store(passed, (), test)]
        checks = inside.silent().after(start).optimise(*split.checks)
        # A probe is serial, so it would bring a device's arrays to the CPU.
        probes = [] if context.options.target.has_device else [block(probe(split.checks, passed))]
        body, test = split.rest, Load(passed)
        testing = [*start, *(If(test, stage) for stage in (*probes, checks))]
    fast = optimise(body, inside)
    if test == TRUE:
        return fast
    message = "sizes and overlap are tested once, ahead of the nest"
    context.remark(Topic.GUARD, loc, message, detail=assumed.guard)
    return block(*testing, If(test, fast, plain, guard=True, loc=loc))
