"""Skew and jam: advance several rows of a recurrence together, to hide each one's latency.

    for i in range(n):                 for i in range(0, n, 2):
        for j in range(m):       ->        (the first `lag` points of row i)
            f(i, j)                        for j in range(lag, m):
                                               f(i + 1, j - lag); f(i, j)
                                           (the last `lag` points of row i + 1)

The lag exceeds the skew that the dependences ask for, so the points of a step are independent.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, ceildiv, le, lt, max_, min_, mul, select, sub
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt, Store
from tilery.ir.visit import Node, flattened, rewrite, substitute
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Jam, Schedule
from tilery.schedule.nest import Nest

_BEYOND_ANY_COUNTER = 1 << 61


@transform.register
def jam(directive: Jam, nest: Nest, rest: Schedule) -> Stmt:
    outer, context, count, lag = nest.loop, nest.context, directive.rows, directive.lag
    (inner,) = flattened(outer.body)
    assert isinstance(inner, For)
    nest.remark(Topic.JAMMING, f"{count} rows advance together")
    group, step = context.names.fresh("group"), context.names.fresh("step")
    out: list[Stmt] = []
    top = context.let(out, "top", add(outer.start, mul(group, count)))

    def in_steps(bound: Expr) -> list[Expr]:
        return [
            add(substitute(bound, {outer.var.name: add(top, n)}), n * lag) for n in range(count)
        ]

    whole = le(add(top, count), outer.stop)
    first = context.let(
        out, "first", select(whole, reduce(max_, in_steps(inner.start)), _BEYOND_ANY_COUNTER)
    )
    stop = context.let(out, "stop", max_(first, reduce(min_, in_steps(inner.stop))))
    behind = mul(sub(outer.var, top), lag)
    rows = replace(outer, start=top, stop=min_(add(top, count), outer.stop))
    head = replace(inner, stop=min_(inner.stop, sub(first, behind)))
    tail = replace(inner, start=max_(inner.start, sub(stop, behind)))
    before: list[Block] = []
    points = []
    for n in reversed(range(count)):
        row = {outer.var.name: add(top, n)}
        start, point = (
            (Block(), inner.body) if context.options.debug else _with_last_result_kept(inner)
        )
        before.append(substitute(start, {**row, inner.var.name: sub(first, n * lag)}))
        points.append(substitute(point, {**row, inner.var.name: sub(step, n * lag)}))
    steps = For(step, first, stop, block(*points), id=inner.id, loc=inner.loc)
    together = If(lt(first, stop), block(*(stmt for start in before for stmt in start.body), steps))
    body = block(*out, replace(rows, body=block(head)), together, replace(rows, body=block(tail)))
    return For(group, Const(0), ceildiv(sub(outer.stop, outer.start), count), body, loc=outer.loc)


def _with_last_result_kept(loop: For) -> tuple[Block, Block]:
    """Return code that fills a cell, and a body that takes the last iteration's result from it.

    Reading that result back from memory would double the latency.
    """
    *lets, store = flattened(loop.body)
    if not isinstance(store, Store) or store.rewrites or not all(isinstance(x, Let) for x in lets):
        return Block(), loop.body
    if effects(*store.indices).reads or effects(*lets).binds & effects(*store.indices).names:
        return Block(), loop.body
    last = [Linear.of(substitute(x, {loop.var.name: sub(loop.var, 1)})) for x in store.indices]
    cell = Buffer(store.buffer.name, store.buffer.type)

    def rule(node: Node) -> Node:
        if not isinstance(node, Load) or node.buffer is not store.buffer:
            return node
        return Load(cell) if [*map(Linear.of, node.indices)] == last else node

    compute = rewrite(block(*lets, Store(cell, (), store.value, loc=store.loc)), rule)
    if cell not in effects(compute).reads:
        return Block(), loop.body
    first = Load(store.buffer, tuple(index.expr() for index in last))
    body = block(*compute.body, replace(store, value=Load(cell)))
    return block(Allocate(cell), Store(cell, (), first)), body
