"""Proposes to split a loop whose dependences all meet in one iteration."""

from __future__ import annotations

from tilery.schedule.cpu.small_sizes import small_version
from tilery.schedule.directives import Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.crossing import crossing_split
from tilery.targets.policy import CpuPolicy


def split_crossing_loop(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    is_deep = nest.scop.depth > 1
    if not nest.is_serial or (is_deep and not nest.context.threads):
        return None
    if not (split := crossing_split(nest, peel=True)):
        return None
    return *(small_version(nest, policy, policy.min_splitting_work) if is_deep else ()), split
