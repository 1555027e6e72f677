"""What the inner functions of a scope share with it, and how one is made to stand alone."""

from __future__ import annotations

import ast
from copy import copy
from functools import lru_cache

from tilery.syntax.names import (
    COMPREHENSIONS,
    LOOPS,
    Names,
    bindings,
    body_of,
    bound_names,
    declared,
    free_names,
    own_nodes,
)
from tilery.syntax.source import FunctionNode

ITERABLE = "iterable__"  # This is the parameter of a generator expression's function.


@lru_cache(maxsize=1024)
def inner_functions(scope: ast.AST) -> dict[FunctionNode, Names]:
    """Return the functions within a scope, at any depth, each with its free names.

    A generator expression counts as its `function_of`.
    """
    nodes = (function_of(x) if isinstance(x, ast.GeneratorExp) else x for x in _within(scope))
    return {x: free_names(x) for x in nodes if isinstance(x, ast.FunctionDef | ast.Lambda)}


def _within(scope: ast.AST) -> list[ast.AST]:
    return [node for node in ast.walk(scope) if node is not scope]


@lru_cache(maxsize=1024)
def assigned_from_within(scope: ast.AST) -> Names:
    """Return the names that the scope, or a function within it, declares `nonlocal`."""
    return declared(ast.Nonlocal, ast.walk(scope))


def is_final(scope: ast.AST | None, name: str, inner: FunctionNode) -> bool:
    """Return whether a variable of the scope never changes once the inner function is defined."""
    if not isinstance(scope, ast.FunctionDef | ast.Lambda) or name in assigned_from_within(scope):
        return False
    around = [x for x in own_nodes(*body_of(scope)) if _contains(x, inner)]
    loops = (x for x in around if isinstance(x, (*LOOPS, *COMPREHENSIONS)))
    statements = (x for x in reversed(around) if isinstance(x, ast.stmt))
    barrier = min(_start(next(loops, inner)), _start(next(statements, scope)))
    return all(_start(x) < barrier for bound, x in bindings(*body_of(scope)) if bound == name)


def is_itself(scope: ast.AST | None, name: str, inner: FunctionNode) -> bool:
    """Return whether a variable of the scope only ever holds one definition of the function."""
    if not isinstance(scope, ast.FunctionDef) or name in assigned_from_within(scope):
        return False
    assignments = [x for bound, x in bindings(*scope.body) if bound == name]
    is_plain = isinstance(inner, ast.FunctionDef) and not inner.decorator_list
    return is_plain and assignments == [inner] and inner in scope.body


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _contains(outer: ast.AST, inner: ast.AST) -> bool:
    end = getattr(outer, "end_lineno", 0), getattr(outer, "end_col_offset", 0)
    return _start(outer) <= _start(inner) < end


@lru_cache(maxsize=1024)
def lifted(function: FunctionNode, names: tuple[str, ...]) -> FunctionNode:
    """Return the function with these further parameters, which are passed by keyword."""
    result, arguments = copy(function), copy(function.args)
    arguments.kwonlyargs = [*arguments.kwonlyargs, *map(ast.arg, names)]
    arguments.kw_defaults = [*arguments.kw_defaults, *(None for _ in names)]
    result.args = arguments
    return result


def function_of(generator: ast.GeneratorExp) -> ast.FunctionDef:
    """Return the generator function that an expression stands for. It is the same each time."""
    if (known := getattr(generator, "function", None)) is not None:
        assert isinstance(known, ast.FunctionDef)
        return known
    body: ast.stmt = ast.Expr(ast.Yield(generator.elt))
    for clause in reversed(generator.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        is_first = clause is generator.generators[0]
        iterable = ast.Name(ITERABLE, ast.Load()) if is_first else clause.iter
        body = ast.For(clause.target, iterable, [body], [])
    (function,) = ast.parse(f"def _({ITERABLE}): pass").body
    assert isinstance(function, ast.FunctionDef)
    assigned = sorted(bound_names(generator))
    function.name, function.body = "<genexpr>", [*(ast.Nonlocal([x]) for x in assigned), body]
    vars(generator)["function"] = ast.fix_missing_locations(ast.copy_location(function, generator))
    return function
