"""Run each row, with all its reductions and their users, on one team of invocations.

    for i in range(n):                      grid with a team for each i:
        s = 0                                   own = the sum of x[i, lane::lanes]
        for j in range(m):                      s = 0 + tree(own), in every lane
            s += x[i, j]            ->          for j in range(lane, m, lanes):
        for j in range(m):                          y[i, j] = x[i, j] / s
            y[i, j] = x[i, j] / s

Rows may prove too long for shared memory, or too few for the device. Each of their loops then gets
a nest of its own.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, tidy
from tilery.analysis.strides import mentions
from tilery.ir.build import add, and_, block, eq, le, max_, min_, or_, shl, sub
from tilery.ir.expressions import Buffer, Const, Load
from tilery.ir.grids import LOCAL, Grid, Shared
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately, transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.accumulators import into_partials, totalled
from tilery.schedule.gpu.cells import separated
from tilery.schedule.gpu.grid_mapping import GridAxes, GridMapping, bits_for, grid_axes, volume
from tilery.schedule.gpu.rows import Row, row_in
from tilery.schedule.gpu.shader_support import limits_of, policy_of
from tilery.schedule.gpu.teams import Teams, strided
from tilery.schedule.nest import Nest
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.targets.gpu import GpuPolicy

_IDLE_BITS = 2  # Long rows get teams if those make up a quarter of the device.


@directive
class RowTeams(Directive):
    """Gives each iteration of independent loops to a team, which shares each loop inside it."""

    axes: GridAxes


def run_rows_in_teams(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not (band := nest.parallel_band) or not (row := _row_of(nest)):
        return None
    if any(mentions(loop.var, *x.shape) for loop in band for x in row.vectors):
        return None
    return (RowTeams(grid_axes(nest, band, policy)),)


def _row_of(nest: Nest) -> Row | None:
    declarations = nest.context.around.declarations
    return row_in(nest.parallel_band[-1].node, declarations, limits_of(nest), policy_of(nest))


@transform.register
def row_teams(directive: RowTeams, nest: Nest, rest: Schedule) -> Stmt:
    row, axes, limits, policy = _row_of(nest), directive.axes, limits_of(nest), policy_of(nest)
    assert row
    band, let = [loop.node for loop in axes.loops(nest)], nest.context.let
    out: list[Stmt] = []
    lengths = dict.fromkeys(box_of([*band, x])[x.var].length for x in row.loops)
    length = let(out, "length", reduce(max_, lengths))
    wanted = sub(bits_for(length), policy.lane_term_bits)
    bits = let(out, "bits", max_(min_(wanted, limits.workgroup_bits), 0))
    invocation_bits = add(bits_for(volume(axes.counters, box_of(band))), bits)
    is_busy = le(policy.busy_bits(limits) - _IDLE_BITS, invocation_bits)
    pays = or_(is_busy, le(length, shl(2 << policy.part_term_bits, bits)))
    if row.vectors:
        pays = and_(pays, le(length, shl(row.slots(limits, policy), bits)))
    nest.remark(Topic.DEVICE, f"a team of invocations for each {axes.describe(nest)}")
    message = f"one dispatch runs its {len(row.loops)} loops, and combines their results in trees"
    nest.remark(Topic.TREE_REDUCTION, message)
    together = block(*_in_teams(nest, axes, row, Teams(limits, bits)))
    return block(*out, If(pays, together, block(_in_stages(nest, band, row)), loc=nest.loop.loc))


def _in_teams(nest: Nest, axes: GridAxes, row: Row, teams: Teams) -> list[Stmt]:
    names, policy = nest.context.names, policy_of(nest)
    mapping, stride = GridMapping(nest, axes, teams.count_bits), names.fresh("stride")
    shape = Const(row.slots(teams.limits, policy)), Const(axes.workgroup_size)
    tables = {x.buffer: Shared(Buffer(x.buffer.name, x.buffer.type, 2), shape) for x in row.vectors}

    def in_table(node: Node) -> Node:
        if isinstance(node, Load | Store) and node.buffer in tables:
            return replace(node, buffer=tables[node.buffer].buffer, indices=(stride, LOCAL))
        return node

    # Only teams that have a row run its stages, but all must take part in the trees between them.
    stages: list[list[Stmt]] = [[]]
    trees: list[list[Stmt]] = []
    accumulators = iter(row.accumulators)
    for stmt in row.body:
        if isinstance(stmt, For):
            loop = rewrite(into_partials(stmt, found := next(accumulators)), in_table)
            stages[-1].append(strided(loop, stride, teams.lane, teams.bits, nest))
            if found:
                trees.append(totalled(found, teams, names))
                stages.append([x.written_back(nest.context) for x in found])
        elif stmt in row.outputs:
            stages[-1].append(If(eq(teams.lane, 0), block(stmt)))
        elif stmt not in row.vectors:
            stages[-1].append(stmt)
    cells, blocks = separated(stages)
    code = [*tables.values(), *cells, *mapping.counters(local=teams.number)]
    code += (stmt for found in row.accumulators for x in found for stmt in x.initialised())
    for stage, tree in zip(blocks, [*trees, []], strict=True):
        code += If(mapping.inside(teams.number), stage), *tree
    grid = Grid(mapping.groups, axes.workgroup_size, block(*code), loc=nest.loop.loc)
    return [*mapping.before, grid]


def _in_stages(nest: Nest, band: list[For], row: Row) -> Stmt:
    """Return a nest for each loop of the row. What lies between goes with a reduction if it can."""
    stages: list[list[Stmt]] = [[]]
    accumulators = iter(row.accumulators)
    for stmt in (stmt for stmt in row.body if stmt not in row.vectors):
        if not isinstance(stmt, For):
            stages[-1].append(stmt)
            continue
        found, earlier = next(accumulators), effects(*stages[-1])
        used = effects(into_partials(stmt, found))
        is_free = earlier.binds.isdisjoint(used.names) and not earlier.writes.keys() & used.uses
        if not found:
            stages += [stmt], []
        elif is_free and not earlier.has_loop:
            stages[-1].append(stmt)
        else:
            stages.append([stmt])
    shared, blocks = separated(stages)
    box = box_of(band)
    lengths = tuple(max_(span.length, 0) for span in box.values())
    own = tuple(tidy(sub(counter, span.start)) for counter, span in box.items())
    expansions = {}
    for old in (*shared, *row.vectors):
        buffer = Buffer(old.buffer.name, old.buffer.type, old.buffer.rank + len(band))
        new = Allocate(buffer, (*lengths, *old.shape), zeroed=old.zeroed, loc=nest.loop.loc)
        expansions[old.buffer] = Expansion(new, own)
    code: list[Stmt] = [new.allocation for new in expansions.values()]
    for stage in (x for x in blocks if x.body):
        for loop in reversed(band):
            stage = block(replace(loop, body=stage))
        code += expanded(stage.body, expansions, in_place=False)
    return apply_separately((), code, nest.context.silent())
