"""Run a loop that carries only a few scalars, and needs their running values.

A workgroup takes a tile of iterations at a time. It gathers their terms into shared memory, turns
those into the state before each iteration, and then runs the iterations at once.

    for i in range(n):          grid: totals[g] = the sum of x over part g
        s += x[i]       ->      grid: s = the sum of totals[:g]
        out[i] = s                    for each tile of part g:
                                          before[:] = s + the exclusive scan of x[tile]
                                          for i in tile, at once:
                                              s = before[i]; s += x[i]; out[i] = s

A counter that numbers the iterations that pass a test is such a sum. An update that is not
associative, as a sum of floats is not, keeps its order: the whole loop is then one part, and one
invocation takes the steps through the tile. Independent rows are parts of their own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.ir.build import (
    TRUE,
    add,
    and_,
    ceildiv,
    const,
    eq,
    lt,
    max_,
    min_,
    mul,
    select,
    shl,
    sub,
)
from tilery.ir.expressions import Const, Expr, Load
from tilery.ir.grids import GROUP, LOCAL, Barrier
from tilery.ir.statements import Stmt, Store
from tilery.ir.types import Type
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.monoids import LaneScan, Monoid, as_fold, product_of
from tilery.schedule.gpu.recurrences import Recurrence, is_pure, replaced
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.gpu.running_state import is_numbered, with_previous_in_cells
from tilery.schedule.gpu.shader_support import limits_of
from tilery.schedule.gpu.sweeps import RowMapping, Sweep, busy_groups, row_sweep, whole_sweep
from tilery.schedule.gpu.teams import Teams
from tilery.schedule.gpu.writer import Writer, at, of_types
from tilery.schedule.nest import Nest
from tilery.schedule.transforms.promote import into_cells
from tilery.targets.gpu import GpuLimits, GpuPolicy


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    recurrence: Recurrence
    monoid: Monoid | None  # Without one, the steps keep their order.
    terms: Sequence[Expr]
    updates: Sequence[Expr]

    @property
    def types(self) -> list[Type]:
        """Those of a tile's columns. Each holds a term, and then a cell of the state."""
        terms, cells = (Counter(x.type for x in y) for y in (self.terms, self.updates))
        return list((terms | cells).elements())

    def items_that_fit(self, limits: GpuLimits) -> int:
        item = sum(map(limits.shared_size, self.types))
        return limits.shared_bytes // limits.workgroup_size // item - 2 * bool(self.monoid)


@directive
class Scan(Directive):
    """Runs the iterations in tiles, in which each invocation has `items`."""

    items: int
    is_ordered: bool
    max_groups: int
    plan: _Plan = field(repr=False)


