"""Run each iteration of independent loops on an invocation of its own.

    for i in range(n):                  grid of workgroups that cover (n, m):
        for j in range(m):      ->          i, j = this invocation's iteration
            body                            if i < n and j < m:
                                                body

A large array that an iteration allocates becomes a slice of one scratch array.
"""

from __future__ import annotations

from dataclasses import field, replace
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, greatest
from tilery.ir.build import add, block, const, floordiv, max_, min_, mul
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.grids import LOCAL, Grid
from tilery.ir.statements import Allocate, Block, For, Stmt, Store
from tilery.ir.visit import free_vars, rewrite_statements, statements
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.coarsening import Coarsening, coarsening_for
from tilery.schedule.gpu.grid_mapping import (
    GridAxes,
    GridMapping,
    context_inside,
    grid_axes,
    slow_counters,
)
from tilery.schedule.gpu.shader_support import fits_registers, limits_of
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.schedule.transforms.promote import promoted_within
from tilery.targets.gpu import GpuPolicy


@directive
class MapToGrid(Directive):
    """Runs each iteration of independent loops on an invocation of its own."""

    axes: GridAxes
    coarsening: Coarsening
    # Arrays that are too large to be private may take so much memory, in so many workgroups.
    scratch_bytes: int = field(repr=False)
    scratch_groups: int = field(repr=False)


def map_parallel_loops(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not (band := nest.parallel_band) or _scratch_arrays(nest) is None:
        return None
    axes = grid_axes(nest, band, policy)
    coarsening = coarsening_for(band[-1].node.body, slow_counters(axes), policy)
    return (MapToGrid(axes, coarsening, policy.scratch_bytes, policy.scratch_groups),)


@transform.register
def map_to_grid(directive: MapToGrid, nest: Nest, rest: Schedule) -> Stmt:
    axes, coarsening = directive.axes, directive.coarsening
    loops, mapping = axes.loops(nest), GridMapping(nest, axes, coarsening=coarsening)
    body: Stmt = loops[-1].node.body
    if arrays := _scratch_arrays(nest):
        body = _in_scratch(directive, nest, body, arrays, mapping)
    else:
        body = promoted_within(body, context_inside(nest, loops))
    nest.remark(Topic.DEVICE, f"an invocation for each {axes.describe(nest)}")
    if coarsening.count > 1:
        shared = ", which share their loads" if coarsening.along else ""
        nest.remark(Topic.UNROLLING, f"each invocation runs {coarsening.count} iterations{shared}")
    body = block(mapping.each_iteration(body))
    return block(
        *mapping.before, Grid(mapping.groups, axes.workgroup_size, body, loc=nest.loop.loc)
    )


def _scratch_arrays(nest: Nest) -> dict[Allocate, tuple[Expr, ...]] | None:
    """Return the arrays that are too large to be private, with shapes that suit every iteration.

    Return None if the data decides the shape of one.
    """
    inner, found = effects(nest.loop).binds, {}
    counters = [loop.var for loop in nest.parallel_band]
    box = box_of(loop.node for loop in nest.parallel_band)
    for stmt in statements(nest.loop):
        if isinstance(stmt, Allocate) and not fits_registers(stmt, limits_of(nest)):
            shape = tuple(
                greatest(extent, box) if nest.context.around.is_static(extent, counters) else extent
                for extent in stmt.shape
            )
            if not inner.isdisjoint(free_vars(*shape)) or effects(*shape).reads:
                return None
            found[stmt] = tuple(max_(extent, 0) for extent in shape)
    return found


def _in_scratch(
    directive: MapToGrid,
    nest: Nest,
    body: Stmt,
    arrays: dict[Allocate, tuple[Expr, ...]],
    mapping: GridMapping,
) -> Stmt:
    """Give each invocation a slice of the device's memory, interleaved with its neighbours'."""
    size = directive.axes.workgroup_size
    sizes = (reduce(mul, [*shape, const(x.buffer.type.size * size)]) for x, shape in arrays.items())
    affordable = floordiv(directive.scratch_bytes, max_(reduce(add, sizes), 1))
    mapping.limit(max_(min_(affordable, directive.scratch_groups), 1))
    slots, own = mul(mapping.group_count, size), add(mul(mapping.group_number, size), LOCAL)
    expansions = {}
    for old, shape in arrays.items():
        buffer = Buffer(old.buffer.name, old.buffer.type, old.buffer.rank + 1)
        order = (*range(1, buffer.rank), 0)
        mapping.before.append(new := Allocate(buffer, (slots, *shape), order, loc=old.loc))
        expansions[old.buffer] = Expansion(new, (own,))

    def with_zeros(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Block):
            return stmt
        out: list[Stmt] = []
        for inner in stmt.body:
            out.append(inner)
            if isinstance(inner, Allocate) and inner.zeroed and inner.buffer in expansions:
                out.append(_zeros(inner, nest.context))
        return replace(stmt, body=tuple(out))

    return block(*expanded([rewrite_statements(body, with_zeros)], expansions, in_place=False))


def _zeros(allocation: Allocate, context: NestContext) -> Stmt:
    counters = tuple(context.names.fresh("k") for _ in allocation.shape)
    code: Stmt = Store(allocation.buffer, counters, const(0, allocation.buffer.type))
    for counter, extent in zip(counters, allocation.shape, strict=True):
        code = For(counter, Const(0), extent, block(code))
    return code
