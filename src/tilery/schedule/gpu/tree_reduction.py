"""Run a reduction that has no order as a tree, in subgroups and in shared memory.

`TreeReduce`:

    for i in range(n):          grid of g workgroups:
        s += x[i]       ->          own = the sum of x[i] over this invocation's iterations
                                    results[workgroup] = tree(own)
                                grid of one workgroup:
                                    own = the sum of this invocation's part of results
                                    s += tree(own)

`SegmentedReduce`:

    for i in range(n):                  grid with a team of `lanes` invocations for each i:
        for j in range(m):      ->          own = the sum of x[i, lane::lanes]
            s[i] += x[i, j]                 s[i] += tree(own) over the team

If the rows are too few to fill the device, several teams share each. The same shader then runs
again, and combines their results.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.ir.build import add, and_, block, cast, eq, lt, max_, min_, mul, select, shl, shr, sub
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.grids import GROUP, LOCAL, Fallible, Grid
from tilery.ir.statements import Allocate, For, If, Label, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.accumulators import Accumulator, accumulators_of, into_partials, totalled
from tilery.schedule.gpu.coarsening import Coarsening, coarsening_for
from tilery.schedule.gpu.grid_mapping import (
    GridAxes,
    GridMapping,
    around_only_loop,
    bits_for,
    context_inside,
    grid_axes,
    loops_parallel_but_for,
    low_bits,
    slow_counters,
    volume,
)
from tilery.schedule.gpu.shader_support import limits_of, obstacle, policy_of
from tilery.schedule.gpu.teams import Teams, strided, table_bytes
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import is_short, jumps
from tilery.targets.gpu import GpuLimits, GpuPolicy


@directive
class TreeReduce(Directive):
    """Reduces over whole loops, in a grid of up to `max_groups` and then one more workgroup."""

    axes: GridAxes
    coarsening: Coarsening
    max_groups: int


@directive
class SegmentedReduce(Directive):
    """Lets several invocations share the reduction inside each iteration of independent loops."""

    axes: GridAxes
    # The independent loops run along memory, so neighbouring invocations should differ in those.
    is_interleaved: bool


def reduce_whole(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    limits = limits_of(nest)
    if not _fit(found := accumulators_of(nest.loop), limits, policy):
        return None
    loops = loops_parallel_but_for(nest, {x.element.buffer for x in found})
    if not loops or obstacle(nest.loop, limits):
        return None
    axes, body = grid_axes(nest, loops, policy), into_partials(loops[-1].node.body, found)
    groups = 1 << max(policy.busy_bits(limits) - limits.workgroup_bits, 0)
    return (TreeReduce(axes, coarsening_for(body, slow_counters(axes), policy), groups),)


def reduce_rows(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not (band := nest.parallel_band) or obstacle(nest.loop, limits_of(nest)):
        return None
    if not (parts := around_only_loop(nest, band[-1])):
        return None
    before, loop, _ = parts
    found = accumulators_of(loop.node)
    if is_short(nest, loop) or not _fit(found, limits_of(nest), policy):
        return None
    inside = effects(loop.node)
    if _needed_lets(loop.node, before, found) is None or inside.checks:
        return None
    if set(inside.writes) - set(inside.declares) != {x.element.buffer for x in found}:
        return None
    axes = grid_axes(nest, band, policy)
    across = jumps(nest, nest.deepest, axes.fastest) < jumps(nest, nest.deepest, loop.var)
    return (SegmentedReduce(replace(axes, row_bits=0) if across else axes, across),)


@transform.register
def tree_reduce(directive: TreeReduce, nest: Nest, rest: Schedule) -> Stmt:
    context, loc, axes = nest.context, nest.loop.loc, directive.axes
    found, team = accumulators_of(nest.loop), Teams.whole(limits_of(nest))
    mapping = GridMapping(nest, axes, coarsening=directive.coarsening)
    mapping.limit(Const(directive.max_groups))
    count = context.let(mapping.before, "groups", mapping.group_count)
    results = [(x, Buffer(x.partial.name, x.partial.type, 1)) for x in found]
    start = [stmt for x in found for stmt in x.initialised()]

    def grid(groups: tuple[Expr, ...], gather: Stmt, *finish: Stmt) -> Grid:
        tree, first = totalled(found, team, context.names), If(eq(LOCAL, 0), block(*finish))
        return Grid(groups, axes.workgroup_size, block(*start, gather, *tree, first), loc=loc)

    body = into_partials(axes.loops(nest)[-1].node.body, found)
    own = Fallible(Label("gather"), block(mapping.each_iteration(body)))
    kept = (Store(result, (mapping.group_number,), Load(x.partial)) for x, result in results)
    number, stride = context.names.fresh("group"), context.names.fresh("stride")
    steps = block(*(x.accumulating(Load(result, (number,))) for x, result in results))
    last = strided(For(number, Const(0), count, steps), stride, LOCAL, team.bits, nest)
    nest.remark(Topic.DEVICE, f"an invocation for each {axes.describe(nest)}")
    message = "each workgroup combines its partial results, and a last one combines theirs"
    nest.remark(Topic.TREE_REDUCTION, message)
    return block(
        *mapping.before,
        *(Allocate(result, (count,), loc=loc) for _, result in results),
        grid(mapping.groups, own, *kept),
        grid((min_(count, 1), Const(1), Const(1)), last, *(x.written_back(context) for x in found)),
    )


@transform.register
def segmented_reduce(directive: SegmentedReduce, nest: Nest, rest: Schedule) -> Stmt:
    axes, size = directive.axes, directive.axes.workgroup_size
    band = axes.loops(nest)
    context, parts = context_inside(nest, band), around_only_loop(nest, band[-1])
    assert parts
    before, loop, after = parts
    found, names = accumulators_of(loop.node), context.names
    lets = _needed_lets(loop.node, before, found)
    assert lets is not None
    out: list[Stmt] = []
    box = box_of(x.node for x in (*band, loop))
    teams, part_bits = _shared_out(
        directive, nest, volume(axes.counters, box), box[loop.var].length, out
    )
    mapping = GridMapping(nest, axes, teams.count_bits)
    is_split, team_count = lt(0, part_bits), shl(mapping.group_count, teams.count_bits)
    shape = select(is_split, team_count, 0), shl(1, part_bits)
    results = [(x, Buffer(x.partial.name, x.partial.type, 2)) for x in found]

    # Phase 0 leaves a result for each part of a row, and phase 1 finishes the rows.
    phase, own_bits, part, row = map(names.fresh, ("phase", "bits", "part", "row"))
    group = shr(GROUP[0], own_bits), *GROUP[1:]
    lane = add(shl(part, teams.bits), teams.lane)
    terms = strided(
        into_partials(loop.node, found),
        names.fresh("stride"),
        lane,
        add(teams.bits, own_bits),
        nest,
    )
    number = names.fresh("part")
    steps = block(*(x.accumulating(Load(result, (row, number))) for x, result in results))
    sums = strided(
        For(number, Const(0), shape[1], steps), names.fresh("stride"), teams.lane, teams.bits, nest
    )
    kept = block(*(Store(result, (row, part), Load(x.partial)) for x, result in results))
    finish = block(*before, *(x.written_back(context.after(before)) for x in found), *after)
    inside = mapping.inside(teams.number)
    code = block(
        Let(part, low_bits(GROUP[0], own_bits)),
        Let(row, add(shl(mapping.number_of(group), teams.count_bits), teams.number)),
        *mapping.counters(group, teams.number),
        *(stmt for x in found for stmt in x.initialised()),
        If(inside, block(If(eq(own_bits, part_bits), block(*lets, terms), block(sums)))),
        *totalled(found, teams, names),
        If(and_(inside, eq(teams.lane, 0)), block(If(eq(own_bits, 0), finish, kept))),
    )
    width, *others = mapping.groups
    grid = Grid((shl(width, own_bits), *others), size, code, loc=nest.loop.loc)
    launch = block(Let(own_bits, mul(part_bits, sub(1, phase))), grid)
    nest.remark(Topic.DEVICE, f"a team of invocations for each {axes.describe(nest)}")
    message = "its invocations combine their partial results in a tree"
    context.remark(Topic.TREE_REDUCTION, loop.node.loc, message)
    return block(
        *out,
        *mapping.before,
        *(Allocate(result, shape, loc=nest.loop.loc) for _, result in results),
        For(phase, sub(1, cast(is_split, INDEX)), Const(2), launch, loc=nest.loop.loc),
    )


def _shared_out(
    directive: SegmentedReduce, nest: Nest, rows: Expr, length: Expr, out: list[Stmt]
) -> tuple[Teams, Expr]:
    """Return the teams for so many rows of a length, and the logarithm of a row's teams."""
    limits, policy, let = limits_of(nest), policy_of(nest), nest.context.let
    row_bits, term_bits = let(out, "bits", bits_for(rows)), let(out, "bits", bits_for(length))
    wanted = sub(policy.busy_bits(limits), row_bits)  # So many lanes a row fill the device.
    bits = min_(sub(term_bits, policy.lane_term_bits), limits.workgroup_bits)
    if directive.is_interleaved:
        beside_columns = sub(limits.workgroup_bits, min_(row_bits, policy.column_bits))
        bits = min_(bits, min_(wanted, beside_columns))
    bits = let(out, "bits", max_(bits, 0))
    spare = sub(min_(wanted, sub(term_bits, policy.part_term_bits)), bits)
    return Teams(limits, bits, directive.is_interleaved), let(out, "bits", max_(spare, 0))


def _fit(found: Sequence[Accumulator], limits: GpuLimits, policy: GpuPolicy) -> bool:
    """Return whether there are accumulators, and their trees fit in shared memory."""
    size = table_bytes([x.partial for x in found], limits)
    return 0 < len(found) <= policy.max_accumulators and size <= limits.shared_bytes


def _needed_lets(
    loop: For, before: Sequence[Stmt], accumulators: Sequence[Accumulator]
) -> list[Stmt] | None:
    """Return the lets that the loop needs to run ahead of `before`, or None if it cannot."""
    lets: list[Stmt] = []
    for stmt in reversed(before):
        if isinstance(stmt, Let) and stmt.var.name in free_vars(block(*lets, loop)):
            lets.insert(0, stmt)
    earlier = effects(*before)
    read = effects(*lets, into_partials(loop, accumulators)).reads
    is_free = not earlier.checks and read.keys().isdisjoint({**earlier.writes, **earlier.declares})
    return lets if is_free else None
