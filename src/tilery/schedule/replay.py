"""Let a nest that may fail run out of order, and yet leave Python's state behind a failure.

    for i in range(n):                  for slab in slabs of range(n):
        check a[i] >= 0                     attempt if the work repays a copy:
        a[i] = sqrt(a[i])       ->              save a[slab]
                                                (the slab, in any order)
                                            else:
                                                (the slab as written)

An attempt that fails is undone, and the plain loops then meet the first failure. Slabs keep each
copy in the cache. A nest that writes only what the exception takes with it needs no copy, unless it
overwrites its own input.

Putting back an element that the nest never writes could undo another thread's store. So where the
written elements are not known ahead, the attempt is made only by a call that is alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.failures import Exposure
from tilery.analysis.footprints import Footprint, FullBox, exact_boxes, within, written_boxes
from tilery.analysis.integers.boxes import Span
from tilery.analysis.strides import mentions, slope
from tilery.ir.build import (
    TRUE,
    add,
    all_of,
    and_,
    block,
    cast,
    const,
    div,
    le,
    max_,
    min_,
    mul,
    sub,
    when,
)
from tilery.ir.expressions import Buffer, Const, Expr, Var
from tilery.ir.intrinsics import ask_if_alone
from tilery.ir.statements import For, If, Save, Stmt
from tilery.ir.types import FLOAT64
from tilery.remarks import Topic
from tilery.schedule.directives import (
    Promote,
    SaveWrites,
    Schedule,
    Sequential,
    TimeTile,
)
from tilery.schedule.nest import Duty, Nest
from tilery.schedule.slabs import in_slabs, sharing_threads, trips

_WORK_PER_SAVED_ROW = 3000  # With less, the call costs more than a schedule gains on the row.

Apply = Callable[[Schedule, Nest], Stmt]


def with_replay(schedule: Schedule, nest: Nest, apply: Apply) -> Stmt:
    """Return the nest under a schedule that changes its order, in an attempt if it needs one."""
    context = nest.context

    def reordered(schedule: Schedule, nest: Nest) -> Stmt:
        with context.duties.waived(Duty.FAILURES):
            return apply(schedule, nest)

    exposure = context.exposure(nest.loop)
    saved = _to_save(nest) if exposure else ()
    if not exposure or (saved and exposure is Exposure.DETAILS):
        return reordered(schedule, nest)
    if not saved:
        nest.remark(Topic.REPLAY, "after a failure, the plain loops run again to find the first")
        return _attempt(TRUE, [reordered(schedule, nest)], nest)
    names = ", ".join(dict.fromkeys(f"'{buffer.name}'" for buffer in saved))
    nest.remark(Topic.REPLAY, f"a copy of {names} lets the plain loops run again after a failure")
    copy = _Copy.of(nest, saved)
    asks: list[Stmt] = []
    is_safe: Expr = TRUE
    visible = context.failures.visible_writes(nest.loop, context.around.declarations)
    if any(_exact_saves(nest, buffer) is None for buffer in saved if buffer in visible):
        question, is_safe = ask_if_alone(context.names)
        asks.append(question)
        nest.remark(Topic.REPLAY, "it runs in order while the process has other threads")
    if _suits_slabs(nest, saved):

        def slab(part: Nest) -> Stmt:
            repays = _Copy.of(part, saved).repays(part, nest.policy.work_per_cached_copy)
            fast = reordered((SaveWrites(saved), *schedule), part)
            return _attempt(all_of([is_safe, repays]), [fast], part)

        slabs = in_slabs(nest, _slab_length(nest, copy), slab, Const(nest.policy.slab_grain))
        return block(*asks, slabs)
    policy, is_stencil = nest.policy, any(isinstance(x, TimeTile) for x in schedule)
    repays = copy.repays(nest, policy.work_per_tiled_copy if is_stencil else policy.work_per_copy)
    saving = saves(nest, saved)
    repays = all_of([is_safe, repays, _repays_rows(nest, saving)])
    fast = [*saving, reordered(schedule, nest)]
    if not is_stencil and all(all(box) for _, box in copy.boxes):
        return block(*asks, _attempt(repays, fast, nest))
    # A few steps or a sparse scatter do not repay the copy, so the version in order must be good.
    in_order = apply((Promote(), Sequential()), nest.under(context.silent()))
    either = If(repays, block(_attempt(TRUE, fast, nest)), block(in_order), loc=nest.loop.loc)
    return block(*asks, either)


def _repays_rows(nest: Nest, saving: Sequence[Stmt]) -> Expr:
    """Return the test that the work outweighs the calls that save one row each."""
    calls = sum(len(stmt.body.body) for stmt in saving if isinstance(stmt, For))
    each = min(_WORK_PER_SAVED_ROW, nest.context.options.tuning.thread_threshold)
    return le(mul(trips(nest), calls * each), nest.work) if calls else TRUE


def saves(nest: Nest, buffers: Sequence[Buffer]) -> list[Stmt]:
    """Return statements that save all that the nest may write of these buffers."""
    found: list[Stmt] = []
    for buffer in buffers:
        found += _exact_saves(nest, buffer) or (
            _save(nest, buffer, box) for _, box in _Copy.of(nest, [buffer]).boxes
        )
    return found


def _exact_saves(nest: Nest, buffer: Buffer) -> list[Stmt] | None:
    """Return saves of just what the nest writes: whole, or by rows as for a triangle. Or None."""
    loop, context = nest.loop, nest.context

    def code(boxes: Sequence[FullBox]) -> list[Stmt]:
        return [when(all_of(x.conditions), _save(nest, buffer, x.spans)) for x in boxes]

    if boxes := exact_boxes(loop, buffer, context.around.is_static):
        return code(boxes)
    if not effects(loop.body).has_loop:
        return None
    rows = exact_boxes(loop.body, buffer, context.inside(loop).around.is_static)
    if not rows or not all(_is_row(box.spans, loop.var) for box in rows):
        return None
    return [For(loop.var, loop.start, loop.stop, block(*code(rows)), loop.step, loc=loop.loc)]


def _is_row(box: Sequence[Span], counter: Var) -> bool:
    """Return whether a box moves on with the counter, so that nothing is saved again and again."""
    return any(isinstance(x.length, Const) and slope(x.start, counter) for x in box)


def _save(nest: Nest, buffer: Buffer, box: Footprint) -> Save:
    spans = within(box, nest.context.around.declarations[buffer].shape)
    starts, stops = tuple(x.start for x in spans), tuple(x.stop for x in spans)
    return Save(buffer, starts, stops, loc=nest.loop.loc)


def _attempt(condition: Expr, fast: Sequence[Stmt], nest: Nest) -> Stmt:
    plain = block(nest.loop)
    return If(condition, block(*fast), plain, guard=True, attempt=True, loc=nest.loop.loc)


def _to_save(nest: Nest) -> tuple[Buffer, ...]:
    """Return the arrays that the caller would see spoilt, or else the plain loops would."""
    found, failures = effects(nest.loop), nest.context.failures
    declarations = nest.context.around.declarations
    written = [x for x in found.outer(found.writes) if not failures.is_cell(x, declarations)]
    return tuple(x for x in written if x in found.reads or failures.is_visible(x, declarations))


@dataclass(frozen=True)
class _Copy:
    boxes: tuple[tuple[Buffer, Footprint], ...]

    @staticmethod
    def of(nest: Nest, buffers: Sequence[Buffer]) -> _Copy:
        is_affine = nest.context.around.is_static
        boxes = ((x, box) for x in buffers for box in written_boxes(nest.loop, x, is_affine))
        return _Copy(tuple(boxes))

    def clipped(self, nest: Nest) -> list[tuple[Buffer, tuple[Span, ...]]]:
        declarations = nest.context.around.declarations
        return [(x, within(box, declarations[x].shape)) for x, box in self.boxes]

    def size(self, nest: Nest) -> Expr:
        """Return the number of bytes, as a float64."""
        total: Expr = const(0, FLOAT64)
        for buffer, box in self.clipped(nest):
            extents = (cast(max_(sub(span.stop, span.start), 0), FLOAT64) for span in box)
            total = add(total, reduce(mul, [const(buffer.type.size, FLOAT64), *extents]))
        return total

    def repays(self, nest: Nest, work_per_byte: float) -> Expr:
        """Return the test that the work outweighs the copy, and the memory that this takes."""
        policy, size = nest.policy, self.size(nest)
        fixed = min(policy.min_copying_work, nest.context.options.tuning.thread_threshold)
        is_quick = le(add(mul(size, work_per_byte), fixed), nest.work)
        return and_(is_quick, le(mul(size, size), mul(nest.work, policy.copy_bytes_per_ratio)))


def _suits_slabs(nest: Nest, buffers: Sequence[Buffer]) -> bool:
    """Return whether a slab writes only its share, and a schedule loses nothing by slabs."""
    loop = nest.loop
    if effects(loop.body).has_loop and nest.is_serial:
        return False
    around = nest.context.inside(loop).around

    def is_own(box: Footprint) -> bool:
        spans = [span for span in box if span]
        is_fixed = len(spans) == len(box) and all(isinstance(x.length, Const) for x in spans)
        return is_fixed or any(
            mentions(loop.var, x.start) and mentions(loop.var, x.stop) for x in spans
        )

    return all(
        is_own(box) for x in buffers for box in written_boxes(loop.body, x, around.is_static)
    )


def _slab_length(nest: Nest, copy: _Copy) -> Expr:
    """Return how many iterations fill the threads' caches. More work needs the cache less."""
    policy, size = nest.policy, max_(copy.size(nest), 1)
    threads = cast(sharing_threads(nest), FLOAT64)
    growth = div(nest.work, mul(size, policy.slab_growth_ratio))
    room = mul(mul(threads, policy.slab_bytes), min_(max_(growth, 1), policy.max_slab_growth))
    fewest = mul(threads, policy.slab_trips_per_thread)
    if _cuts_rows(nest, copy):
        fewest = max_(fewest, policy.slab_columns)
    return max_(div(mul(trips(nest), room), size), fewest)


def _cuts_rows(nest: Nest, copy: _Copy) -> bool:
    """Return whether the outer loop runs along the rows of a saved array, and not across them."""
    writes, counter = effects(nest.loop).writes, nest.loop.var
    return effects(nest.loop.body).has_loop and any(
        buffer.rank > 1 and nest.layout.step(buffer, subscripts, counter) in (1, -1)
        for buffer, _ in copy.boxes
        for subscripts in writes[buffer]
    )
