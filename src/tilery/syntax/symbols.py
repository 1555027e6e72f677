"""A function's symbol table: which scope each of its names belongs to."""

from __future__ import annotations

import ast
from functools import lru_cache

from tilery.syntax.names import (
    FUNCTIONS,
    body_of,
    bound_names,
    declared,
    free_names,
    own_nodes,
    parameters,
    union,
)
from tilery.syntax.source import FunctionNode


class Symbols:
    def __init__(self, function: FunctionNode) -> None:
        body = body_of(function)
        nodes = list(own_nodes(*body))
        self.globals = declared(ast.Global, nodes)
        outer = self.globals | declared(ast.Nonlocal, nodes)
        self.locals = (bound_names(*body) - outer).union(parameters(function))
        # An inner function may read or assign these at any time.
        inner = (node for node in nodes if isinstance(node, FUNCTIONS))
        self.captured = union(map(free_names, inner)) & self.locals
        yields = (node for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom))
        self.first_yield = next(yields, None)


@lru_cache(maxsize=256)
def symbols(function: FunctionNode) -> Symbols:
    return Symbols(function)
