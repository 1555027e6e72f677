"""Independent iterations, each on an invocation of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, greatest
from tilery.ir.build import add, block, const, floordiv, max_, min_, mul
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.grids import LOCAL, Grid
from tilery.ir.statements import Allocate, Block, For, Stmt, Store
from tilery.ir.visit import bound_names, free_vars, rewrite_statements, statements
from tilery.polyhedral.scop import Loop
from tilery.remarks import Topic
from tilery.schedule.gpu.cover import GROUP_SIZE, Cover, along_memory
from tilery.schedule.gpu.obstacles import is_small
from tilery.schedule.gpu.words import is_in_source
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.schedule.transforms.promote import promoted_within

_SCRATCH_BYTES = 256 << 20
_MAX_SCRATCH_GROUPS = 4096


def spread(nest: Nest) -> Stmt | None:
    if not (band := nest.parallel_band) or (large := _large_privates(nest)) is None:
        return None
    cover = cover_of(nest, band)
    own = band[-1].node.body
    body = (
        _in_scratch(nest, own, large, cover) if large else promoted_within(own, within(nest, band))
    )
    nest.remark(Topic.DEVICE, f"an invocation for each {mapping(nest, band)}")
    grid = Grid(cover.groups, GROUP_SIZE, block(cover.each_point(body)), loc=nest.loop.loc)
    return block(*cover.before, grid)


def cover_of(nest: Nest, loops: Sequence[Loop], bits: Expr | None = None) -> Cover:
    return Cover(nest.context, [loop.node for loop in loops], along_memory(nest, loops).var, bits)


def within(nest: Nest, loops: Sequence[Loop]) -> NestContext:
    return reduce(NestContext.inside, (loop.node for loop in loops), nest.context)


def mapping(nest: Nest, loops: Sequence[Loop]) -> str:
    """In words, for a remark."""
    if not all(is_in_source(loop.node) for loop in loops):
        return "element"
    names = ", ".join(loop.name for loop in loops)
    return names if len(loops) == 1 else f"({names}), {along_memory(nest, loops).name} fastest"


def _large_privates(nest: Nest) -> dict[Allocate, tuple[Expr, ...]] | None:
    """Each with a shape that holds it in any iteration; None if the data decides that."""
    inner, found = bound_names(nest.loop), {}
    counters = [loop.var for loop in nest.parallel_band]
    box = box_of(loop.node for loop in nest.parallel_band)
    for stmt in statements(nest.loop):
        if isinstance(stmt, Allocate) and not is_small(stmt):
            shape = tuple(
                greatest(extent, box) if nest.context.around.is_static(extent, counters) else extent
                for extent in stmt.shape
            )
            if not inner.isdisjoint(free_vars(*shape)) or effects(*shape).reads:
                return None
            found[stmt] = tuple(max_(extent, 0) for extent in shape)
    return found


def _in_scratch(
    nest: Nest, body: Stmt, large: dict[Allocate, tuple[Expr, ...]], cover: Cover
) -> Stmt:
    """Each invocation gets a slice of the device's memory, interleaved with its neighbours'."""
    sizes = (
        reduce(mul, [*shape, const(x.buffer.type.size * GROUP_SIZE)]) for x, shape in large.items()
    )
    affordable = floordiv(_SCRATCH_BYTES, max_(reduce(add, sizes), 1))
    cover.limit(
        max_(
            min_(
                affordable, (2 if nest.context.options.tuning.small_tiles else _MAX_SCRATCH_GROUPS)
            ),
            1,
        )
    )
    slots, own = mul(cover.group_count, GROUP_SIZE), add(mul(cover.group_number, GROUP_SIZE), LOCAL)
    expansions = {}
    for old, shape in large.items():
        buffer = Buffer(old.buffer.name, old.buffer.type, old.buffer.rank + 1)
        order = (*range(1, buffer.rank), 0)
        cover.before.append(new := Allocate(buffer, (slots, *shape), order, loc=old.loc))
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
