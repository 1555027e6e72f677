"""Views a nest as independent rows, along each of which dependent iterations are numbered.

for r in range(rows):               for r in range(rows):
    before                              before
    for i in range(n):      ->          for number in range(n * m):
        for j in range(m):                  i, j = divmod(number, m)
            body                            body
    after                               after

A nest whose outer loop is not independent has a single row.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, box_of
from tilery.ir.build import add, block, ceildiv, lt, max_, min_, mul, shl, shr, sub
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.grids import GROUP, LOCAL
from tilery.ir.statements import Allocate, Block, Check, For, If, Let, Stmt
from tilery.ir.visit import Node, flattened, free_vars
from tilery.schedule.gpu.grid_mapping import (
    along_memory,
    around_only_loop,
    bits_for,
    context_inside,
    is_inside,
    low_bits,
    unflattened,
    volume,
)
from tilery.schedule.gpu.recurrences import Recurrence
from tilery.schedule.gpu.shader_support import limits_of, obstacle, policy_of
from tilery.schedule.gpu.writer import Writer
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import is_rectangular, is_short, jumps

_MIN_LANE_BITS = 3  # So many neighbours fill a sector of the device's cache.


@dataclass(frozen=True)
class Sweep:
    context: NestContext  # It describes the place of the outermost dependent loop.
    loops: tuple[For, ...]
    body: Block
    carried: tuple[Buffer, ...]  # The iterations depend on each other through these.
    band: tuple[For, ...] = ()
    before: tuple[Stmt, ...] = ()  # It only sets its own cells, so any invocation may run it.
    after: tuple[Stmt, ...] = ()
    runs_once: frozenset[For] = frozenset()  # The body runs even if one of these loops is empty.

    @property
    def cells(self) -> list[Buffer]:
        """The cells from outside that the iterations write."""
        found = effects(self.body)
        return [buffer for buffer in found.outer(found.writes) if not buffer.rank]

    @property
    def arrays(self) -> list[Buffer]:
        """The arrays from outside that the iterations write."""
        found = effects(self.body)
        return [buffer for buffer in found.outer(found.writes) if buffer.rank]

    @property
    def length(self) -> Expr:
        box = box_of(self.loops)
        return reduce(mul, (max_(box[x.var].length, int(x in self.runs_once)) for x in self.loops))

    def counters(self, number: Expr) -> list[Stmt]:
        return unflattened(number, [loop.var for loop in self.loops], box_of(self.loops))

    def recurrence(self, state: Collection[Buffer], *, gathers_stores: bool = False) -> Recurrence:
        counters, context = [loop.var for loop in self.loops], self.context
        declarations = context.around.declarations
        return Recurrence(
            self.body, state, counters, declarations, context.names, gathers_stores=gathers_stores
        )


def whole_sweep(nest: Nest, *, for_tables: bool = False) -> Sweep | None:
    """Return the nest as one row. It takes in the inner loops that write cells, or else arrays."""
    if not nest.is_serial or obstacle(nest.loop, limits_of(nest)):
        return None
    modelled = {id(loop.node): loop for loop in nest.scop.loops}
    found = effects(nest.loop)
    state = {x for x in found.outer(found.writes) if bool(x.rank) == for_tables}
    loops, runs_once = [nest.loop], set[For]()

    def opened(body: Block, *ahead: Node) -> Block:
        """Return the body with a branch in place of the loop that it ends with.

        What lies ahead of that loop then runs in each of its iterations, and must give the same.
        """
        *start, last = body.body or [None]
        if not all(isinstance(stmt, Let | Check) for stmt in start):
            return body
        match last:
            case Block():
                last = opened(last, *ahead, *start)
            case If(condition, then, Block(())):
                last = replace(last, then=opened(then, *ahead, *start, condition))
            case For() if id(last) in modelled and state & effects(last).writes.keys():
                if effects(*ahead, *start, *_ends(last)).reads.keys() & effects(last).writes.keys():
                    return body
                if not found.binds.isdisjoint(free_vars(*_ends(box_of([*loops, last])[last.var]))):
                    return body
                if effects(*loops).checks and last not in flattened(loops[-1].body)[:1]:
                    runs_once.add(last)
                is_exact = last not in runs_once and found.binds.isdisjoint(free_vars(*_ends(last)))
                loops.append(last)
                inner = opened(last.body)
                last = inner if is_exact else If(is_inside([last]), inner)
            case _:
                return body
        return block(*start, last)

    body = opened(nest.loop.body)
    carried = (x.buffer for y in loops for x in nest.dependences.carried_by(modelled[id(y)]))
    unique = tuple(dict.fromkeys(carried))
    return Sweep(nest.context, tuple(loops), body, unique, runs_once=frozenset(runs_once))


def row_sweep(nest: Nest) -> Sweep | None:
    """Return the nest as rows, if it is their dependent loop that runs along memory."""
    band = nest.parallel_band
    if not band or not (parts := around_only_loop(nest, band[-1])):
        return None
    before, loop, after = parts
    if nest.is_parallel(loop) or is_short(nest, loop) or not is_rectangular([*band, loop]):
        return None
    across = along_memory(nest, band).var
    if jumps(nest, nest.deepest, across) <= jumps(nest, nest.deepest, loop.var):
        return None
    start, inside = effects(*before), effects(loop.node)
    has_arrays = any(isinstance(x, Allocate) and x.shape for x in before)
    if start.checks or start.outer(start.writes) or start.has_loop or has_arrays:
        return None
    if not start.binds.isdisjoint(free_vars(*_ends(loop.node))):
        return None
    # A barrier orders only the stores to shared memory.
    if any(x.rank and x in inside.writes for x in effects(*after).uses):
        return None
    if any(not x.rank and x not in start.declares for x in inside.outer(inside.writes)):
        return None
    if obstacle(nest.loop, limits_of(nest)):
        return None
    carried = tuple(dict.fromkeys(x.buffer for x in nest.dependences.carried_by(loop)))
    context, rows = context_inside(nest, band).after(before), tuple(x.node for x in band)
    return Sweep(context, (loop.node,), loop.node.body, carried, rows, tuple(before), tuple(after))


def busy_groups(nest: Nest) -> int:
    """Return how many workgroups keep the device busy."""
    limits = limits_of(nest)
    return 1 << max(policy_of(nest).busy_bits(limits) - limits.workgroup_bits, 0)


def _ends(loop: For | Span) -> tuple[Expr, Expr]:
    return loop.start, loop.stop


class RowMapping:
    """Gives each row a run of `2 ** bits` neighbouring invocations, its lanes."""

    def __init__(self, code: Writer, nest: Nest, sweep: Sweep, items: int) -> None:
        """Emit the host's part. It picks enough lanes for each to have about `items` iterations."""
        self._code, self._sweep, self._all = code, sweep, limits_of(nest).workgroup_bits
        busy_bits = policy_of(nest).busy_bits(limits_of(nest))
        self._counters, self._box = [x.var for x in sweep.band], box_of(sweep.band)
        self._rows = code.let("rows", volume(self._counters, self._box))
        self.length = code.let("length", sweep.length)
        wanted = max_(sub(busy_bits, bits_for(self._rows)), _MIN_LANE_BITS)
        useful = min_(bits_for(ceildiv(self.length, items)), self._all)
        self.bits = code.let("bits", min_(useful, wanted) if sweep.band else Const(self._all))
        self.groups = code.let("groups", ceildiv(self._rows, shl(1, sub(self._all, self.bits))))
        self.lanes, self.lane = shl(1, self.bits), low_bits(LOCAL, self.bits)

    def enter(self) -> Expr:
        """Emit the row's counters and its first statements. Return whether there is such a row.

        Spare invocations pose as the last row's, so that they reach each barrier.
        """
        code = self._code
        row = code.let("row", add(shl(GROUP[0], sub(self._all, self.bits)), shr(LOCAL, self.bits)))
        code.emit(*unflattened(min_(row, sub(self._rows, 1)), self._counters, self._box))
        code.emit(*self._sweep.before if self._sweep.band else ())
        return code.let("has_row", lt(row, self._rows))
