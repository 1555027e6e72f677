"""Proposes to run the nests that pass temporaries along a band of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import Layout
from tilery.ir.build import floordiv, max_, sub
from tilery.ir.expressions import Buffer, Const
from tilery.ir.statements import Allocate, For, Free, Stmt
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.extract import extract
from tilery.polyhedral.scop import Loop, Scop
from tilery.schedule.cpu.contraction import packable_contraction
from tilery.schedule.directives import FoldStorage, RowShift, Window
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.rows import row_axes, row_bytes
from tilery.targets.policy import CpuPolicy


def fold_temporaries(
    body: Sequence[Stmt], context: NestContext, policy: CpuPolicy
) -> Iterator[FoldStorage]:
    """Yield a directive for each run of nests whose temporaries can shrink to a band."""
    if context.short_counters or not any(isinstance(x, Allocate) and x.shape for x in body):
        return
    for run, temporaries in _linked_runs(body):
        if directive := _folding(body, run, temporaries, context, policy):
            yield directive


def _linked_runs(body: Sequence[Stmt]) -> list[tuple[list[int], dict[Buffer, Allocate]]]:
    """Return the positions of neighbouring statements that pass the part's own arrays along."""
    uses = [effects(stmt).uses for stmt in body]
    lives = []
    for stmt in body:
        if isinstance(stmt, Allocate) and stmt.shape:
            users = [n for n, used in enumerate(uses) if stmt.buffer in used]
            lives += [(users[0], users[-1], stmt)] if len(users) > 1 else []
    runs: list[tuple[int, int, dict[Buffer, Allocate]]] = []
    for first, last, allocation in sorted(lives, key=lambda life: life[0]):
        earlier = runs.pop() if runs and first <= runs[-1][1] else (first, last, {})
        runs.append(
            (earlier[0], max(earlier[1], last), earlier[2] | {allocation.buffer: allocation})
        )
    return [
        (
            [n for n in range(first, last + 1) if not isinstance(body[n], Allocate | Free)],
            temporaries,
        )
        for first, last, temporaries in runs
        if all(s.buffer in temporaries for s in body[first:last] if isinstance(s, Allocate | Free))
    ]


def _folding(
    body: Sequence[Stmt],
    run: Sequence[int],
    temporaries: dict[Buffer, Allocate],
    context: NestContext,
    policy: CpuPolicy,
) -> FoldStorage | None:
    nests = [body[n] for n in run]
    if not all(isinstance(nest, For) for nest in nests):
        return None
    scop = extract(nests, context.around)
    stages = list({stmt.controls[:1]: None for stmt in scop.statements})
    loops = [control for controls in stages for control in controls if isinstance(control, Loop)]
    if len(loops) != len(nests) or len(loops) != len(stages):
        return None
    axes = row_axes((stmt, stmt.counters[0]) for stmt in scop.statements)
    if not temporaries.keys() <= axes.keys():
        return None
    halos = _halos(scop, loops, {buffer: axes[buffer] for buffer in temporaries})
    if halos is None or not _is_banded(scop, temporaries, halos[0]):
        return None
    computed, stored = halos
    widest = max(halo.stop - halo.start for halo in stored.values())
    if widest > policy.max_halo:
        return None
    size = row_bytes(Layout(context.around.declarations), {b: axes[b] for b in temporaries})
    least, per_thread = max(policy.rows_per_halo_row * widest, 1), policy.tasks_per_thread
    deep = (Nest(loop.node, context) for loop in loops if scop.depth > 2)
    if any(packable_contraction(x, stmt, policy) for x in deep for stmt in x.scop.statements):
        least, per_thread = policy.contraction_band_rows, policy.packing_tasks_per_thread
    fitting = max_(floordiv(context.options.cpu.l2_bytes // 4, size), least)
    windows = tuple(Window(buffer, axes[buffer], halo) for buffer, halo in stored.items())
    rows = Const(policy.band_rows) if policy.band_rows else fitting
    return FoldStorage(tuple(run), tuple(computed[x] for x in loops), windows, rows, per_thread)


def _shifted(halo: RowShift, by: int) -> RowShift:
    return RowShift(halo.start + by, halo.stop + by)


def _joined(a: RowShift, b: RowShift) -> RowShift:
    return RowShift(min(a.start, b.start), max(a.stop, b.stop))


def _halos(
    scop: Scop, loops: Sequence[Loop], axes: dict[Buffer, int]
) -> tuple[dict[Loop, RowShift], dict[Buffer, RowShift]] | None:
    """Return the rows that each stage computes for a band, and those that each temporary holds."""
    computed: dict[Loop, RowShift] = {}
    stored: dict[Buffer, RowShift] = {}
    for loop in reversed(loops):
        offsets: list[tuple[Buffer, bool, int]] = []
        visible = False  # This says whether it writes anything else.
        for access in (access for stmt in scop.inside(loop) for access in stmt.accesses):
            if access.buffer not in axes:
                visible |= access.write and not access.private
                continue
            ahead = Linear.of(sub(access.subscripts[axes[access.buffer]], loop.var))
            if ahead.terms:
                return None
            offsets.append((access.buffer, access.write, ahead.constant))
        needed = [
            _shifted(stored[b], -offset) for b, write, offset in offsets if write and b in stored
        ]
        halo = reduce(_joined, needed, RowShift() if visible or not needed else needed[0])
        if visible and halo != RowShift():
            return None
        computed[loop] = halo
        for buffer, _, offset in offsets:
            used = _shifted(halo, offset)
            stored[buffer] = _joined(used, stored.get(buffer, used))
    return computed, stored


def _is_banded(
    scop: Scop, temporaries: dict[Buffer, Allocate], halos: dict[Loop, RowShift]
) -> bool:
    """Return whether only temporaries tie one row to another."""
    dependences = Dependences(scop)
    if any(dependences.carried_by(loop) for loop in halos):
        return False
    for found in dependences.independent_of_loops:
        source, target = found.source.loops[0], found.target.loops[0]
        if found.buffer in temporaries or source is target:
            continue
        if not halos[source] == halos[target] == RowShift():
            return False
        if dependences.distances(found, source.var, target.var).reach != 0:
            return False
    return True
