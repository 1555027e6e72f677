"""Skew and jam: several rows of a recurrence advance together, to hide each one's latency."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.ir.build import add, block, ceildiv, le, max_, min_, mul, select, sub
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import For, Stmt, While
from tilery.ir.visit import statements, substitute
from tilery.loops.site import Site
from tilery.passes.vectorise.cost import cost
from tilery.remarks import Topic

_ROWS = 6
_MAX_COST = 80  # a dearer body has enough of its own to do meanwhile
_BEYOND_ANY_COUNTER = 1 << 61


def can_jam(inner: For) -> bool:
    looping = any(isinstance(stmt, For | While) for stmt in statements(inner.body))
    return not looping and cost(inner.body) <= _MAX_COST


def jammed(outer: For, inner: For, skew: int, site: Site) -> Stmt:
    """No dependence may lower `inner + skew * outer`.

    Each row runs `skew + 1` columns behind the one above, so that the points of a step are
    independent. What lies before and after the steps that all rows share runs row by row.
    """
    site.remark(Topic.JAMMING, outer.loc, f"{_ROWS} rows advance together")
    group, step = site.names.fresh("group"), site.names.fresh("step")
    lag = skew + 1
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
    points = (
        substitute(inner.body, {outer.var.name: add(top, n), inner.var.name: sub(step, n * lag)})
        for n in reversed(range(_ROWS))
    )
    steady = For(step, first, stop, block(*points), id=inner.id, loc=inner.loc)
    body = block(*out, replace(rows, body=block(head)), steady, replace(rows, body=block(tail)))
    return For(group, Const(0), ceildiv(sub(outer.stop, outer.start), _ROWS), body, loc=outer.loc)
