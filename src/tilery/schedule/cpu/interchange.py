"""Proposes orders of loops in which the innermost walks along memory, or the outermost is free."""

from __future__ import annotations

import math

from tilery.analysis.cost import cost
from tilery.analysis.integers.boxes import box_of
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions
from tilery.ir.build import le
from tilery.ir.expressions import Const
from tilery.polyhedral.generate import source_time
from tilery.polyhedral.scop import Loop
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.cpu.cost import vector_shape
from tilery.schedule.cpu.lanes import in_lanes
from tilery.schedule.directives import (
    AsWritten,
    Cut,
    Defer,
    Disable,
    Isolate,
    LeaveRemark,
    Parallel,
    Reorder,
    Reschedule,
    Schedule,
    Sink,
    Specialise,
    StripMine,
    Vectorize,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import (
    is_rectangular,
    is_short,
    jumps,
    reschedulable_band,
    sunk_controls,
)
from tilery.targets.policy import CpuPolicy


def order_for_memory(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose the order that walks along memory, for a perfect nest of independent loops."""
    order = _memory_order(nest)
    return (Disable((order_for_memory,)), Reorder(tuple(x.var for x in order))) if order else None


def order_stage(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose that order for a stage of a time loop or a pipeline, so that it runs over rows."""
    order = _memory_order(nest)
    if not order or not is_rectangular(order):
        return None
    return Reorder(tuple(loop.var for loop in order)), AsWritten()


def _memory_order(nest: Nest) -> list[Loop] | None:
    loops = nest.perfect_loops
    if len(loops) < max(nest.scop.depth, 2) or is_short(nest, loops[-1]):
        return None

    def outwardness(loop: Loop) -> tuple[int, int]:
        accesses = (access for stmt in nest.deepest for access in stmt.accesses)
        levels = (nest.layout.level(a.buffer, a.subscripts, loop.var) for a in accesses)
        return jumps(nest, nest.deepest, loop.var), sum(levels)

    if not jumps(nest, nest.deepest, loops[-1].var):
        return None
    order = sorted(loops, key=outwardness, reverse=True)
    if outwardness(order[-1])[0] == outwardness(loops[-1])[0] or is_short(nest, order[-1]):
        return None
    return order if nest.parallel_band == loops else None


def sink_parallel_loop(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose to run a strip of the outer loop inside the loops that cross an array's rows."""
    if nest.scop.depth < 2 or not _streams_across(nest) or nest.is_serial:
        return None
    if not (isolated := preview(nest, Isolate())) or not _can_sink(isolated):
        return None
    size = max(access.element_size for stmt in isolated.deepest for access in stmt.accesses)
    grain, length = (count // size for count in policy.strip_bytes)
    if nest.context.in_loop and _writes_down_columns(isolated):
        # A thread's prefetcher runs on into the next strip, and takes its lines from their writer.
        grain = min(policy.rewritten_strip_bytes // size, length)
    return (
        *_narrow_version(nest, policy),
        Isolate(),
        Parallel((Cut(nest.loop.var, grain, Const(length)),), policy.packing_tasks_per_thread),
        Disable((sink_parallel_loop, permute_band)),
        Sink(),
    )


def _narrow_version(nest: Nest, policy: CpuPolicy) -> Schedule:
    """Return a version that keeps the results of a few columns in one vector register.

    In memory, each row would wait for the masked store of the row before.
    """
    context, root, statements = nest.context, nest.scop.root, nest.deepest
    if nest.scop.depth > 2 or context.disabled or context.options.debug:
        return ()
    writes = (x for stmt in statements for x in stmt.accesses if x.write)
    if any(mentions(stmt.counters[-1], *x.subscripts) for stmt in statements for x in writes):
        return ()
    if cost(*(x for stmt in statements for x in stmt.body)) >= policy.expensive_cost:
        return ()
    lanes = min(vector_shape(root.node, context.options.cpu, policy).lanes, policy.short_trips)
    is_narrow = le(box_of([root.node])[root.var].length, lanes)
    return (Specialise(is_narrow, (StripMine(Const(lanes)), Defer(_in_one_vector))),)


def _in_one_vector(nest: Nest, policy: CpuPolicy) -> Schedule:
    *prepare, last = in_lanes(nest, policy)
    if isinstance(last, Vectorize):
        last = Vectorize(min(last.lanes, policy.short_trips))
    return *prepare, last


def _writes_down_columns(nest: Nest) -> bool:
    return any(
        access.write and nest.layout.jumps(access.buffer, access.subscripts, stmt.counters[-1])
        for stmt in nest.deepest
        for access in stmt.accesses
    )


def _streams_across(nest: Nest) -> bool:
    """Return whether inner loops run down an array whose rows the outer loop follows."""
    layout, root = nest.layout, nest.scop.root
    if is_short(nest, root):
        return False
    for stmt in nest.deepest:
        inner = stmt.loops[-1]
        for access in stmt.accesses:
            buffer, subscripts = access.buffer, access.subscripts
            if not mentions(root.var, *subscripts) or layout.jumps(buffer, subscripts, root.var):
                continue
            is_window = any(
                mentions(inner.var, s) and not nest.context.counters.isdisjoint(Linear.of(s).terms)
                for s in subscripts
            )
            if layout.jumps(buffer, subscripts, inner.var) and not (
                is_short(nest, inner) or is_window
            ):
                return jumps(nest, [stmt], root.var) < jumps(nest, [stmt], inner.var)
    return False


def _can_sink(nest: Nest) -> bool:
    """Return whether the bounds allow it, and the private buffers are small enough to expand."""
    for private in nest.scop.privates:
        extents = (n.value if isinstance(n, Const) else math.inf for n in private.allocation.shape)
        if not math.prod(extents) <= nest.policy.short_trips:
            return False
    return all(sunk_controls(stmt.controls) is not None for stmt in nest.scop.statements)


def permute_band(nest: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose to move an independent loop outermost, or a better one innermost."""
    if nest.scop.depth < 2 or not nest.is_serial or not _could_gain(nest):
        return None
    isolated = preview(nest, Isolate())
    if not isolated or not (band := reschedulable_band(isolated)):
        return None
    main, scop = isolated.deepest[0], isolated.scop
    plain = [(plane, loop) for plane in band if (loop := plane.loop_of(main))]
    order = [pair for pair in plain if pair[0].parallel and not is_short(nest, pair[1])][:1]
    if not order and len(plain) == len(main.loops):
        misses = {x: jumps(isolated, isolated.deepest, x.var) for x in main.loops}
        if min(misses.values()) < misses[main.loops[-1]]:
            order = sorted(plain, key=lambda pair: -misses[pair[1]])
    if not order:
        return None
    times = ((*(x.values[s] for x, _ in order), *source_time(scop, s)) for s in scop.statements)
    names = ", ".join(loop.name for _, loop in order)
    report = LeaveRemark(Topic.INTERCHANGE, f"the outermost loops are now {names}")
    return Isolate(), Disable((permute_band,)), report, Reschedule(tuple(times))


def _could_gain(nest: Nest) -> bool:
    """Return whether the search for hyperplanes is worth its time."""
    main = nest.deepest[0]
    if jumps(nest, [main], main.counters[-1]) > min(jumps(nest, [main], c) for c in main.counters):
        return True
    carried = nest.dependences.carried_by(nest.scop.root)
    own = [found for found in carried if found.source is found.target is main]
    return any(
        nest.is_parallel(loop)
        and all(nest.dependences.distances(found, loop.var).reach == 0 for found in own)
        for loop in main.loops[1:]
        if not is_short(nest, loop)
    )
