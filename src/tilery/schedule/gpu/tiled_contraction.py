"""Tile a contraction, of any body, through shared memory and registers.

    for i in range(n):                      grid with a workgroup for each tile of C:
        for j in range(m):                      c = this invocation's part of the tile
            for k in range(p):          ->      for first in range(0, p, steps):
                C[i, j] += A[i, k] * B[k, j]        shared a, b = panels of A and B
                                                    barrier
                                                    for k in range(steps):
                                                        c += a[k, rows] * b[k, columns]
                                                    barrier
                                                store c in C

Each result's steps keep their order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, constant_trips
from tilery.analysis.strides import mentions
from tilery.ir.build import (
    add,
    all_of,
    block,
    ceildiv,
    const,
    floordiv,
    in_range,
    max_,
    min_,
    mod,
    mul,
    sub,
)
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.grids import GROUP, LOCAL, Barrier, Grid, Shared
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt, Store
from tilery.ir.visit import Node, flattened, free_vars, rewrite, substitute, walk
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.grid_mapping import (
    along_memory,
    around_only_loop,
    context_inside,
    is_inside,
    unflattened,
    volume,
)
from tilery.schedule.gpu.remark_text import array_names, iteration_name
from tilery.schedule.gpu.shader_support import limits_of, obstacle
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import contractions
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.schedule.transforms.promote import promoted
from tilery.targets.gpu import GpuLimits, GpuPolicy

_PADDING = 8  # A driver may put so many bytes after each array in shared memory.


@directive
class WorkgroupTile(Directive):
    """Runs a contraction with a tile of results for each workgroup. Pairs are (rows, columns)."""

    row: Var
    column: Var
    invocations: tuple[int, int]
    registers: tuple[int, int]  # Each invocation holds so many results.
    steps: int  # The operands of so many steps are in shared memory at once.


@dataclass(frozen=True)
class _Side:
    """The rows or the columns of a tile."""

    counter: Var
    first: Expr  # This is the workgroup's first value of the counter.
    lane: Expr  # This is the invocation's place along the side.
    lanes: int
    held: int  # Each invocation holds so many results, `lanes` apart.
    register: Var  # This counts them.

    @property
    def length(self) -> int:
        return self.lanes * self.held

    @property
    def place(self) -> Expr:
        return add(self.lane, mul(self.register, self.lanes))


@dataclass(frozen=True)
class _Body:
    """What the independent loops do for one result, with the result in a cell."""

    before: list[Stmt]
    depth: list[For]  # These are perfectly nested.
    after: list[Stmt]
    operands: list[Load]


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
        uses = {(mentions(rows.var, x), mentions(columns.var, x)) for x in body.operands}
        bounds = (end for loop in body.depth for end in (loop.start, loop.stop))
        is_box = free_vars(*bounds).keys().isdisjoint({rows.var.name, columns.var.name})
        if is_box and (True, True) not in uses and uses >= {(True, False), (False, True)}:
            return _sized(rows.var, columns.var, body.operands, limits_of(nest), policy)
    return None


def _sized(
    row: Var, column: Var, operands: Sequence[Load], limits: GpuLimits, policy: GpuPolicy
) -> Schedule | None:
    """Return a tile for the target's workgroups, or None if its operands cannot be shared."""
    lanes = min(policy.tile_lanes, limits.workgroup_size)
    invocations = limits.workgroup_size // lanes, lanes
    longest = max(a * b for a, b in zip(invocations, policy.register_tile, strict=True))
    step_bytes = sum(limits.shared_size(x.type) * (longest + 1) for x in operands)
    if (fitting := (limits.shared_bytes - _PADDING * len(operands)) // step_bytes) < 1:
        return None
    steps = min(1 << fitting.bit_length() - 1, policy.panel_steps)
    return (WorkgroupTile(row, column, invocations, policy.register_tile, steps),)


def _body_of(nest: Nest) -> _Body | None:
    if not (parts := around_only_loop(nest, nest.parallel_band[-1])):
        return None
    before, loop, after = parts
    context = context_inside(nest, nest.parallel_band).after(before).silent()
    held = promoted(Nest(loop.node, context), reordered=True)
    depth = [inner.node for inner in held.nest.perfect_loops]
    operands = {x: None for x in walk(depth[-1].body) if isinstance(x, Load) and x.indices}
    return _Body([*before, *held.before], depth, [*held.after, *after], list(operands))


def _is_tileable(nest: Nest, body: _Body, policy: GpuPolicy) -> bool:
    """Return whether the steps are few and plain, and their operands can be fetched ahead."""
    steps, trips = flattened(body.depth[-1].body), constant_trips(body.depth[-1])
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
        and not any(x.buffer in written or effects(*x.indices).reads for x in body.operands)
        and effects(*body.before, *steps).binds.isdisjoint(free_vars(*body.operands))
    )