def scan_whole(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    return _propose(whole_sweep(nest), nest, policy)


def scan_rows(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    return _propose(row_sweep(nest), nest, policy)


def _propose(sweep: Sweep | None, nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not sweep or not (sweep := with_previous_in_cells(sweep)).cells:
        return None
    cells, recurrence = sweep.cells, sweep.recurrence(sweep.cells)
    numbered = [buffer for buffer in sweep.carried if buffer.rank]
    if not all(is_numbered(buffer, sweep, recurrence) for buffer in numbered):
        return None
    if not numbered and nest.scop.depth > len(sweep.band) + len(sweep.loops):
        return None  # Its inner loops may have more to share out.
    updates, folds = [*map(recurrence.update, cells)], [as_fold(recurrence, x) for x in cells]
    if all(folds):
        monoid = product_of([fold.monoid() for fold in folds if fold])
        plan = _Plan(sweep, recurrence, monoid, monoid.term, updates)
    elif sweep.arrays and all(map(is_pure, updates)):
        steps = (Store(cell, (), update) for cell, update in zip(cells, updates, strict=True))
        if cost(*steps) > policy.max_ordered_cost:
            return None
        if effects(*recurrence.gather()).checks:
            # This term is true, but the terms of an iteration that fails stay zero.
            passed = eq(sweep.loops[0].var, sweep.loops[0].var)
            updates = [select(passed, x, Load(y)) for x, y in zip(updates, cells, strict=True)]
        plan = _Plan(sweep, recurrence, None, recurrence.terms(*updates), updates)
    else:
        return None
    if (items := min(plan.items_that_fit(limits_of(nest)), policy.scan_items)) < 1:
        return None
    items -= 1 - items % 2  # With an odd stride, neighbours use different banks.
    return (Scan(items, not plan.monoid, busy_groups(nest), plan),)


@transform.register
def scan(directive: Scan, nest: Nest, rest: Schedule) -> Stmt:
    plan = directive.plan
    code, sweep = Writer(nest.context.names, nest.loop.loc), plan.sweep
    if not sweep.band:
        code.emit(*sweep.before)
    if plan.monoid and not sweep.band:
        _scan_parts(code, directive, plan.monoid, limits_of(nest))
    else:
        _scan_rows(code, directive, nest)
    where = "each row" if sweep.band else "one workgroup" if directive.is_ordered else "two passes"
    order = "in order" if directive.is_ordered else "in parallel"
    nest.remark(Topic.DEVICE, f"a scan through shared memory, by {where}")
    nest.remark(Topic.SCAN, f"the running values of {array_names(*sweep.cells)} are found {order}")
    return code.finish()


def _scan_rows(code: Writer, directive: Scan, nest: Nest) -> None:
    sweep, size = directive.plan.sweep, limits_of(nest).workgroup_size
    rows = RowMapping(code, nest, sweep, directive.items)
    with code.grid(rows.groups, size):
        has_row = rows.enter()
        state = [code.cell(cell.name, Load(cell)) for cell in sweep.cells]
        tiles = _Tiles(code, directive, size, rows.bits)
        tiles.run(state, Const(0), rows.length, has_row)
        code.emit(Barrier())  # Every invocation has read the first state by now.
        with code.when(and_(has_row, eq(rows.lane, 0))):
            code.assign_all(at(sweep.cells), state)
            code.emit(*sweep.after)


def _scan_parts(code: Writer, directive: Scan, monoid: Monoid, limits: GpuLimits) -> None:
    """Reduce each part, and then scan it from the total of those before it."""
    size, bits = limits.workgroup_size, Const(limits.workgroup_bits)
    plan, tile = directive.plan, size * directive.items
    length = code.let("length", plan.sweep.length)
    part = code.let("part", mul(max_(ceildiv(length, tile * directive.max_groups), 1), tile))
    groups = code.let("groups", ceildiv(length, part))
    # The first holds the state before the loop, which the last workgroup overwrites.
    totals = [code.array("totals", value.type, add(groups, 1)) for value in monoid.neutral]
    first = mul(GROUP[0], part)
    count = min_(sub(length, first), part)

    def fold(total: Expr, add_one: Callable[[list[Load], Expr], None]) -> list[Load]:
        """Return cells with this invocation's share. Shares are contiguous only if need be."""
        own, share = monoid.cells(code), code.let("share", ceildiv(total, size))
        with code.loop("k", share) as k:
            place = add(mul(k, size), LOCAL) if monoid.commutes else add(mul(LOCAL, share), k)
            with code.when(lt(place, total)):
                add_one(own, place)
        return own

    def add_term(own: list[Load], place: Expr) -> None:
        with code.fallible():
            code.emit(*plan.sweep.counters(add(first, place)), *plan.recurrence.gather(*plan.terms))
            monoid.accumulate(code, own, plan.terms)

    with code.grid(groups, size):
        total = monoid.total(code, fold(count, add_term), Teams.whole(limits))
        with code.when(eq(LOCAL, 0)):
            code.assign_all(at(totals, add(GROUP[0], 1)), total)
            with code.when(eq(GROUP[0], 0)):
                code.assign_all(at(totals, 0), at(plan.sweep.cells))
    with code.grid(groups, size):
        tiles = _Tiles(code, directive, size, bits)
        assert tiles.lanes
        earlier = fold(GROUP[0], lambda own, k: monoid.accumulate(code, own, at(totals, add(k, 1))))
        tiles.lanes.run(earlier)
        state = [code.cell("state", value) for value in at(totals, 0)]
        monoid.accumulate(code, state, tiles.lanes.total)
        tiles.run(state, first, count, TRUE)
        with code.when(and_(eq(LOCAL, 0), eq(GROUP[0], sub(groups, 1)))):
            code.assign_all(at(plan.sweep.cells), state)


class _Tiles:
    """Runs a range of iterations on each run of `2 ** bits` invocations."""

    def __init__(self, code: Writer, directive: Scan, size: int, bits: Expr) -> None:
        self._code, self._plan, self._items = code, directive.plan, directive.items
        plan = directive.plan
        columns = [code.shared("tile", x, size * directive.items) for x in plan.types]
        self._terms, self._states = (of_types(columns, x) for x in (plan.terms, plan.updates))
        self.lanes = LaneScan(code, plan.monoid, size, bits) if plan.monoid else None
        self._width = code.let("lanes", shl(1, bits))
        self._lane = code.let("lane", and_(LOCAL, sub(self._width, 1)))
        self._base = code.let("base", mul(sub(LOCAL, self._lane), directive.items))

    def run(self, state: list[Load], first: Expr, count: Expr, is_active: Expr) -> None:
        """Leave the last state in the first lane's cells. `count` is one for the workgroup."""
        code, plan, length = self._code, self._plan, mul(self._width, self._items)
        with code.loop("tile", ceildiv(count, length)) as tile:
            start = code.let("start", add(first, mul(tile, length)))
            left = min_(sub(count, mul(tile, length)), length)
            filled = code.let("filled", select(is_active, left, 0))
            with code.loop("k", self._items) as k:
                place = code.let("place", add(mul(k, self._width), self._lane))
                slots = at(self._terms, add(self._base, place))
                unset = plan.monoid.neutral if plan.monoid else [const(0, x.type) for x in slots]
                code.assign_all(slots, unset)
                with code.when(lt(place, filled)), code.fallible():
                    code.emit(*plan.sweep.counters(add(start, place)))
                    code.emit(*plan.recurrence.gather(*plan.terms))
                    code.assign_all(slots, plan.terms)
            code.emit(Barrier())
            if plan.monoid:
                self._scan(plan.monoid, state)
            else:
                self._step_in_order(state, filled)
            code.emit(Barrier())
            with code.loop("k", self._items) as k:
                place = code.let("place", add(mul(k, self._width), self._lane))
                with code.when(lt(place, filled)), code.fallible():
                    own = [code.cell("state", x) for x in at(self._states, add(self._base, place))]
                    pairs = zip(plan.sweep.cells, own, strict=True)
                    code.emit(*plan.sweep.counters(add(start, place)))
                    code.emit(into_cells(plan.sweep.body, {(x, ()): y.buffer for x, y in pairs}))

    def _scan(self, monoid: Monoid, state: list[Load]) -> None:
        """Let each invocation scan its own stretch of the tile, from the total before that."""
        code, first = self._code, mul(LOCAL, self._items)
        assert self.lanes
        own = monoid.cells(code)
        with code.loop("k", self._items) as k:
            monoid.accumulate(code, own, at(self._terms, add(first, k)))
        self.lanes.run(own)
        code.assign_all(own, state)
        self.lanes.add_earlier_lanes(own)
        monoid.accumulate(code, state, self.lanes.total)
        with code.loop("k", self._items) as k:
            terms = [code.let("term", x) for x in at(self._terms, add(first, k))]
            code.assign_all(at(self._states, add(first, k)), own)
            monoid.accumulate(code, own, terms)

    def _step_in_order(self, state: list[Load], filled: Expr) -> None:
        code, plan = self._code, self._plan
        with code.when(eq(self._lane, 0)), code.loop("step", filled) as step:
            terms = [code.let("term", x) for x in at(self._terms, add(self._base, step))]
            values: dict[Expr, Expr] = dict(zip(plan.terms, terms, strict=True))
            values.update(zip(at(plan.sweep.cells), state, strict=True))
            code.assign_all(at(self._states, add(self._base, step)), state)
            code.assign_all(state, [replaced(update, values) for update in plan.updates])
