"""Gives each contraction in a nest its own loops, and those their register tiles."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.work import work
from tilery.ir.build import block, floordiv, le, max_, min_, mul, or_
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Stmt
from tilery.polyhedral.scop import Statement, loops_of
from tilery.remarks import Topic
from tilery.schedule.cpu.tile_sizes import BlockSizes, block_sizes, tasks_per_thread
from tilery.schedule.patterns.contraction_shape import Contraction, is_self_contained, shape_of
from tilery.schedule.site import Nest
from tilery.schedule.transforms.blend import blend_stores
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import (
    Group,
    distributed,
    in_strips,
    independent_groups,
    merged,
    shared_privates,
)
from tilery.schedule.transforms.register_tiles import in_register_tiles
from tilery.schedule.transforms.small import unless_small
from tilery.schedule.transforms.tasks import Axis, Task, in_tasks, restricted

_MAX_EXPANDED_ELEMENTS = 1 << 20  # in a task, unless that leaves it less than a grain of rows
_LEAST_WORK = 8000
_THIN_ROW, _THIN_VOLUME = 20, 300  # updates in a row of results, and in all rows


def tile_contractions(nest: Nest) -> Stmt | None:
    if nest.scop.depth < 3:
        return None
    if (free := detach(blend_stores(nest), cut=True)) is None:
        return None
    shapes = (shape_of(free, stmt) for stmt in free.scop.statements)
    found = {shape.statement: shape for shape in shapes if shape and is_self_contained(free, shape)}
    if not found:
        return None
    main = max(found.values(), key=lambda shape: len(shape.statement.loops))
    code = _tiled(free, found)
    return code and unless_small(nest, code, _LEAST_WORK, _is_thin(main))


def _is_thin(contraction: Contraction) -> Expr:
    """Whether tiles would be mostly empty, as for a 3 by 3 matrix and a list of points."""
    box = box_of(loop.node for loop in contraction.statement.loops)
    rows, *others = (
        min_(max_(box[loop.var].length, 0), _THIN_VOLUME + 1)
        for loop in (contraction.rows, contraction.columns, *contraction.depth)
    )
    row = reduce(lambda a, b: min_(mul(a, b), _THIN_VOLUME + 1), others)
    return or_(le(row, _THIN_ROW), le(mul(rows, row), _THIN_VOLUME))


def _tiled(free: Nest, found: dict[Statement, Contraction]) -> Stmt | None:
    if len(free.scop.statements) == 1:
        return None if free.scop.privates else in_register_tiles(free, *found.values())

    # An expanded buffer may be as long as a whole loop along one axis, but no more.
    to_tile = [loop.var for loop in free.parallel_band or [free.scop.root]]
    groups = independent_groups(free, free.site.tiled or to_tile, long_axes=1)

    def is_contraction(group: Group) -> bool:
        return len(group) == 1 and group[0] in found

    if not any(map(is_contraction, groups)):
        return None
    groups = merged(groups, is_contraction)
    if free.site.tiled or not any(loops_of(p.controls) for p in shared_privates(free, groups)):
        return distributed(free, groups, free.site)
    main = max(
        (found[g[0]] for g in groups if is_contraction(g)), key=lambda c: len(c.statement.loops)
    )
    return _tiled_first(free, main)


def _tiled_first(nest: Nest, main: Contraction) -> Stmt:
    """Cut the outer loops into tiles, inside which scalars are cheap to expand."""
    sizes, band = block_sizes(nest.site, main), nest.parallel_band
    out: list[Stmt] = []
    rows = nest.site.let(out, "rows", _tile_height(nest, main, sizes))
    nest.remark(Topic.TILING, f"tiles of up to {sizes.rows} by {sizes.columns} results")
    if not band:
        return block(*out, in_strips(nest, rows, lambda strip: strip.site.optimise(strip.loop)))
    cuts = {
        main.rows: (sizes.row_grain, rows),
        main.columns: (sizes.column_grain, Const(sizes.columns)),
    }
    if main.rows not in band:
        cuts[main.columns] = sizes.column_grain, rows
    box = box_of(loop.node for loop in band)
    axes = [Axis(box[loop.var], *cuts.get(loop, (1, Const(1)))) for loop in band]

    def tile(task: Task) -> Stmt:
        site = replace(task.site, threads=False, tiled=frozenset(box))
        return site.optimise(restricted([loop.node for loop in band], task.spans))

    per_thread = tasks_per_thread(main)
    return block(*out, in_tasks(nest.site, axes, work(nest.loop), tile, nest.loop.loc, per_thread))


def _tile_height(nest: Nest, main: Contraction, sizes: BlockSizes) -> Expr:
    """Expanded results stay in the cache if the depth is small, and never take much memory."""
    box = box_of(loop.node for loop in main.statement.loops)
    depth = reduce(mul, (min_(box[loop.var].length, sizes.rows) for loop in main.depth))
    height = min_(max_(mul(depth, 3), 3 * sizes.row_grain), sizes.rows)
    tiled = nest.parallel_band or [nest.scop.root]
    for private in nest.scop.privates:
        loops = loops_of(private.controls)
        spans = box_of(loop.node for loop in loops)
        lengths = (spans[loop.var].length for loop in loops if loop not in tiled)
        for length in (*lengths, *private.allocation.shape):
            height = min_(height, floordiv(_MAX_EXPANDED_ELEMENTS, max_(length, 1)))
    return mul(max_(floordiv(height, sizes.row_grain), 1), sizes.row_grain)