@transform.register
def workgroup_tile(directive: WorkgroupTile, nest: Nest, rest: Schedule) -> Stmt:
    product, band = _body_of(nest), [loop.node for loop in nest.parallel_band]
    assert product
    box, fresh = box_of(band), nest.context.names.fresh
    row, column, count = directive.row, directive.column, directive.steps
    (down, across), (rows, columns) = directive.invocations, directive.registers
    sides, size = [], down * across
    for counter, group, lane, lanes, held in (
        (column, GROUP[0], mod(LOCAL, across), across, columns),
        (row, GROUP[1], floordiv(LOCAL, across), down, rows),
    ):
        first = add(box[counter].start, mul(group, lanes * held))
        sides.append(_Side(counter, first, lane, lanes, held, fresh("register")))
    batch = [loop.var for loop in band if loop.var not in (row, column)]
    groups = [ceildiv(max_(box[side.counter].length, 0), side.length) for side in sides]

    def each_result(*body: Stmt) -> Stmt:
        lets = (Let(side.counter, add(side.first, side.place)) for side in sides)
        code: Stmt = block(*lets, *body)
        for side in sides:
            code = For(side.register, Const(0), Const(side.held), block(code))
        return code

    before, values = _lets_in_cells(product.before)
    shape, own = tuple(Const(x.held) for x in sides), tuple(x.register for x in sides)
    registers = {
        stmt.buffer: Expansion(Allocate(replace(stmt.buffer, rank=2), shape, zeroed=True), own)
        for stmt in before
        if isinstance(stmt, Allocate)
    }
    step, start = fresh("step"), fresh("start")
    *outer, inner = product.depth
    panels = {
        x: _Panel(x, sides[0] if mentions(column, x) else sides[1], count) for x in product.operands
    }

    def from_panel(node: Node) -> Node:
        panel = panels.get(node) if isinstance(node, Load) else None
        return Load(panel.buffer, (step, panel.side.place)) if panel else node

    updates = each_result(Let(inner.var, add(start, step)), rewrite(inner.body, from_panel))
    one_panel = block(
        *(panel.fetched(nest, inner.var, start, size) for panel in panels.values()),
        Barrier(),
        For(step, Const(0), min_(sub(inner.stop, start), count), block(updates)),
        Barrier(),
    )
    code: Stmt = For(start, inner.start, inner.stop, one_panel, count)
    for loop in reversed(outer):
        code = replace(loop, body=block(code))
    opening, ending = (each_result(If(is_inside(band), block(*x))) for x in (before, product.after))
    body = block(
        *unflattened(GROUP[2], batch, box),
        *(panel.declaration for panel in panels.values()),
        *(new.allocation for new in registers.values()),
        *expanded([opening, substitute(block(code, ending), values)], registers, in_place=False),
    )
    name = iteration_name(nest.parallel_band, column)
    results = "results" if name == "element" else f"of {name}"
    nest.remark(Topic.DEVICE, f"a workgroup for each {down * rows} by {across * columns} {results}")
    nest.remark(Topic.REGISTER_TILING, f"each invocation holds {rows} by {columns} results")
    names = array_names(*(x.buffer for x in panels))
    nest.remark(Topic.SHARED_MEMORY, f"holds tiles of {names}, {count} steps at a time")
    return Grid((*groups, volume(batch, box)), size, body, True, loc=nest.loop.loc)


def _lets_in_cells(body: Sequence[Stmt]) -> tuple[list[Stmt], dict[str, Expr]]:
    """Return the statements with a store after each let, and the loads that stand for the lets."""
    out: list[Stmt] = []
    values: dict[str, Expr] = {}
    for stmt in body:
        out.append(stmt)
        if isinstance(stmt, Let):
            cell = Buffer(stmt.var.name, stmt.var.type)
            out += Allocate(cell), Store(cell, (), stmt.var)
            values[stmt.var.name] = Load(cell)
    return out, values


class _Panel:
    """An operand's values for some steps and for one side of the tile."""

    def __init__(self, operand: Load, side: _Side, steps: int) -> None:
        self.side, self._operand, self._steps = side, operand, steps
        self.buffer = Buffer(operand.buffer.name, operand.type, 2)
        # An odd row puts the elements of a column into different banks.
        self.declaration = Shared(self.buffer, (Const(steps), Const(side.length + 1)))

    def fetched(self, nest: Nest, depth: Var, start: Expr, size: int) -> Stmt:
        """Return code in which a workgroup of this size fills the panel, with coalesced loads."""
        operand, length = self._operand, self.side.length
        stride = nest.context.names.fresh("stride")
        number = add(LOCAL, mul(stride, size))
        step, place = floordiv(number, length), mod(number, length)
        if nest.layout.jumps(operand.buffer, operand.indices, self.side.counter):
            step, place = mod(number, self._steps), floordiv(number, self._steps)
        shape = nest.layout.declarations[operand.buffer].shape
        copy, blank = (
            Store(self.buffer, (step, place), x) for x in (operand, const(0, operand.type))
        )
        body: Block = block(
            Let(depth, add(start, step)),
            Let(self.side.counter, add(self.side.first, place)),
            If(all_of(map(in_range, operand.indices, shape)), block(copy), block(blank)),
        )
        if (total := length * self._steps) % size:
            body = block(If(in_range(number, total), body))
        return For(stride, Const(0), Const(-(-total // size)), body)
