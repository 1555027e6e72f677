"""Strategies that reorder a nest so that more of its outer loops are independent.

A GPU needs thousands of independent iterations. The directives are those that the CPU uses too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

from tilery.analysis.integers.boxes import tidy
from tilery.ir.build import add, mul
from tilery.ir.expressions import Expr
from tilery.ir.statements import For
from tilery.polyhedral.generate import source_time
from tilery.polyhedral.scop import Loop, Statement
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.directives import (
    Disable,
    Isolate,
    LeaveRemark,
    Reorder,
    Reschedule,
    Schedule,
    Skew,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.crossing import crossing_split
from tilery.schedule.patterns.locality import reschedulable_band
from tilery.schedule.patterns.partition import distribution, independent_groups
from tilery.targets.gpu import GpuPolicy


def _parallel_loops(nest: Nest) -> list[Loop]:
    """Return the perfect loops along which no dependence runs. They may go outermost."""
    carried = [found for loop in nest.perfect_loops for found in nest.dependences.carried_by(loop)]
    return [
        loop
        for loop in nest.perfect_loops
        if all(nest.dependences.distances(found, loop.var).reach == 0 for found in carried)
    ]


def distribute(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose to give statements their own loops, if more of the deepest are then parallel."""
    width, isolate = len(_parallel_loops(nest)), Isolate(split=True)
    if width == nest.scop.depth or not (isolated := preview(nest, isolate)):
        return None
    groups = independent_groups(isolated, (), long_axes=1)
    parts = (
        Nest(stmt, nest.context)
        for group in groups
        if any(stmt in isolated.deepest for stmt in group)
        for stmt in isolated.scop.assemble(group)
        if isinstance(stmt, For)
    )
    if not any(len(_parallel_loops(part)) > width for part in parts):
        return None
    return (isolate, distribution(groups)) if groups[1:] else (isolate,)


def parallel_loops_first(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose to move the independent loops outside the others."""
    parallel = _parallel_loops(nest)
    if len(parallel) <= len(nest.parallel_band):
        return None
    order = [*parallel, *(loop for loop in nest.perfect_loops if loop not in parallel)]
    return Disable((parallel_loops_first,)), Reorder(tuple(loop.var for loop in order))


def split_in_three(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose three dispatches of one shader, where all that a loop carries meets in one point."""
    split = crossing_split(nest, peel=False)
    return (split,) if split else None


def run_in_waves(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose a sequence of steps, within each of which the deepest iterations are independent."""
    if nest.scop.depth < 2 or all(any(map(nest.is_parallel, x.loops)) for x in nest.deepest):
        return None
    if not (schedule := _skewed(nest, policy) or _rescheduled(nest)):
        return None
    report = LeaveRemark(Topic.WAVEFRONT, "the iterations run in waves, a dispatch for each")
    return *schedule[:-1], Disable((run_in_waves,)), report, schedule[-1]


def _skewed(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Return a weighted sum of the perfect loops' counters, which every dependence raises."""
    loops = nest.perfect_loops[: policy.max_skewed_loops]
    if len(loops) < 2:
        return None
    carried = [found for loop in loops for found in nest.dependences.carried_by(loop)]
    weights = sorted(product(range(policy.max_skew + 1), repeat=len(loops)), key=sum)
    for factors in (factors for factors in weights if 1 in factors):
        wave = tidy(reduce(add, map(mul, (loop.var for loop in loops), factors)))
        if all((nest.dependences.distances(found, wave).least or 0) > 0 for found in carried):
            return (Skew(wave, len(loops)),)
    return None


def _rescheduled(nest: Nest) -> Schedule | None:
    """Return one hyperplane of a permutable band, or the sum of several."""
    isolated = preview(nest, Isolate())
    if not isolated or not (band := reschedulable_band(isolated, max_skew=2)):
        return None
    scop, dependences = isolated.scop, isolated.dependences
    own = [x for x in dependences.all if x.source is x.target and x.source in isolated.deepest]
    for wave in _waves([dict(plane.values) for plane in band]):
        if all((dependences.distances(x, wave[x.source]).least or 0) > 0 for x in own):
            times = tuple((wave[stmt], *source_time(scop, stmt)) for stmt in scop.statements)
            return Isolate(), Reschedule(times)
    return None


def _waves(planes: Sequence[dict[Statement, Expr]]) -> Iterator[dict[Statement, Expr]]:
    yield from planes
    for count in range(2, len(planes) + 1):
        yield {s: tidy(reduce(add, (plane[s] for plane in planes[:count]))) for s in planes[0]}
