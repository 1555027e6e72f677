"""Proposes register tiles for contractions, after giving each its own loops."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.pairwise import holds_pairwise
from tilery.ir.build import floordiv, le, max_, min_, mul, or_
from tilery.ir.expressions import Const, Expr, Load
from tilery.ir.statements import Stop
from tilery.ir.visit import walk
from tilery.polyhedral.scop import Statement, loops_of
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.cpu.small_sizes import small_version
from tilery.schedule.cpu.sums import pairwise_contraction
from tilery.schedule.directives import (
    AsWritten,
    Cut,
    IfConvert,
    Isolate,
    LeaveRemark,
    Parallel,
    RegisterTile,
    Reschedule,
    Schedule,
    StripMine,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import Contraction, contractions, is_self_contained
from tilery.schedule.patterns.locality import is_rectangular
from tilery.schedule.patterns.operands import split_operands
from tilery.schedule.patterns.partition import (
    Group,
    distribution,
    independent_groups,
    merged,
    shared_privates,
)
from tilery.targets.policy import CpuPolicy


def tile_contractions(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    prepare = IfConvert(), Isolate(split=True)
    if nest.scop.depth < 3 or not (isolated := preview(nest, *prepare)):
        return None
    shapes = (packable_contraction(isolated, stmt, policy) for stmt in isolated.scop.statements)
    found = {x.statement: x for x in shapes if x and is_self_contained(isolated, x)}
    if not found or not (schedule := _tiles(isolated, found, policy)):
        return None
    is_thin = _is_thin(_deepest(found.values()), policy)
    return *small_version(nest, policy, policy.min_contraction_work, is_thin), *prepare, *schedule


def packable_contraction(nest: Nest, stmt: Statement, policy: CpuPolicy) -> Contraction | None:
    """Return the statement as a contraction that register tiles can run, or None."""
    steps = sum(not isinstance(inner, Stop) for inner in stmt.body)
    if steps > policy.max_step_statements or not all(all(x.affine) for x in stmt.accesses):
        return None
    return next((x for x in contractions(nest, stmt) if not x.has_own_operands), None)


def _deepest(found: Iterable[Contraction]) -> Contraction:
    return max(found, key=lambda contraction: len(contraction.statement.loops))


def _tiles(nest: Nest, found: dict[Statement, Contraction], policy: CpuPolicy) -> Schedule | None:
    if len(nest.scop.statements) == 1:
        if nest.scop.privates:
            return None
        (contraction,) = found.values()
        sizes = _register_tile(nest, contraction, policy)
        if holds_pairwise(nest.loop):
            return pairwise_contraction(nest, contraction, (sizes,))
        return _in_place(contraction, sizes) if nest.context.options.debug else (sizes,)

    # An expanded buffer may be as long as a whole loop along one axis, but no more.
    to_tile = [loop.var for loop in nest.parallel_band or [nest.scop.root]]
    groups = independent_groups(nest, nest.context.short_counters or to_tile, long_axes=1)

    def is_contraction(group: Group) -> bool:
        return len(group) == 1 and group[0] in found

    if not any(map(is_contraction, groups)):
        return None
    groups = merged(groups, is_contraction)
    expands = any(loops_of(private.controls) for private in shared_privates(nest, groups))
    if nest.context.short_counters or not expands:
        return (distribution(groups),)
    return _outer_tiles(nest, _deepest(found[g[0]] for g in groups if is_contraction(g)), policy)


def _register_tile(nest: Nest, contraction: Contraction, policy: CpuPolicy) -> RegisterTile:
    """Return tiles that fill the registers, in blocks that fit the caches."""
    cpu, body, vectors = (
        nest.context.options.cpu,
        split_operands(contraction),
        policy.vectors_per_row,
    )
    values: list[Expr] = [*body.of_rows, *body.of_columns]
    values += [node for node in walk(*body.updates) if isinstance(node, Load)]
    size = max(value.type.size for value in values)
    lanes = cpu.vector_bytes // size
    # Besides the results, each operand needs its registers, and one more is for computing in.
    spare = cpu.vector_registers - vectors * len(body.of_columns) - len(body.of_rows) - 1
    column_bytes = policy.block_depth * max(sum(value.type.size for value in body.of_columns), 1)
    room = max(int(cpu.l2_bytes * policy.l2_share), policy.min_packed_bytes)
    grain = lanes * vectors * policy.task_panels
    loops = contraction.statement.loops
    is_box = len(contraction.statement.controls) == len(loops) and is_rectangular(loops)
    return RegisterTile(
        contraction.rows.var,
        contraction.columns.var,
        tile_rows=min(max(spare // (vectors * len(body.results)), 1), policy.max_tile_rows),
        vectors=vectors,
        lanes=lanes,
        depth=policy.block_depth,
        columns=min(max(room // (column_bytes * grain), 1), policy.max_column_grains) * grain,
        task_panels=policy.task_panels,
        tasks_per_thread=policy.packing_tasks_per_thread
        if is_box
        else policy.uneven_tasks_per_thread,
        line=policy.line_bytes // size,
        prefetched_lines=policy.prefetched_lines,
        prefetched_rows=policy.prefetched_rows,
    )


def _in_place(contraction: Contraction, sizes: RegisterTile) -> Schedule:
    """Return the same blocks for a debug build, which works on the arrays themselves.

    Packing and register tiles would leave memory stale, and move a line's work away from its stop.
    """
    depth = [loop.var for loop in contraction.depth]
    tile = floordiv(sizes.column, sizes.columns), floordiv(depth[0], sizes.depth)
    time = (*(loop.var for loop in contraction.batch), *tile, sizes.row, *depth, sizes.column)
    report = LeaveRemark(Topic.TILING, f"tiles of {sizes.columns} columns, {sizes.depth} deep")
    return report, Reschedule((time,)), AsWritten()


def _outer_tiles(nest: Nest, main: Contraction, policy: CpuPolicy) -> Schedule:
    """Return tiles of the outer loops, inside which scalars are cheap to expand."""
    sizes, band = _register_tile(nest, main, policy), nest.parallel_band
    height = _tile_height(nest, main, sizes, policy)
    report = LeaveRemark(
        Topic.TILING, f"tiles of up to {policy.block_rows} by {sizes.columns} results"
    )
    if not band:
        return report, StripMine(height)
    width = Const(sizes.columns) if main.rows in band else height
    sides = {main.rows: (sizes.row_grain, height), main.columns: (sizes.column_grain, width)}
    cuts = tuple(Cut(loop.var, *sides.get(loop, (1, Const(1)))) for loop in band)
    return report, Parallel(cuts, sizes.tasks_per_thread, is_short=True)


def _tile_height(nest: Nest, main: Contraction, sizes: RegisterTile, policy: CpuPolicy) -> Expr:
    """Return a height at which expanded results take little memory, and stay in the cache."""
    box = box_of(loop.node for loop in main.statement.loops)
    depth = reduce(mul, (min_(box[loop.var].length, policy.block_rows) for loop in main.depth))
    height = min_(max_(mul(depth, 3), 3 * sizes.row_grain), policy.block_rows)
    tiled = nest.parallel_band or [nest.scop.root]
    for private in nest.scop.privates:
        loops = loops_of(private.controls)
        spans = box_of(loop.node for loop in loops)
        lengths = (spans[loop.var].length for loop in loops if loop not in tiled)
        for length in (*lengths, *private.allocation.shape):
            height = min_(height, floordiv(policy.max_expanded_elements, max_(length, 1)))
    return mul(max_(floordiv(height, sizes.row_grain), 1), sizes.row_grain)


def _is_thin(contraction: Contraction, policy: CpuPolicy) -> Expr:
    """Return the test for tiles that would be mostly empty, as with a 3 by 3 matrix."""
    box = box_of(loop.node for loop in contraction.statement.loops)
    rows, *others = (
        min_(max_(box[loop.var].length, 0), policy.thin_volume + 1)
        for loop in (contraction.rows, contraction.columns, *contraction.depth)
    )
    row = reduce(lambda a, b: min_(mul(a, b), policy.thin_volume + 1), others)
    least = min_(row, mul(rows, others[0]))
    return or_(le(least, policy.thin_row), le(mul(rows, row), policy.thin_volume))
