"""Run a reduction that has no order as a tree in shared memory.

`TreeReduce`:

    for i in range(n):          grid of g workgroups:
        s += x[i]       ->          own = the sum of x[i] over this invocation's iterations
                                    results[workgroup] = tree(own)
                                grid of one workgroup:
                                    own = the sum of this invocation's part of results
                                    s += tree(own)

`SegmentedReduce`:

    for i in range(n):                  grid with a segment of `lanes` invocations for each i:
        for j in range(m):      ->          own = the sum of x[i, lane::lanes]
            s[i] += x[i, j]                 s[i] += tree(own) over the segment
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import as_reduction, identity
from tilery.ir.build import (
    add,
    all_of,
    and_,
    block,
    ceildiv,
    eq,
    in_range,
    lt,
    max_,
    min_,
    mul,
    shl,
    shr,
    sub,
    when,
)
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load
from tilery.ir.grids import LOCAL, Barrier, Fallible, Grid, Shared
from tilery.ir.statements import Allocate, For, If, Label, Let, Stmt, Store
from tilery.ir.visit import free_vars, statements, walk
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.grid_mapping import (
    GridAxes,
    GridMapping,
    around_only_loop,
    bits_for,
    context_inside,
    grid_axes,
    loops_parallel_but_for,
    low_bits,
    volume,
)
from tilery.schedule.gpu.shader_support import limits_of, obstacle
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import is_short, jumps
from tilery.schedule.transforms.promote import into_cells
from tilery.targets.gpu import GpuLimits, GpuPolicy


@directive
class TreeReduce(Directive):
    """Reduces over whole loops, in a grid of up to `max_groups` and then one more workgroup."""

    axes: GridAxes
    max_groups: int


@directive
class SegmentedReduce(Directive):
    """Lets several invocations share the reduction inside each iteration of independent loops."""

    axes: GridAxes
    # If set, they share it only until the grid has about `2 ** busy_bits` invocations.
    busy_bits: int | None = None


@dataclass(frozen=True)
class _Accumulator:
    """An element that a loop only accumulates into."""

    element: Load
    update: Binary
    partial: Buffer  # This cell holds one invocation's partial result.

    def combined(self, a: Expr, b: Expr) -> Expr:
        return replace(self.update, a=a, b=b)

    def initialised(self) -> list[Stmt]:
        neutral = identity(self.update.op, self.partial.type)
        return [Allocate(self.partial), Store(self.partial, (), neutral)]

    def accumulating(self, value: Expr) -> Stmt:
        return Store(self.partial, (), self.combined(Load(self.partial), value))

    def written_back(self, context: NestContext) -> Stmt:
        """Return the element's update. It need not exist, if the loop never reached it."""
        buffer, indices = self.element.buffer, self.element.indices
        shape = context.around.declarations[buffer].shape if indices else ()
        total = Store(buffer, indices, self.combined(self.element, Load(self.partial)))
        return when(all_of(map(in_range, indices, shape)), total)


