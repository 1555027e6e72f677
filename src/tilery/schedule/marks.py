"""Carries out the verbs that leave the order alone: parallel, vectorize and unroll."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.integers.boxes import box_of
from tilery.analysis.work import work
from tilery.errors import CompileError
from tilery.ir.build import add, block, floordiv, max_, mul, sub
from tilery.ir.expressions import Const
from tilery.ir.statements import Block, For, If, Let, Stmt
from tilery.ir.visit import statements, walk
from tilery.passes.vector.vectorise import obstacle
from tilery.polyhedral.scop import Loop
from tilery.remarks import Topic
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.lanes import in_lanes
from tilery.schedule.transforms.tasks import Axis, Task, in_tasks, restricted
from tilery.syntax.schedules import Verb

MARKS = ("parallel", "vectorize", "unroll")
MAX_NODES = 20_000  # in all copies of an unrolled body


def marked(code: Block, verbs: Sequence[Verb], site: Site) -> Block:
    """The caller has proved that the loops which run at once carry nothing."""
    site = site.after(code.body)
    return replace(code, body=tuple(_statement(stmt, verbs, site) for stmt in code.body))


def _statement(stmt: Stmt, verbs: Sequence[Verb], site: Site) -> Stmt:
    """It enters what the model enters, and so meets only loops that were checked."""
    match stmt:
        case For() if stmt.step == 1 and all(map(site.around.is_static, (stmt.start, stmt.stop))):
            return _loop(stmt, verbs, site)
        case If(condition, then, otherwise) if site.around.is_static(condition):
            then, otherwise = marked(then, verbs, site), marked(otherwise, verbs, site)
            return replace(stmt, then=then, otherwise=otherwise)
        case Block():
            return marked(stmt, verbs, site)
    return stmt


def _loop(loop: For, verbs: Sequence[Verb], site: Site) -> Stmt:
    own = {verb.name: verb for verb in verbs if verb.loops == (Loop(loop).name,)}
    if "parallel" in own and site.threads:

        def body_of(task: Task) -> Stmt:
            part = restricted([loop], task.spans)
            return _statement(part, verbs, replace(task.site, threads=False))

        return in_tasks(site, [Axis(box_of([loop])[loop.var])], work(loop), body_of, loop.loc)
    if "vectorize" not in own:
        loop = replace(loop, body=marked(loop.body, verbs, site.inside(loop)))
        return _unrolled(loop, own["unroll"], site) if "unroll" in own else loop
    inner = {Loop(stmt).name for stmt in statements(loop.body) if isinstance(stmt, For)}
    clashes = [v for v in verbs if v.name in MARKS[:2] and inner.intersection(v.loops)]
    if clash := own.get("unroll") or next(iter(clashes), None):
        raise CompileError(f"{clash} cannot stand within {own['vectorize']}", loop.loc)
    loop = replace(loop, body=marked(loop.body, verbs, site.inside(loop)))
    if reason := obstacle(loop):
        raise CompileError(f"{own['vectorize']} is impossible: {reason}", loop.loc)
    return in_lanes(Nest(loop, site))


def _unrolled(loop: For, verb: Verb, site: Site) -> Stmt:
    (count,) = verb.numbers
    if count * sum(1 for _ in walk(loop.body)) > MAX_NODES:
        raise CompileError(f"{verb} would make more than {MAX_NODES} operations", loop.loc)
    site.remark(Topic.UNROLLING, loop.loc, f"{count} iterations are written out at a time")
    groups = floordiv(max_(sub(loop.stop, loop.start), 0), count)
    group = site.names.fresh("group")
    first = add(loop.start, mul(group, count))
    copies = (block(Let(loop.var, add(first, n)), *loop.body.body) for n in range(count))
    whole = For(group, Const(0), groups, block(*copies), id=loop.id, loc=loop.loc)
    return block(whole, replace(loop, start=add(loop.start, mul(groups, count))))
