"""Reorders a nest so that more of its outer loops are independent. A GPU needs thousands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

from tilery.analysis.integers.boxes import tidy
from tilery.ir.build import add, block, eq, le, lt, max_, min_, mul, or_, select
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import For, Stmt
from tilery.polyhedral.generate import Piece, generate, source_time
from tilery.polyhedral.scop import Loop, Statement
from tilery.remarks import Topic
from tilery.schedule.site import Nest
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import distributed, each_optimised, independent_groups
from tilery.schedule.transforms.interchange import permuted, scheduled_band

_MAX_SKEW = 3
_MAX_SKEWED_LOOPS = 3


def _free_loops(nest: Nest) -> list[Loop]:
    """The perfect loops along which no dependence runs. They may go outermost."""
    carried = [found for loop in nest.perfect_loops for found in nest.dependences.carried_by(loop)]
    return [
        loop
        for loop in nest.perfect_loops
        if all(nest.dependences.distances(found, loop.var).reach == 0 for found in carried)
    ]


def distribute(nest: Nest) -> Stmt | None:
    """Gives statements their own loops, if the deepest then have more free ones."""
    width = len(_free_loops(nest))
    if width == nest.scop.depth or not (free := detach(nest, cut=True)):
        return None
    groups = independent_groups(free, (), long_axes=1)
    parts = (
        Nest(stmt, nest.site)
        for group in groups
        if any(stmt in free.deepest for stmt in group)
        for stmt in free.scop.assemble(group)
        if isinstance(stmt, For)
    )
    if not any(len(_free_loops(part)) > width for part in parts):
        return None
    return distributed(free, groups, nest.site) if groups[1:] else nest.site.optimise(free.loop)


def free_loops_first(nest: Nest) -> Stmt | None:
    free = _free_loops(nest)
    if len(free) <= len(nest.parallel_band):
        return None
    order = [*free, *(loop for loop in nest.perfect_loops if loop not in free)]
    return each_optimised(permuted(nest, order), nest.site.without(free_loops_first))


def split_at_crossing(nest: Nest) -> Stmt | None:
    """Where all that a loop carries meets in one iteration, it runs as three independent parts."""
    outer = nest.parallel_band
    if len(outer) == len(nest.perfect_loops):
        return None
    loop, site = nest.perfect_loops[len(outer)], nest.site
    point = nest.dependences.crossing(loop)
    if not point or not all(map(site.around.is_static, (point, loop.node.start, loop.node.stop))):
        return None
    part, whole = site.names.fresh("part"), loop.node
    out: list[Stmt] = []
    following = add(point, 1)
    low = select(eq(part, 0), whole.start, select(eq(part, 1), point, following))
    high = select(eq(part, 0), point, select(eq(part, 1), following, whole.stop))
    start = site.let(out, "start", max_(low, whole.start))
    stop = site.let(out, "stop", min_(high, whole.stop))
    apart = or_(or_(le(stop, point), lt(point, start)), le(stop, add(start, 1)))
    site = site.knowing(le(whole.start, start), le(stop, whole.stop), apart, bounded=[start, stop])
    code = replace(whole, start=start, stop=stop)
    for around in reversed(outer):
        code = replace(around.node, body=block(code))
    site.remark(
        Topic.SPLITTING, whole.loc, f"the loop over {loop.name} is split where it meets itself"
    )
    return For(part, Const(0), Const(3), block(*out, site.optimise(code)), loc=nest.loop.loc)


def run_in_waves(nest: Nest) -> Stmt | None:
    """Finds a sequence of steps, within each of which the deepest iterations are independent."""
    if nest.scop.depth < 2 or all(any(map(nest.is_parallel, x.loops)) for x in nest.deepest):
        return None
    body = _skewed(nest) or _scheduled(nest)
    if body:
        nest.remark(Topic.WAVEFRONT, "the iterations run in waves, a dispatch for each")
    return each_optimised(body, nest.site.without(run_in_waves)) if body else None


def _skewed(nest: Nest) -> list[Stmt] | None:
    """A weighted sum of the perfect loops' counters, which every dependence raises."""
    loops = nest.perfect_loops[:_MAX_SKEWED_LOOPS]
    carried = [found for loop in loops for found in nest.dependences.carried_by(loop)]
    weights = sorted(product(range(_MAX_SKEW + 1), repeat=len(loops)), key=sum) if loops[1:] else []
    for factors in (factors for factors in weights if 1 in factors):
        wave = tidy(reduce(add, map(mul, (loop.var for loop in loops), factors)))
        if all((nest.dependences.distances(found, wave).least or 0) > 0 for found in carried):
            whole = Statement(0, loops[-1].node.body.body, tuple(loops), ())
            time = (wave, *(loop.var for loop in loops))
            return generate(nest.dependences, [Piece(whole, time)], nest.site.names)
    return None


def _scheduled(nest: Nest) -> list[Stmt] | None:
    """From a permutable band: one hyperplane, or the sum of several."""
    free = detach(nest)
    if free is None or free.scop.privates or not (band := scheduled_band(free, 2)):
        return None
    own = [x for x in free.dependences.all if x.source is x.target and x.source in free.deepest]
    for wave in _waves([dict(plane.values) for plane in band]):
        if all((free.dependences.distances(x, wave[x.source]).least or 0) > 0 for x in own):
            pieces = [Piece(s, (wave[s], *source_time(free.scop, s))) for s in free.scop.statements]
            return generate(free.dependences, pieces, nest.site.names)
    return None


def _waves(planes: Sequence[dict[Statement, Expr]]) -> Iterator[dict[Statement, Expr]]:
    yield from planes
    for count in range(2, len(planes) + 1):
        yield {s: tidy(reduce(add, (plane[s] for plane in planes[:count]))) for s in planes[0]}