def reduce_whole(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not _fit(found := _accumulators(nest.loop), limits_of(nest), policy):
        return None
    loops = loops_parallel_but_for(nest, {x.element.buffer for x in found})
    if not loops or obstacle(nest.loop, limits_of(nest)):
        return None
    return (TreeReduce(grid_axes(nest, loops, policy), policy.reduction_groups),)


def reduce_rows(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not (band := nest.parallel_band) or obstacle(nest.loop, limits_of(nest)):
        return None
    if not (parts := around_only_loop(nest, band[-1])):
        return None
    before, loop, _ = parts
    if is_short(nest, loop) or not _fit(found := _accumulators(loop.node), limits_of(nest), policy):
        return None
    inside = effects(loop.node)
    if _needed_lets(loop.node, before, found) is None or inside.checks:
        return None
    if set(inside.writes) - set(inside.declares) != {x.element.buffer for x in found}:
        return None
    axes = grid_axes(nest, band, policy)
    # Where the independent loops run along memory, it is better that neighbours differ in those.
    across = jumps(nest, nest.deepest, axes.fastest) < jumps(nest, nest.deepest, loop.var)
    return (SegmentedReduce(axes, policy.busy_bits if across else None),)


@transform.register
def tree_reduce(directive: TreeReduce, nest: Nest, rest: Schedule) -> Stmt:
    context, loc, axes = nest.context, nest.loop.loc, directive.axes
    found, size = _accumulators(nest.loop), axes.workgroup_size
    mapping = GridMapping(nest, axes)
    mapping.limit(Const(directive.max_groups))
    count = context.let(mapping.before, "groups", mapping.group_count)
    results = [(x, Buffer(x.partial.name, x.partial.type, 1)) for x in found]
    start = [stmt for x in found for stmt in x.initialised()]

    def grid(groups: tuple[Expr, ...], gather: Stmt, *finish: Stmt) -> Grid:
        tree, first = _tree(found, axes, LOCAL, Const(size)), If(eq(LOCAL, 0), block(*finish))
        return Grid(groups, size, block(*start, gather, *tree, first), loc=loc)

    body = _into_partials(axes.loops(nest)[-1].node.body, found)
    own = Fallible(Label("gather"), block(mapping.each_iteration(body)))
    kept = (Store(result, (mapping.group_number,), Load(x.partial)) for x, result in results)
    number = context.names.fresh("group")
    steps = block(*(x.accumulating(Load(result, (number,))) for x, result in results))
    last = _strided(context, For(number, Const(0), count, steps), LOCAL, Const(size))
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
    found = _accumulators(loop.node)
    lets = _needed_lets(loop.node, before, found)
    assert lets is not None
    out: list[Stmt] = []
    box = box_of(x.node for x in (*band, loop))
    bits = min_(bits_for(box[loop.var].length), axes.workgroup_bits)
    if directive.busy_bits is not None:
        bits = min_(bits, max_(sub(directive.busy_bits, bits_for(volume(axes.counters, box))), 0))
    bits = context.let(out, "bits", bits)
    mapping = GridMapping(nest, axes, sub(axes.workgroup_bits, bits))
    lane, lanes, segment = low_bits(LOCAL, bits), shl(1, bits), shr(LOCAL, bits)
    gather = _strided(context, _into_partials(loop.node, found), lane, lanes)
    finish = (x.written_back(context.after(before)) for x in found)
    code = block(
        *mapping.counters(local=segment),
        *(stmt for x in found for stmt in x.initialised()),
        If(mapping.inside(segment), block(*lets, gather)),
        *_tree(found, axes, lane, lanes),
        If(and_(mapping.inside(segment), eq(lane, 0)), block(*before, *finish, *after)),
    )
    nest.remark(Topic.DEVICE, f"up to {size} invocations for each {axes.describe(nest)}")
    message = "its invocations combine their partial results in a tree"
    context.remark(Topic.TREE_REDUCTION, loop.node.loc, message)
    return block(*out, *mapping.before, Grid(mapping.groups, size, code, loc=nest.loop.loc))


def _fit(found: Sequence[_Accumulator], limits: GpuLimits, policy: GpuPolicy) -> bool:
    """Return whether there are accumulators, and their trees fit in shared memory."""
    size = limits.workgroup_size * sum(limits.shared_size(x.partial.type) for x in found)
    return 0 < len(found) <= policy.max_accumulators and size <= limits.shared_bytes


def _accumulators(loop: For) -> list[_Accumulator]:
    inner, private = effects(loop).binds, effects(loop).declares
    stores: dict[Buffer, list[Store]] = {}
    for stmt in statements(loop):
        if isinstance(stmt, Store) and stmt.buffer not in private:
            stores.setdefault(stmt.buffer, []).append(stmt)
    reads = Counter(node.buffer for node in walk(loop) if isinstance(node, Load))
    accumulators = {}
    for buffer, updates in stores.items():
        ops = {found and found.op for found in map(as_reduction, updates)}
        indices = [index for update in updates for index in update.indices]
        is_fixed = inner.isdisjoint(free_vars(*indices)) and not effects(*indices).reads
        if len(ops) == 1 and None not in ops and reads[buffer] == len(updates) and is_fixed:
            for update in updates:
                assert isinstance(update.value, Binary)
                element = Load(buffer, update.indices)
                accumulators[element] = _Accumulator(
                    element, update.value, Buffer(buffer.name, buffer.type)
                )
    return list(accumulators.values())


def _into_partials(code: Stmt, accumulators: Sequence[_Accumulator]) -> Stmt:
    return into_cells(
        code, {(x.element.buffer, x.element.indices): x.partial for x in accumulators}
    )


def _needed_lets(
    loop: For, before: Sequence[Stmt], accumulators: Sequence[_Accumulator]
) -> list[Stmt] | None:
    """Return the lets that the loop needs to run ahead of `before`, or None if it cannot."""
    lets: list[Stmt] = []
    for stmt in reversed(before):
        if isinstance(stmt, Let) and stmt.var.name in free_vars(block(*lets, loop)):
            lets.insert(0, stmt)
    earlier = effects(*before)
    read = effects(*lets, _into_partials(loop, accumulators)).reads
    is_free = not earlier.checks and read.keys().isdisjoint({**earlier.writes, **earlier.declares})
    return lets if is_free else None


def _strided(context: NestContext, loop: Stmt, lane: Expr, lanes: Expr) -> Stmt:
    """Return the iterations that fall to one of `lanes` invocations."""
    assert isinstance(loop, For)
    stride, first = context.names.fresh("stride"), add(loop.start, lane)
    body = block(Let(loop.var, add(first, mul(stride, lanes))), *loop.body.body)
    return For(stride, Const(0), ceildiv(sub(loop.stop, first), lanes), body, loc=loop.loc)


def _tree(found: Sequence[_Accumulator], axes: GridAxes, lane: Expr, lanes: Expr) -> list[Stmt]:
    """Return code that leaves the total of each run of `lanes` invocations with its first."""
    tables = [(x, Buffer("partials", x.partial.type, 1)) for x in found]
    code: list[Stmt] = [Shared(table, (Const(axes.workgroup_size),)) for _, table in tables]
    code += (Store(table, (LOCAL,), Load(x.partial)) for x, table in tables)
    for distance in (1 << level for level in reversed(range(axes.workgroup_bits))):
        steps: list[Stmt] = []
        for x, table in tables:
            steps.append(x.accumulating(Load(table, (add(LOCAL, distance),))))
            steps.append(Store(table, (LOCAL,), Load(x.partial)))
        code += Barrier(), If(and_(lt(lane, distance), lt(distance, lanes)), block(*steps))
    return code
