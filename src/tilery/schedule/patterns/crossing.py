"""Finds a loop whose dependences all meet in one iteration, as in Floyd-Warshall."""

from __future__ import annotations

from tilery.schedule.directives import SplitAtCrossing
from tilery.schedule.nest import Nest


def crossing_split(nest: Nest, peel: bool) -> SplitAtCrossing | None:
    """Return the split of the outermost perfect loop that carries a dependence, if it has one."""
    if len(nest.parallel_band) == len(nest.perfect_loops):
        return None
    loop = nest.perfect_loops[len(nest.parallel_band)]
    point = nest.dependences.crossing(loop)
    if point and all(map(nest.context.around.is_static, (point, loop.node.start, loop.node.stop))):
        return SplitAtCrossing(loop.var, point, peel)
    return None
