"""Load once the run of elements that several strided vectors take turns in.

    even = a[ramp(2 * j, 2, 4)]             even = shuffle(a[ramp(2 * j, 1, 8)], [0, 2, 4, 6])
    odd = a[ramp(2 * j + 1, 2, 4)]    ->    odd = shuffle(a[ramp(2 * j, 1, 8)], [1, 3, 5, 7])

LLVM then merges the equal loads. On its own, each would have to stop at its last element, so the
two would load different vectors. Together they read the whole run, so none of it is out of bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from tilery.analysis.effects import effects, reads_memory
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import Layout
from tilery.ir.expressions import Buffer, Const, Expr, Load, Ramp, Shuffle
from tilery.ir.statements import Block, Function, Let, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, rewrite, rewrite_statements, walk
from tilery.targets.cpu import MAX_SHUFFLED_STEP


@dataclass(frozen=True)
class _Run:
    """Stands for the elements from `indices` on, along the last axis."""

    buffer: Buffer
    indices: tuple[Linear, ...]
    step: int
    lanes: int

    def moved(self, by: int) -> _Run:
        return replace(self, indices=(*self.indices[:-1], self.indices[-1] + Linear({}, by)))


def share_loads(function: Function) -> Function:
    """Rewrite vectorised code."""
    if not any(map(_is_strided, walk(function.body))):
        return function
    layout = Layout(effects(function.body).declares)

    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Block):
            return stmt
        body: list[Stmt] = []
        # Nothing can skip one of these statements once the one before it has run.
        for is_straight, part in groupby(stmt.body, lambda x: isinstance(x, Let | Store)):
            stretch = list(part)
            body += _shared(stretch, layout) if is_straight else stretch
        is_same = all(new is old for new, old in zip(body, stmt.body, strict=True))
        return stmt if is_same else replace(stmt, body=tuple(body))

    return with_body(function, rewrite_statements(function.body, rule))


def _is_strided(node: Node) -> bool:
    match node:
        case Load(_, (*rows, Ramp(_, Const(step))), None) if 1 < step <= MAX_SHUFFLED_STEP:
            return all(row.type.lanes == 1 for row in rows) and not reads_memory(*node.indices)
    return False


def _shared(body: Sequence[Stmt], layout: Layout) -> Sequence[Stmt]:
    loads = [x for x in walk(*body) if isinstance(x, Load) and _is_strided(x)]
    runs = {x: _run_of(x) for x in loads if layout.strides(x.buffer)[-1] == 1}
    loaded, shuffles = set(runs.values()), dict[Node, Expr]()
    for load, run in runs.items():
        for offset in range(run.step):
            if all(run.moved(other - offset) in loaded for other in range(run.step)):
                shuffles[load] = _from_whole(load, run.moved(-offset), offset)
                break

    def rule(node: Node) -> Node:
        return shuffles.get(node, node) if isinstance(node, Load) else node

    return [rewrite(stmt, rule) for stmt in body] if shuffles else body


def _run_of(load: Load) -> _Run:
    *rows, last = load.indices
    assert isinstance(last, Ramp) and isinstance(last.stride, Const)
    indices = tuple(map(Linear.of, (*rows, last.base)))
    return _Run(load.buffer, indices, int(last.stride.value), last.lanes)


def _from_whole(load: Load, run: _Run, offset: int) -> Expr:
    count = run.step * run.lanes
    along = Ramp(run.indices[-1].expr(), Const(1), count)
    whole = Load(load.buffer, (*load.indices[:-1], along), loc=load.loc)
    return Shuffle(whole, whole, tuple(range(offset, count, run.step)), loc=load.loc)
