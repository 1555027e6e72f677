"""Skew and jam: several rows of a recurrence advance together, to hide each one's latency."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, ceildiv, le, lt, max_, min_, mul, select, sub
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt, Store, While
from tilery.ir.visit import Node, bound_names, flattened, free_vars, rewrite, statements, substitute
from tilery.remarks import Topic
from tilery.schedule.patterns.steady import DEAR, steady_first
from tilery.schedule.site import Site

_ROWS = 6
_LAG = 3  # steps for which a result can be on its way to the row below
_MAX_COST = 80  # a dearer body has enough of its own to do meanwhile
_BEYOND_ANY_COUNTER = 1 << 61


def can_jam(inner: For, site: Site) -> bool:
    looping = any(isinstance(stmt, For | While) for stmt in statements(inner.body))
    if looping or cost(inner.body) > _MAX_COST:
        return False
    # Dear work that waits for nothing is better off in lanes.
    parts = steady_first(flattened(inner.body), effects(inner).writes, site.names)
    return parts is None or cost(*parts[0]) < 2 * DEAR


def jammed(outer: For, inner: For, skew: int, site: Site) -> Stmt:
    """No dependence may lower `inner + skew * outer`.

    Each row runs a little further behind the one above than the skew asks, so that the points of a
    step are independent. What lies before and after the steps that all rows share runs row by row.
    """
    site.remark(Topic.JAMMING, outer.loc, f"{_ROWS} rows advance together")
    group, step = site.names.fresh("group"), site.names.fresh("step")
    lag = skew + _LAG
    out: list[Stmt] = []
    top = site.let(out, "top", add(outer.start, mul(group, _ROWS)))

    def in_steps(bound: Expr) -> list[Expr]:
        return [
            add(substitute(bound, {outer.var.name: add(top, n)}), n * lag) for n in range(_ROWS)
        ]

    whole = le(add(top, _ROWS), outer.stop)
    first = site.let(
        out, "first", select(whole, reduce(max_, in_steps(inner.start)), _BEYOND_ANY_COUNTER)
    )
    stop = site.let(out, "stop", max_(first, reduce(min_, in_steps(inner.stop))))
    behind = mul(sub(outer.var, top), lag)
    rows = replace(outer, start=top, stop=min_(add(top, _ROWS), outer.stop))
    head = replace(inner, stop=min_(inner.stop, sub(first, behind)))
    tail = replace(inner, start=max_(inner.start, sub(stop, behind)))
    before: list[Block] = []
    points = []
    for n in reversed(range(_ROWS)):
        row = {outer.var.name: add(top, n)}
        start, point = (
            (Block(), inner.body) if site.options.debug else _with_last_result_kept(inner)
        )
        before.append(substitute(start, {**row, inner.var.name: sub(first, n * lag)}))
        points.append(substitute(point, {**row, inner.var.name: sub(step, n * lag)}))
    steps = For(step, first, stop, block(*points), id=inner.id, loc=inner.loc)
    steady = If(lt(first, stop), block(*(stmt for start in before for stmt in start.body), steps))
    body = block(*out, replace(rows, body=block(head)), steady, replace(rows, body=block(tail)))
    return For(group, Const(0), ceildiv(sub(outer.stop, outer.start), _ROWS), body, loc=outer.loc)


def _with_last_result_kept(loop: For) -> tuple[Block, Block]:
    """What fills a cell before an iteration, and a body that takes from the cell what the
    iteration before it stored. Reading that back from memory would double the latency."""
    *lets, store = flattened(loop.body)
    if not isinstance(store, Store) or not all(isinstance(stmt, Let) for stmt in lets):
        return Block(), loop.body
    if effects(*store.indices).reads or bound_names(*lets) & free_vars(*store.indices).keys():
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
