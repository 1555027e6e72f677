"""Threads a loop that accumulates integers at places that depend on data, as a histogram does.

Each thread accumulates into copies of its own, which are merged at the end. Integers give the same
result in any order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import as_reduction, identity
from tilery.analysis.work import work
from tilery.ir.build import TRUE, add, all_of, block, cast, le, mul
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, ThreadCount
from tilery.ir.statements import Allocate, For, If, Stmt, Store
from tilery.ir.types import FLOAT64
from tilery.ir.visit import Node, rewrite, walk
from tilery.remarks import Topic
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.tasks import Axis, Cutter, Task, is_enough, may_thread, restricted

_WORK_PER_ELEMENT = 16  # the least that repays clearing and merging an element of a copy
_MAX_ELEMENTS = 1 << 23  # in all copies together


@dataclass(frozen=True)
class _Target:
    buffer: Buffer
    shape: tuple[Expr, ...]
    op: Op
    own: Buffer  # a task's copy
    results: Buffer  # every task's copy, along one more axis


def scatter_into_copies(nest: Nest) -> Stmt | None:
    loop, site = nest.loop, nest.site.without(scatter_into_copies)
    if loop.step != 1 or not may_thread(site, work(loop)) or not (targets := _targets(nest)):
        return None
    nest.remark(Topic.THREADING, "each thread accumulates into a copy, if that is small enough")
    out: list[Stmt] = []
    amount = site.let(out, "work", work(loop))
    sizes = [reduce(mul, (ThreadCount(), *target.shape)) for target in targets]
    copied = site.let(out, "copied", reduce(add, (cast(size, FLOAT64) for size in sizes)))
    repays = le(mul(copied, _WORK_PER_ELEMENT), amount), le(copied, _MAX_ELEMENTS)
    threaded = _in_copies(loop, targets, site)
    serial = replace(site, threads=False).optimise(loop)
    return block(*out, If(all_of([is_enough(site, amount), *repays]), block(*threaded), serial))


def _targets(nest: Nest) -> list[_Target]:
    """The buffers that tie iterations together, if copies undo every such tie."""
    tied = {found.buffer: None for found in nest.dependences.carried_by(nest.scop.root)}
    accesses = (access for stmt in nest.scop.statements for access in stmt.accesses)
    if all(all(access.affine) for access in accesses if access.buffer in tied):
        return []
    nodes, targets = list(walk(nest.loop)), []
    for buffer in tied:
        stores = [node for node in nodes if isinstance(node, Store) and node.buffer is buffer]
        loads = [node for node in nodes if isinstance(node, Load) and node.buffer is buffer]
        ops = {found.op if found else None for found in map(as_reduction, stores)}
        declaration = nest.site.around.declarations.get(buffer)
        if buffer.type.is_float or len(ops) != 1 or len(loads) != len(stores) or not declaration:
            return []
        if (op := ops.pop()) is None:
            return []
        own, results = (Buffer(buffer.name, buffer.type, buffer.rank + more) for more in (0, 1))
        targets.append(_Target(buffer, declaration.shape, op, own, results))
    return targets


def _in_copies(loop: For, targets: Sequence[_Target], site: Site) -> list[Stmt]:
    own = {target.buffer: target.own for target in targets}

    def redirect(node: Node) -> Node:
        if isinstance(node, Load | Store) and node.buffer in own:
            return replace(node, buffer=own[node.buffer])
        return node

    def share(task: Task) -> Stmt:
        copies = [Allocate(target.own, target.shape, loc=loop.loc) for target in targets]
        part = rewrite(restricted([loop], task.spans), redirect)
        return block(
            *copies,
            *(_clear(target, site) for target in targets),
            task.site.after(copies).optimise(part),
            *(_publish(target, task.number, site) for target in targets),
        )

    cutter = Cutter(site, [Axis(box_of([loop])[loop.var])])
    cutter.share(TRUE, ThreadCount())
    tasks = cutter.loop(share, loop.loc, threaded_if=TRUE)
    results = [Allocate(t.results, (cutter.count, *t.shape), loc=loop.loc) for t in targets]
    return [*cutter.out, *results, tasks, *(_merge(t, cutter.count, site) for t in targets)]


def _clear(target: _Target, site: Site) -> Stmt:
    nothing = identity(target.op, target.buffer.type)
    return _at_each(target.shape, site, lambda at: Store(target.own, at, nothing))


def _publish(target: _Target, task: Expr, site: Site) -> Stmt:
    return _at_each(
        target.shape, site, lambda at: Store(target.results, (task, *at), Load(target.own, at))
    )


def _merge(target: _Target, tasks: Expr, site: Site) -> Stmt:
    def merge(at: tuple[Expr, ...]) -> Stmt:
        total = Binary(target.op, Load(target.buffer, at[1:]), Load(target.results, at))
        return Store(target.buffer, at[1:], total)

    return _at_each((tasks, *target.shape), site, merge)


def _at_each(shape: Sequence[Expr], site: Site, step: Callable[[tuple[Expr, ...]], Stmt]) -> Stmt:
    counters = tuple(site.names.fresh("at") for _ in shape)
    nest = step(counters)
    for counter, extent in reversed(list(zip(counters, shape, strict=True))):
        nest = For(counter, Const(0), extent, block(nest))
    return nest
