"""Two independent loops around one that accumulates, of any body, as in a matrix product.

A workgroup takes a tile of the results, and each invocation holds a part of it in registers. They
fetch the operands into shared memory together, a few steps at a time. Each result's steps keep
their order.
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
from tilery.ir.visit import Node, bound_names, flattened, free_vars, rewrite, substitute, walk
from tilery.remarks import Topic
from tilery.schedule.gpu.cover import GROUP_SIZE, along_memory, is_inside, unflattened, volume
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.spread import mapping, within
from tilery.schedule.gpu.words import named
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.contraction import contractions
from tilery.schedule.transforms.expand import Expansion, expanded
from tilery.schedule.transforms.promote import promoted

_ACROSS, _DOWN = 16, GROUP_SIZE // 16  # invocations
_SHARED_BYTES = 16 << 10  # the least that any device has
_MAX_STEPS = 16  # whose operands are fetched at once
_MAX_STEP_COST = 24
_MAX_RESULTS = 4
_MIN_TRIPS = 8


@dataclass(frozen=True)
class _Side:
    """The rows or the columns of a tile."""

    counter: Var
    first: Expr  # of the workgroup
    lane: Expr  # this invocation's place along the side
    lanes: int
    held: int  # by each invocation, `lanes` apart
    register: Var  # counts those

    @property
    def length(self) -> int:
        return self.lanes * self.held

    @property
    def place(self) -> Expr:
        return add(self.lane, mul(self.register, self.lanes))


@dataclass(frozen=True)
class _Product:
    before: list[Stmt]
    depth: list[For]  # perfectly nested
    after: list[Stmt]
    operands: list[Load]


def tile_product(nest: Nest) -> Stmt | None:
    band = nest.parallel_band
    if len(band) < 2 or obstacle(nest.loop) or not (product := _as_product(nest)):
        return None
    found = [x for stmt in nest.deepest for x in contractions(nest, stmt)]
    sides = [(x.rows, x.columns) for x in found if x.rows in band and x.columns in band]
    across = along_memory(nest, [x for x in band if any(x in pair for pair in sides)] or band)
    for rows, columns in sorted(sides, key=lambda pair: pair[1] is not across):
        uses = {(mentions(rows.var, x), mentions(columns.var, x)) for x in product.operands}
        bounds = (end for loop in product.depth for end in (loop.start, loop.stop))
        is_box = free_vars(*bounds).keys().isdisjoint({rows.var.name, columns.var.name})
        if is_box and (True, True) not in uses and uses >= {(True, False), (False, True)}:
            return _tiled(nest, product, rows.var, columns.var)
    return None


def _is_few(loop: For) -> bool:
    return (trips := constant_trips(loop)) is not None and trips < _MIN_TRIPS


def _as_product(nest: Nest) -> _Product | None:
    body = flattened(nest.parallel_band[-1].node.body)
    loops = [loop.node for loop in nest.scop.loops if any(loop.node is stmt for stmt in body)]
    if len(loops) != 1:
        return None
    position = body.index(loops[0])
    context = replace(within(nest, nest.parallel_band).after(body[:position]), remarks=[])
    held = promoted(Nest(loops[0], context), reordered=True)
    before, after = [*body[:position], *held.before], [*held.after, *body[position + 1 :]]
    depth = [loop.node for loop in held.nest.perfect_loops]
    steps = flattened(depth[-1].body)
    if _is_few(depth[-1]) or not all(isinstance(step, Let | Store) for step in steps):
        return None
    allocations = [stmt for stmt in before if isinstance(stmt, Allocate)]
    results, written = effects(*steps).writes, effects(nest.loop).writes
    operands = list({x: None for x in walk(*steps) if isinstance(x, Load) and x.indices})
    is_plain = (
        cost(*steps) <= _MAX_STEP_COST
        and 0 < len(results) <= _MAX_RESULTS
        and results.keys() <= {stmt.buffer for stmt in allocations}
        and not any(stmt.shape or stmt.zeroed for stmt in allocations)
        and not effects(*before).checks  # an invocation that fails would miss the barriers
        and not any(x.buffer in written or effects(*x.indices).reads for x in operands)
        and bound_names(*before, *steps).isdisjoint(free_vars(*operands))
        and sum(x.type.size for x in operands) * 65 <= _SHARED_BYTES
    )
    return _Product(before, depth, after, operands) if is_plain else None


def _tiled(nest: Nest, product: _Product, row: Var, column: Var) -> Stmt:
    context, band = nest.context, [loop.node for loop in nest.parallel_band]
    box, fresh = box_of(band), nest.context.names.fresh
    sides = []
    for counter, group, lane, lanes, held in (
        (
            column,
            GROUP[0],
            mod(LOCAL, _ACROSS),
            _ACROSS,
            (1 if context.options.tuning.small_tiles else 4),
        ),
        (
            row,
            GROUP[1],
            floordiv(LOCAL, _ACROSS),
            _DOWN,
            (2 if context.options.tuning.small_tiles else 8),
        ),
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
    count = _steps_at_once(context, product.operands, max(side.length for side in sides))
    panels = {
        x: _Panel(x, sides[0] if mentions(column, x) else sides[1], count) for x in product.operands
    }

    def from_panel(node: Node) -> Node:
        panel = panels.get(node) if isinstance(node, Load) else None
        return Load(panel.buffer, (step, panel.side.place)) if panel else node

    updates = each_result(Let(inner.var, add(start, step)), rewrite(inner.body, from_panel))
    round_ = block(
        *(panel.fetched(nest, inner.var, start) for panel in panels.values()),
        Barrier(),
        For(step, Const(0), min_(sub(inner.stop, start), count), block(updates)),
        Barrier(),
    )
    code: Stmt = For(start, inner.start, inner.stop, round_, count)
    for loop in reversed(outer):
        code = replace(loop, body=block(code))
    opening, ending = (each_result(If(is_inside(band), block(*x))) for x in (before, product.after))
    body = block(
        *unflattened(GROUP[2], batch, box),
        *(panel.declaration for panel in panels.values()),
        *(new.allocation for new in registers.values()),
        *expanded([opening, substitute(block(code, ending), values)], registers, in_place=False),
    )
    tile, own_part = (
        " by ".join(str(getattr(x, n)) for x in sides[::-1]) for n in ("length", "held")
    )
    results = f"of {mapping(nest, nest.parallel_band)}".replace("of element", "results")
    nest.remark(Topic.DEVICE, f"a workgroup for each {tile} {results}")
    nest.remark(Topic.REGISTER_TILING, f"each invocation holds {own_part} results")
    names = named(*(x.buffer for x in panels))
    nest.remark(Topic.SHARED_MEMORY, f"holds tiles of {names}, {count} steps at a time")
    return Grid((*groups, volume(batch, box)), GROUP_SIZE, body, True, loc=nest.loop.loc)


def _lets_in_cells(body: Sequence[Stmt]) -> tuple[list[Stmt], dict[str, Expr]]:
    """The statements, each let with a store; and what stands for the lets after them."""
    out: list[Stmt] = []
    values: dict[str, Expr] = {}
    for stmt in body:
        out.append(stmt)
        if isinstance(stmt, Let):
            cell = Buffer(stmt.var.name, stmt.var.type)
            out += Allocate(cell), Store(cell, (), stmt.var)
            values[stmt.var.name] = Load(cell)
    return out, values


def _steps_at_once(context: NestContext, operands: Sequence[Load], length: int) -> int:
    fitting = _SHARED_BYTES // sum(x.type.size * (length + 1) for x in operands)
    return min(
        1 << fitting.bit_length() - 1, (4 if context.options.tuning.small_tiles else _MAX_STEPS)
    )


class _Panel:
    """An operand's values for some steps and for one side of the tile."""

    def __init__(self, operand: Load, side: _Side, steps: int) -> None:
        self.side, self._operand, self._steps = side, operand, steps
        self.buffer = Buffer(operand.buffer.name, operand.type, 2)
        # An odd row puts the elements of a column into different banks.
        self.declaration = Shared(self.buffer, (Const(steps), Const(side.length + 1)))

    def fetched(self, nest: Nest, depth: Var, start: Expr) -> Stmt:
        """Neighbouring invocations read neighbouring elements. What does not exist is unused."""
        operand, length = self._operand, self.side.length
        turn = nest.context.names.fresh("turn")
        number = add(LOCAL, mul(turn, GROUP_SIZE))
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
        if (total := length * self._steps) % GROUP_SIZE:
            body = block(If(in_range(number, total), body))
        return For(turn, Const(0), Const(-(-total // GROUP_SIZE)), body)
