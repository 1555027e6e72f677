"""Turns the loops that a comprehension was compiled to back into it.

for x in xs:
    if x:           ->    [x * 2 for x in xs if x]
        append(x * 2)
"""

from __future__ import annotations

import ast

from tilery.syntax.bytecode.graph import UnrecognisedError
from tilery.syntax.bytecode.stack import expect


class Append(ast.stmt):
    """Adds an item, or a key and a value, to the container beneath the iterators."""

    def __init__(self, parts: list[ast.expr]) -> None:
        self.parts = parts


def from_loop(loop: ast.For, container: ast.expr | None) -> ast.expr:
    """Return the comprehension that fills an empty display, or else a generator expression."""
    clauses: list[ast.comprehension] = []
    body: list[ast.stmt] = [loop]
    while True:
        match body:
            case [ast.For(target, iterable, body, [])]:
                clauses.append(ast.comprehension(target, iterable, [], 0))
            case [ast.Assign([target], value), *body]:  # CPython makes this of `for x in [value]`.
                clauses.append(ast.comprehension(target, ast.List([value], ast.Load()), [], 0))
            case [ast.If(test, body, [])]:
                clauses[-1].ifs.append(test)
            case [ast.Expr(ast.Yield(ast.expr() as item))] if container is None:
                return ast.GeneratorExp(item, clauses)
            case [Append(parts=[key, value])]:
                return ast.DictComp(key, value, clauses)
            case [Append(parts=[item])]:
                kind = ast.SetComp if isinstance(container, ast.Set) else ast.ListComp
                return kind(item, clauses)
            case _:
                raise UnrecognisedError("a comprehension with statements")


def from_function(function: ast.FunctionDef, iterable: ast.expr) -> ast.expr:
    """Return the comprehension that was compiled to a function of its first iterable."""
    last = function.body[-1]
    result = last.value if isinstance(last, ast.Return) else from_loop(expect(last, ast.For), None)
    if not isinstance(result, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        raise UnrecognisedError(f"{function.name} is no comprehension")
    result.generators[0].iter = iterable
    return result
