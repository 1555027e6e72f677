"""Computes temporaries a band of rows at a time, just ahead of the nests that consume them.

A temporary then shrinks to one band, which stays in the cache. The few rows that two bands both
need are computed twice, so that bands are independent.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, hull, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import Layout, mentions
from tilery.analysis.work import work
from tilery.ir.build import add, block, floordiv, max_, sub
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, Free, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.extract import extract
from tilery.polyhedral.scop import Loop, Scop
from tilery.remarks import Topic
from tilery.schedule.patterns.rows import row_axes, row_bytes
from tilery.schedule.site import Site
from tilery.schedule.transforms.distribute import each_optimised
from tilery.schedule.transforms.tasks import TASKS_PER_THREAD, Axis, Task, in_tasks

_MAX_HALO = 32
_ROWS_PER_HALO_ROW = 8  # at least, which bounds the repeated work
_CONTRACTION_ROWS = 576  # at least, which repays packing the other operand for each band


@dataclass(frozen=True)
class Folded:
    code: Stmt


@dataclass(frozen=True)
class _Halo:
    """The rows of a band, with its start and its stop moved by this much."""

    start: int = 0
    stop: int = 0

    def shifted(self, by: int) -> _Halo:
        return _Halo(self.start + by, self.stop + by)

    def joined(self, other: _Halo | None) -> _Halo:
        other = other or self
        return _Halo(min(self.start, other.start), max(self.stop, other.stop))


def fold_temporaries(body: Sequence[Stmt], site: Site) -> list[Stmt | Folded]:
    """The statements of a region, with each run of nests that could be folded replaced."""
    if site.tiled or not any(isinstance(stmt, Allocate) and stmt.shape for stmt in body):
        return list(body)
    out: list[Stmt | Folded] = list(body)
    for run, temporaries in _linked_runs(body):
        if code := _fold([body[n] for n in run], temporaries, site):
            for n, stmt in enumerate(body):
                gone = isinstance(stmt, Allocate | Free) and stmt.buffer in temporaries
                out[n] = Folded(code) if n == run[-1] else block() if gone or n in run else out[n]
    return out


def _linked_runs(body: Sequence[Stmt]) -> list[tuple[list[int], dict[Buffer, Allocate]]]:
    """Positions of neighbouring statements that pass the region's own arrays to each other."""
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


def _fold(nests: Sequence[Stmt], temporaries: dict[Buffer, Allocate], site: Site) -> Stmt | None:
    scop = extract(nests, site.around)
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
    if widest > _MAX_HALO:
        return None

    def band(task: Task) -> Stmt:
        (rows,) = task.spans
        smaller: dict[Buffer, Allocate] = {}
        for buffer, halo in stored.items():
            shape = list(temporaries[buffer].shape)
            shape[axes[buffer]] = rows.shifted(halo.start, halo.stop).length
            own = Buffer(buffer.name, buffer.type, buffer.rank)
            smaller[buffer] = replace(
                temporaries[buffer], buffer=own, shape=tuple(shape), dtype=None
            )

        def relocate(node: Node) -> Node:
            if not isinstance(node, Load | Store) or node.buffer not in smaller:
                return node
            indices, axis = list(node.indices), axes[node.buffer]
            indices[axis] = tidy(sub(indices[axis], add(rows.start, stored[node.buffer].start)))
            return replace(node, buffer=smaller[node.buffer].buffer, indices=tuple(indices))

        parts = (rows.shifted(computed[x].start, computed[x].stop).clip(x.node) for x in loops)
        inner = replace(task.site, threads=False)
        return each_optimised(
            [*smaller.values(), *(rewrite(part, relocate) for part in parts)], inner
        )

    # Every row of every stage lies in some band, so that no failure is lost.
    whole = hull(
        Span(x.node.start, x.node.stop).shifted(-computed[x].start, -computed[x].start)
        for x in loops
    )
    out: list[Stmt] = []
    size = row_bytes(Layout(site.around.declarations), {b: axes[b] for b in temporaries})
    fitting = floordiv(site.options.cpu.l2_bytes // 4, size)
    least, per_thread = max(_ROWS_PER_HALO_ROW * widest, 1), TASKS_PER_THREAD
    if _rereads_a_matrix(scop):
        least, per_thread = _CONTRACTION_ROWS, 2
    height: Expr = site.let(out, "height", max_(fitting, least))
    height = Const(3) if site.options.tuning.small_tiles else height
    names = ", ".join(dict.fromkeys(f"'{buffer.name}'" for buffer in temporaries))
    site.remark(Topic.STORAGE_FOLDING, nests[0].loc, f"only a band of rows of {names} is kept")
    bands = Axis(whole, cap=height)
    return block(*out, in_tasks(site, [bands], work(*nests), band, nests[0].loc, per_thread))


def _rereads_a_matrix(scop: Scop) -> bool:
    """Whether every row of some stage goes through the same matrix, as in a product."""
    return any(
        sum(mentions(counter, *access.subscripts) for counter in stmt.counters) > 1
        and not mentions(stmt.counters[0], *access.subscripts)
        for stmt in scop.statements
        for access in stmt.accesses
    )


def _halos(
    scop: Scop, loops: Sequence[Loop], axes: dict[Buffer, int]
) -> tuple[dict[Loop, _Halo], dict[Buffer, _Halo]] | None:
    """The rows that each stage computes for a band, and those that each temporary holds."""
    computed: dict[Loop, _Halo] = {}
    stored: dict[Buffer, _Halo] = {}
    for loop in reversed(loops):
        offsets: list[tuple[Buffer, bool, int]] = []
        visible = False  # whether it writes anything else
        for access in (access for stmt in scop.inside(loop) for access in stmt.accesses):
            if access.buffer not in axes:
                visible |= access.write and not access.private
                continue
            ahead = Linear.of(sub(access.subscripts[axes[access.buffer]], loop.var))
            if ahead.terms:
                return None
            offsets.append((access.buffer, access.write, ahead.constant))
        needed = [
            stored[b].shifted(-offset) for b, write, offset in offsets if write and b in stored
        ]
        halo = _Halo() if visible or not needed else needed[0]
        for other in needed:
            halo = halo.joined(other)
        if visible and halo != _Halo():
            return None
        computed[loop] = halo
        for buffer, _, offset in offsets:
            stored[buffer] = halo.shifted(offset).joined(stored.get(buffer))
    return computed, stored


def _is_banded(scop: Scop, temporaries: dict[Buffer, Allocate], halos: dict[Loop, _Halo]) -> bool:
    """Whether only temporaries tie one row to another."""
    dependences = Dependences(scop)
    if any(dependences.carried_by(loop) for loop in halos):
        return False
    for found in dependences.independent_of_loops:
        source, target = found.source.loops[0], found.target.loops[0]
        if found.buffer in temporaries or source is target:
            continue
        if not halos[source] == halos[target] == _Halo():
            return False
        if dependences.distances(found, source.var, target.var).reach != 0:
            return False
    return True
