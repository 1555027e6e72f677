"""Recognises a row: the body of independent loops that reduces along memory, and uses the result.

    top = max(x[i, :])
    e[:] = exp(x[i, :] - top)
    y[i, :] = e[:] / sum(e[:])

A team of invocations can run it with no barrier but its reductions', because each lane reads only
those elements of `e` and `y` that it has written itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import Layout
from tilery.ir.expressions import Buffer, Const, Var
from tilery.ir.statements import Allocate, For, Free, If, LoopKind, Stmt, Store
from tilery.ir.visit import flattened
from tilery.passes.arrays.fusion.loop_shapes import is_fixed
from tilery.schedule.gpu.accumulators import Accumulator, accumulators_of
from tilery.schedule.gpu.shader_support import obstacle
from tilery.schedule.gpu.teams import table_bytes
from tilery.targets.gpu import GpuLimits, GpuPolicy

_PADDING = 16  # A driver may put so many bytes after each array in shared memory.


@dataclass(frozen=True)
class Row:
    body: list[Stmt]
    loops: list[For]
    accumulators: list[list[Accumulator]]  # There is a list for each loop.
    # These are its temporary vectors. Each lane's elements of them lie in shared memory.
    vectors: list[Allocate]
    outputs: list[Stmt]  # These lie between the loops and write to arrays, so one lane runs them.

    def slots(self, limits: GpuLimits, policy: GpuPolicy) -> int:
        """Return how many elements of each vector a lane has room for."""
        cells = [x.partial for found in self.accumulators for x in found]
        used = table_bytes(cells, limits) + _PADDING * (len(cells) + len(self.vectors))
        each = table_bytes([x.buffer for x in self.vectors], limits)
        return min(limits.shared_bytes - used, policy.row_bytes) // max(each, 1)


def row_in(
    outer: For, declarations: Declarations, limits: GpuLimits, policy: GpuPolicy
) -> Row | None:
    """Return the body of an independent loop as a row, or None if it is none."""
    body = [stmt for stmt in flattened(outer.body) if not isinstance(stmt, Free)]
    loops, whole = [stmt for stmt in body if isinstance(stmt, For)], effects(outer.body)
    between = [stmt for stmt in body if not isinstance(stmt, For)]
    if len(loops) < 2 or whole.checks or whole.is_barrier or effects(*between).has_loop:
        return None
    if not all(_is_long(loop, whole.binds, policy) for loop in loops):
        return None
    own = {stmt.buffer: stmt for stmt in body if isinstance(stmt, Allocate)}
    vectors = [x for x in own.values() if not all(n == Const(1) for n in x.shape)]
    varying = whole.binds | {outer.var.name}
    if any(x.buffer.rank != 1 or x.zeroed or not is_fixed(x.shape, varying) for x in vectors):
        return None
    if obstacle(outer.body, limits, has_scratch=True) or any(effects(x).allocates for x in loops):
        return None

    accumulators = [[x for x in accumulators_of(loop) if _is_cell(x, own)] for loop in loops]
    spread = {x.buffer for x in vectors}
    for loop, found in zip(loops, accumulators, strict=True):
        spread |= {*effects(loop).outer(effects(loop).writes)} - {x.element.buffer for x in found}
    if not spread.isdisjoint(effects(*between).uses):
        return None
    if not all(_stays_in_lane(buffer, loops, whole.binds) for buffer in spread):
        return None

    outputs = [x for x in between if whole.outer(effects(x).writes)]
    written, others = effects(*outputs), effects(*(x for x in body if x not in outputs))
    if not all(isinstance(x, Store | If) for x in outputs):
        return None
    if not others.uses.keys().isdisjoint(written.writes):
        return None
    row = Row(body, loops, accumulators, vectors, outputs)
    layout = Layout({**declarations, **whole.declares})
    is_along = sum(_jumps(x, x.var, layout) - _jumps(x, outer.var, layout) for x in loops) <= 0
    fits = 0 < sum(map(len, accumulators)) <= policy.max_accumulators
    return row if is_along and fits and row.slots(limits, policy) > 0 else None


def suits_device(
    loop: For, declarations: Declarations, limits: GpuLimits, policy: GpuPolicy
) -> bool:
    """Return whether a loop that fusion has made keeps the parallelism of its parts."""
    if effects(loop.body).has_loop:
        return bool(row_in(loop, declarations, limits, policy))
    return not obstacle(loop, limits)


def _is_long(loop: For, varying: set[str], policy: GpuPolicy) -> bool:
    """Return whether it is an innermost loop that is worth sharing, with bounds known ahead."""
    trips = constant_trips(loop)
    return (
        (loop.step, loop.kind) == (1, LoopKind.SERIAL)
        and not effects(loop.body).has_loop
        and is_fixed((loop.start, loop.stop), varying)
        and (trips is None or trips > policy.short_trips)
    )


def _is_cell(accumulator: Accumulator, own: Declarations) -> bool:
    return accumulator.element.buffer in own and not accumulator.element.indices


def _stays_in_lane(buffer: Buffer, loops: Sequence[For], varying: set[str]) -> bool:
    """Return whether on some axis, the nth iteration of every loop has the same subscript."""
    for axis in range(buffer.rank):
        offsets = {
            Linear.of(at[axis]) - Linear.of(loop.var) + Linear.of(loop.start)
            for loop in loops
            for at in effects(loop).accesses(buffer)
        }
        if len(offsets) <= 1 and all(is_fixed(list(x.terms), varying) for x in offsets):
            return True
    return False


def _jumps(loop: For, counter: Var, layout: Layout) -> int:
    found = effects(loop)
    return sum(layout.jumps(x, at, counter) for x in found.uses for at in found.accesses(x))
