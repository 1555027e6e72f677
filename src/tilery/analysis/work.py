"""Estimates at run time how many operations some code performs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tilery.analysis.cost import cost, own_cost, prepared_cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import tidy
from tilery.ir.build import add, cast, const, max_, mul, shr, sub
from tilery.ir.expressions import Binary, Const, Expr, Op
from tilery.ir.statements import Block, Call, For, If, Labelled, Stmt, While
from tilery.ir.types import FLOAT64
from tilery.ir.visit import Node, substitute, walk

UNKNOWN_TRIPS = 16  # This is the guess for a loop whose length depends on data.


def work(*body: Stmt, unknown: Iterable[str] = ()) -> Expr:
    """Return the estimate, in the units of `cost`. It is a constant if no size is a parameter.

    It is a float64, since a product of extents can overflow. The `unknown` variables are not in
    scope where it is evaluated.
    """
    return _work(body, {}, effects(*body).binds.union(unknown))


def _work(body: Sequence[Stmt], middles: Mapping[str, Expr], inner: set[str]) -> Expr:
    fixed, terms = 0.0, []
    for stmt in body:
        match stmt:
            case For():
                part = _loop(stmt, middles, inner)
            case While():
                part = _times(const(UNKNOWN_TRIPS, FLOAT64), _work([stmt.body], middles, inner))
            case If(_, then, otherwise, guard=guard):
                part = _work([then] if guard else [then, otherwise], middles, inner)
            case Block(inside) | Labelled(body=Block(inside)):
                part = _work(inside, middles, inner)
            case Call():
                part = _call(stmt, middles, inner)
            case _:
                part = const(sum(_node(node, inner) for node in walk(stmt)), FLOAT64)
        if isinstance(part, Const):
            fixed += part.value
        else:
            terms.append(part)
    total: Expr = const(fixed, FLOAT64)
    for term in terms:
        total = add(total, term)
    return total


def _node(node: Node, inner: set[str]) -> int:
    match node:
        case Binary(Op.FLOORDIV | Op.MOD, _, divisor):
            if not isinstance(divisor, Const) and _known(divisor, inner):
                return prepared_cost(node)
    return own_cost(node)


def _loop(loop: For, middles: Mapping[str, Expr], inner: set[str]) -> Expr:
    start, stop = (substitute(end, middles) for end in (loop.start, loop.stop))
    length = tidy(sub(stop, start))
    if isinstance(length, Const):
        trips: Expr = const(max(length.value, 0), FLOAT64)
    else:
        trips = (
            cast(max_(length, 0), FLOAT64)
            if _known(length, inner)
            else const(UNKNOWN_TRIPS, FLOAT64)
        )
    if _known(add(start, stop), inner):
        middles = {**middles, loop.var.name: shr(add(start, stop), 1)}
    return _times(trips, _work([loop.body], middles, inner))


def _call(call: Call, middles: Mapping[str, Expr], inner: set[str]) -> Expr:
    """Return the callee's estimate for these arguments. One that depends on data is guessed."""
    values = {}
    for name, argument in zip(call.callee.params, call.args, strict=False):
        value = substitute(argument, middles)
        guess = const(UNKNOWN_TRIPS if value.type.is_integer else 0, value.type)
        values[name] = value if _known(value, inner) else guess
    estimate, own = substitute(call.callee.work, values), cost(call)
    if isinstance(estimate, Const):
        return const(estimate.value + own, FLOAT64)
    return add(estimate, own)


def _known(expr: Expr, inner: set[str]) -> bool:
    found = effects(expr)
    return inner.isdisjoint(found.names) and not found.reads


def _times(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Const) and isinstance(b, Const):
        return const(a.value * b.value, FLOAT64)
    return mul(a, b)
