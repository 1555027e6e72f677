"""Tile a contraction, of any body, through shared memory and registers.

    for i in range(n):                      grid with a workgroup for each tile of C:
        for j in range(m):                      c = this invocation's part of the tile
            for k in range(p):          ->      for first in range(0, p, steps):
                C[i, j] += A[i, k] * B[k, j]        shared a, b = the panels that were fetched
                                                    barrier
                                                    fetch the next panels of A and B
                                                    for k in range(steps):
                                                        c += a[k, rows] * b[k, columns]
                                                store c in C

Each result's steps keep their order. Results that are too few to fill the device with tiles get
another schedule, at run time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, box_of, constant_trips, greatest, least
from tilery.analysis.strides import mentions
from tilery.ir.build import (
    add,
    all_of,
    and_,
    block,
    ceildiv,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mod,
    mul,
    or_,
    sub,
    when,
    xor,
)
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.grids import GROUP, LOCAL, Barrier, Grid, Seldom
from tilery.ir.statements import Allocate, For, If, Label, Let, Stmt, Store
from tilery.ir.types import Type
from tilery.ir.visit import Node, flattened, free_vars, map_children, substitute
from tilery.polyhedral.scop import Element
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Disable, Schedule, Specialise, directive
from tilery.schedule.gpu.cells import lets_in_cells
from tilery.schedule.gpu.grid_mapping import (
    along_memory,
    around_only_loop,
    context_inside,
    is_inside,
    unflattened,
    volume,
)
from tilery.schedule.gpu.panels import WIDEST_LOAD, Panel, Side, array_loads, panel_bytes
from tilery.schedule.gpu.remark_text import array_names, iteration_name
from tilery.schedule.gpu.shader_support import REGISTER_BYTES, limits_of, obstacle, policy_of
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import contractions
from tilery.schedule.patterns.locality import is_rectangular
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.schedule.transforms.promote import promoted
from tilery.targets.gpu import GpuLimits, GpuPolicy


@directive
class WorkgroupTile(Directive):
    """Runs a contraction with a tile of results for each workgroup. Pairs are (rows, columns)."""

    row: Var
    column: Var
    invocations: tuple[int, int]
    registers: tuple[int, int]  # Each invocation holds so many results.
    steps: int  # The operands of so many steps are in shared memory at once.


@dataclass(frozen=True)
class _Body:
    """What the independent loops do for one result, with the result in a cell."""

    before: list[Stmt]
    depth: list[For]  # These are perfectly nested.
    after: list[Stmt]

    @property
    def steps(self) -> Sequence[Stmt]:
        return flattened(self.depth[-1].body)

    @property
    def loads(self) -> list[Load]:
        found = effects(*self.steps).reads
        return [Load(buffer, at) for buffer, places in found.items() for at in places if at]

    @property
    def held_types(self) -> list[Type]:
        """The types of the values that each result keeps throughout its steps."""
        later = effects(*self.steps, *self.after)
        cells = (
            x.buffer for x in self.before if isinstance(x, Allocate) and x.buffer in later.uses
        )
        lets = (x.var for x in self.before if isinstance(x, Let) and x.var.name in later.names)
        return [*(x.type for x in cells), *(x.type for x in lets)]

    def operands(self, row: Var, column: Var) -> list[Expr]:
        """Return the largest parts of a step that load, and that serve a whole row or column."""
        private = effects(*self.before, *self.steps).binds

        def visit(node: Node) -> Iterator[Expr]:
            if isinstance(node, Expr) and array_loads(node):
                used = effects(node)
                is_shared = not (mentions(row, node) and mentions(column, node))
                if is_shared and all(x.rank for x in used.reads) and private.isdisjoint(used.names):
                    yield node
                    return
            for child in node.children:
                yield from visit(child)

        return list(dict.fromkeys(visit(self.depth[-1].body)))


def tile_contraction(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if len(band := nest.parallel_band) < 2:
        return None
    found = [x for stmt in nest.deepest for x in contractions(nest, stmt)]
    sides = [(x.rows, x.columns) for x in found if x.rows in band and x.columns in band]
    if not sides or obstacle(nest.loop, limits_of(nest)):
        return None
    if not (body := _body_of(nest)) or not _is_tileable(nest, body, policy):
        return None
    across = along_memory(nest, [x for x in band if any(x in pair for pair in sides)])
    for rows, columns in sorted(sides, key=lambda pair: pair[1] is not across):
        uses = {(mentions(rows.var, x), mentions(columns.var, x)) for x in body.loads}
        bounds = (end for loop in body.depth for end in (loop.start, loop.stop))
        is_box = free_vars(*bounds).keys().isdisjoint({rows.var.name, columns.var.name})
        if is_box and (True, True) not in uses and uses >= {(True, False), (False, True)}:
            tile = _sized(rows.var, columns.var, body, limits_of(nest), policy)
            return (*_unless_few(nest, tile, policy), tile) if tile else None
    return None


def _sized(
    row: Var, column: Var, body: _Body, limits: GpuLimits, policy: GpuPolicy
) -> WorkgroupTile | None:
    """Return a tile for the device's workgroups, or None if its operands cannot be shared."""
    lanes = min(policy.tile_lanes, limits.workgroup_size)
    down, across = limits.workgroup_size // lanes, lanes
    each = sum(max(x.size // REGISTER_BYTES, 1) for x in body.held_types)
    bits = max(policy.tile_registers // each, 1).bit_length() - 1
    rows, columns = 1 << bits - bits // 2, 1 << bits // 2
    lengths = {
        x: across * columns if mentions(column, x) else down * rows
        for x in body.operands(row, column)
    }
    steps = policy.panel_steps
    while steps:
        sizes = (panel_bytes(x.type, n, steps, limits) for x, n in lengths.items())
        if sum(sizes) <= limits.shared_bytes:
            return WorkgroupTile(row, column, (down, across), (rows, columns), steps)
        steps //= 2
    return None


def _unless_few(nest: Nest, tile: WorkgroupTile, policy: GpuPolicy) -> Schedule:
    """Return the directive that spares tiles where most of each, or of the device, would idle."""
    if not (enough := int(policy.min_tiled_results * limits_of(nest).resident_invocations)):
        return ()
    box = box_of(loop.node for loop in nest.parallel_band)
    narrowest = min_(box[tile.row].length, box[tile.column].length)
    is_few = or_(lt(volume(list(box), box), enough), lt(narrowest, policy.min_tiled_side))
    return (Specialise(is_few, (Disable((tile_contraction,)),)),)


def _body_of(nest: Nest) -> _Body | None:
    if not (parts := around_only_loop(nest, nest.parallel_band[-1])):
        return None
    before, loop, after = parts
    context = context_inside(nest, nest.parallel_band).after(before).silent()

    def is_own(element: Element) -> bool:
        """Return whether it is more than an operand of a whole row or column."""
        counters = sum(mentions(x.var, *element[1]) for x in nest.parallel_band)
        return counters > 1 or element[0] in effects(nest.loop).writes

    held = promoted(Nest(loop.node, context), reordered=True, wanted=is_own)
    depth = [inner.node for inner in held.nest.perfect_loops]
    return _Body([*before, *held.before], depth, [*held.after, *after])


def _is_tileable(nest: Nest, body: _Body, policy: GpuPolicy) -> bool:
    """Return whether the steps are few and plain, and their operands can be fetched ahead."""
    steps, trips = body.steps, constant_trips(body.depth[-1])
    allocations = [stmt for stmt in body.before if isinstance(stmt, Allocate)]
    results, written = effects(*steps).writes, effects(nest.loop).writes
    return (
        (trips is None or trips >= policy.min_trips)
        and all(isinstance(step, Let | Store) for step in steps)
        and cost(*steps) <= policy.max_step_cost
        and 0 < len(results) <= policy.max_results
        and results.keys() <= {stmt.buffer for stmt in allocations}
        and not any(stmt.shape or stmt.zeroed for stmt in allocations)
        and not effects(*body.before).checks  # An invocation that fails would miss the barriers.
        and not any(x.buffer in written or effects(*x.indices).reads for x in body.loads)
        and effects(*body.before, *steps).binds.isdisjoint(free_vars(*body.loads))
    )


@transform.register
def workgroup_tile(directive: WorkgroupTile, nest: Nest, rest: Schedule) -> Stmt:
    product, band = _body_of(nest), [loop.node for loop in nest.parallel_band]
    assert product
    box, fresh = box_of(band), nest.context.names.fresh
    row, column, count = directive.row, directive.column, directive.steps
    (down, across), (rows, columns) = directive.invocations, directive.registers
    sides, size, operands = [], down * across, product.operands(row, column)
    run = WIDEST_LOAD // max(REGISTER_BYTES, *(x.type.size for x in operands))
    for counter, group, lane, lanes, held in (
        (column, GROUP[0], mod(LOCAL, across), across, columns),
        (row, GROUP[1], floordiv(LOCAL, across), down, rows),
    ):
        first = add(box[counter].start, mul(group, lanes * held))
        sides.append(Side(counter, first, lane, lanes, held, min(run, held), fresh("register")))
    batch = [loop.var for loop in band if loop.var not in (row, column)]
    groups = [ceildiv(max_(box[side.counter].length, 0), side.length) for side in sides]

    before, values = lets_in_cells(product.before)
    shape, own = tuple(Const(x.held) for x in sides), tuple(x.register for x in sides)
    registers = {
        stmt.buffer: Expansion(Allocate(replace(stmt.buffer, rank=2), shape, zeroed=True), own)
        for stmt in before
        if isinstance(stmt, Allocate)
    }
    panels = {
        x: Panel(nest, x, sides[0] if mentions(column, x) else sides[1], count, size)
        for x in operands
    }
    code = _all_steps(nest, directive, product, sides, panels)
    opening, ending = (
        _each_result(sides, If(is_inside(band), block(*x))) for x in (before, product.after)
    )
    stages = opening, substitute(block(code, _seldom(ending)), values)
    body = block(
        *unflattened(GROUP[2], batch, box),
        *(stmt for panel in panels.values() for stmt in panel.declarations),
        *(new.allocation for new in registers.values()),
        when(_has_results(nest, sides), block(*expanded(stages, registers, in_place=False))),
    )
    name = iteration_name(nest.parallel_band, column)
    results = "results" if name == "element" else f"of {name}"
    nest.remark(Topic.DEVICE, f"a workgroup for each {down * rows} by {across * columns} {results}")
    nest.remark(Topic.REGISTER_TILING, f"each invocation holds {rows} by {columns} results")
    names = array_names(*(x.buffer for x in product.loads))
    nest.remark(Topic.SHARED_MEMORY, f"holds tiles of {names}, {count} steps at a time")
    return Grid((*groups, volume(batch, box)), size, body, True, loc=nest.loop.loc)


def _each_result(sides: Sequence[Side], *body: Stmt) -> Stmt:
    code: Stmt = block(*(Let(side.counter, add(side.first, side.place)) for side in sides), *body)
    for side in sides:
        code = For(side.register, Const(0), Const(side.held), block(code))
    return code


def _seldom(code: Stmt) -> Stmt:
    """Leave the registers to the main loop. With 128 or fewer, two workgroups can run together."""
    return Seldom(Label("seldom"), block(code))


def _has_results(nest: Nest, sides: Sequence[Side]) -> Expr:
    """Return a test that fails only for a tile outside the loops, as half of a triangle's are."""
    tile = {side.counter: Span(side.first, add(side.first, side.length)) for side in sides}
    return all_of(
        and_(lt(least(x.start, tile), span.stop), lt(span.start, greatest(x.stop, tile)))
        for x in (loop.node for loop in nest.parallel_band)
        if (span := tile.get(x.var)) and not is_rectangular(nest.parallel_band)
    )


def _all_steps(
    nest: Nest, tile: WorkgroupTile, product: _Body, sides: list[Side], panels: dict[Expr, Panel]
) -> Stmt:
    """Return the loops over the depth. Each panel's loads overlap the work on the one before."""
    (*outer, inner), count = product.depth, tile.steps
    step, start, copy = map(nest.context.names.fresh, ("step", "start", "copy"))
    current = Buffer("current", copy.type)

    def from_panel(node: Node) -> Node:
        panel = panels.get(node) if isinstance(node, Expr) else None
        return panel.element(copy, step) if panel else map_children(node, from_panel)

    def fetched(first: Expr, *, is_inside: bool = False) -> list[Stmt]:
        return [x.fetched(inner.var, first, is_inside=is_inside) for x in panels.values()]

    following = add(start, count)
    ahead = If(lt(following, inner.stop), block(*fetched(following)))
    if is_rectangular(band := nest.parallel_band):
        stops = {loop.var: loop.node.stop for loop in band}
        tests = [le(add(side.first, side.length), stops[side.counter]) for side in sides]
        is_interior = all_of([*tests, le(add(following, count), inner.stop)])
        ahead = If(is_interior, block(*fetched(following, is_inside=True)), block(_seldom(ahead)))
    body = map_children(inner.body, from_panel)
    updates = block(_each_result(sides, Let(inner.var, add(start, step)), body))
    work: Stmt = For(step, Const(0), min_(sub(inner.stop, start), count), updates)
    if cost(inner.body) <= policy_of(nest).max_unrolled_step_cost:
        whole = For(step, Const(0), Const(count), updates)
        work = If(le(following, inner.stop), block(whole), block(work))
    one_panel = block(
        Let(copy, Load(current)),
        *(panel.stored(copy) for panel in panels.values()),
        Barrier(),
        ahead,
        work,
        Store(current, (), xor(copy, 1)),
    )
    code = block(*fetched(inner.start), For(start, inner.start, inner.stop, one_panel, count))
    for loop in reversed(outer):
        code = block(replace(loop, body=code))
    return block(Allocate(current), Store(current, (), Const(0)), code)
