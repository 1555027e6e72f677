"""Shorthand for small functions of an extent `n`, an int `k`, a float `x` and an array `a`."""

import textwrap

from tilery.ir.build import block, in_range
from tilery.ir.expressions import Binary, Buffer, Const, Op, Var
from tilery.ir.printer import show
from tilery.ir.statements import Bind, Block, Check, For, Function, Let, Return
from tilery.ir.types import ADDRESS, FLOAT64, OWNER

N, K, X = Var("n"), Var("k"), Var("x", type=FLOAT64)
I, J = Var("i"), Var("j")  # noqa: E741
A = Buffer("a", FLOAT64, 1)
_OWNER, _ADDRESS = Var("owner", type=OWNER), Var("address", type=ADDRESS)


def function_of(*body, results=()):
    view = Bind(A, _OWNER, _ADDRESS, (N,), (Const(8),))
    types = tuple(result.type for result in results)
    params = _OWNER, _ADDRESS, N, K, X
    return Function("f", params, types, block(view, *body, Return(results)), frozenset({N}))


def loop(counter, start, stop, *body, **fields):
    start, stop = (Const(x) if isinstance(x, int) else x for x in (start, stop))
    return For(counter, start, stop, block(*body), **fields)


def subscript(var, index):
    """Statements that make `var` the checked position of `a[index]`."""
    return Let(var, Binary(Op.WRAP, index, N)), Check(in_range(var, N), IndexError, "")


def assert_body(function, expected):
    """Compares the text of the statements other than the view of `a`."""
    body = Block(tuple(stmt for stmt in function.body.body if not isinstance(stmt, Bind)))
    assert show(body) == textwrap.dedent(expected).strip()
