"""Rewrites a stencil's function, so that it takes the centre and has ordinary subscripts.

def blur(a):                            def blur(c0, c1, /, a):
    return a[-1, 0] + a[0, 1:3].sum()  ->   return a[c0 + -1, c1 + 0] + a[c0 + 0, c1 + 1 : ...
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tilery.syntax.source import FunctionNode


@dataclass(frozen=True)
class Centred:
    node: FunctionNode
    arrays: frozenset[str]  # These parameters have relative subscripts.
    offsets: tuple[Any, ...]  # This has the value of each such subscript, or None if it varies.
    assigns: bool  # The function writes to one of its parameters' items.


def parameters(node: FunctionNode) -> list[str]:
    return [x.arg for x in (*node.args.posonlyargs, *node.args.args)]


@lru_cache(64)  # A function that is translated twice must be known as the same.
def centred(original: FunctionNode, rank: int, standard: Collection[str]) -> Centred:
    node, names = deepcopy(original), parameters(original)
    uses = [
        (x, x.value.id)
        for x in _walk(node)
        if isinstance(x, ast.Subscript) and isinstance(x.value, ast.Name)
    ]
    origins = _aliases(node, names)
    uses = [(x, origins[name]) for x, name in uses if name in origins]
    relative = [(x, name) for x, name in uses if name not in standard]
    offsets = tuple(_constant(node, x.slice) for x, _ in relative)
    centre = [f"__centre{axis}__" for axis in range(rank)]
    for subscript, _ in relative:
        subscript.slice = ast.copy_location(_shifted(subscript.slice, centre), subscript.slice)
    node.args.posonlyargs[:0] = map(ast.arg, centre)
    assigns = any(not isinstance(x.ctx, ast.Load) for x, _ in uses)
    arrays = frozenset(name for _, name in relative)
    return Centred(ast.fix_missing_locations(node), arrays, offsets, assigns)


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes within a function, but for those of its inner functions."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from _walk(child)


def _only_value(node: FunctionNode, name: str) -> ast.expr | None:
    """Return what a variable is assigned, if it is assigned just once."""
    stores = [
        x
        for x in _walk(node)
        if isinstance(x, ast.Name) and x.id == name and isinstance(x.ctx, ast.Store)
    ]
    if len(stores) != 1 or name in parameters(node):
        return None
    plain = (x for x in _walk(node) if isinstance(x, ast.Assign))
    return next((x.value for x in plain if stores[0] in x.targets), None)


def _aliases(node: FunctionNode, names: Collection[str]) -> dict[str, str]:
    """Return the parameter that each name stands for."""
    origins = {name: name for name in names}
    for x in _walk(node):
        if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store):
            value = _only_value(node, x.id)
            if isinstance(value, ast.Name) and value.id in origins:
                origins[x.id] = origins[value.id]
    return origins


def _constant(node: FunctionNode, index: ast.expr) -> Any:
    if isinstance(index, ast.Tuple):
        return tuple(_constant(node, item) for item in index.elts)
    if isinstance(index, ast.Name):
        value = _only_value(node, index.id)
        return None if value is None or isinstance(value, ast.Name) else _constant(node, value)
    with suppress(ValueError):
        return ast.literal_eval(index)
    return None


def _shifted(index: ast.expr, centre: list[str]) -> ast.expr:
    def add(offset: ast.expr, name: str) -> ast.expr:
        if isinstance(offset, ast.Slice):
            lower, upper = (
                add(x or ast.Constant(None), name) for x in (offset.lower, offset.upper)
            )
            return ast.Slice(lower, upper)  # Numba drops the step.
        return ast.BinOp(ast.Name(name, ast.Load()), ast.Add(), offset)

    if isinstance(index, ast.Tuple):
        return ast.Tuple(list(map(add, index.elts, centre)), ast.Load())
    if len(centre) == 1:
        return add(index, centre[0])
    items = (
        ast.Subscript(deepcopy(index), ast.Constant(n), ast.Load()) for n in range(len(centre))
    )
    return ast.Tuple(list(map(add, items, centre)), ast.Load())
