"""Find the lists that a region only reads, or only collects items in. A copy does for those."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS, fits_64_bits
from tilery.fallback.bailout import NeedsObjects
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.region_exits import TakeExit
from tilery.syntax.names import Names, all_nodes, bindings, parameters, read_names

MAX_COPIED_ITEMS = 64  # This many may be copied although the loop might not look at them all.

_READERS = (len, enumerate, zip, reversed, sum, min, max)


class PrivateLists:
    """Finds the lists that a loop only appends to, and that nothing can see until it has ended."""

    def __init__(self, info: FunctionInfo) -> None:
        self._info = info
        fresh = set(_given_new_lists(info.body))
        harmless = fresh.union(_appends(info.body))
        for node in all_nodes(*info.body):
            if isinstance(node, ast.Call) and info.global_value(node.func) is len:
                harmless.update(node.args)
        given = frozenset(parameters(info.node)).union(
            name for name, node in bindings(*info.body) if node not in fresh
        )
        # The first line on which each may get a second name.
        self._escapes = dict.fromkeys(info.variables if info.reads_its_frame else given, 0)
        for use in _uses(info.body, harmless):
            self._escapes[use.id] = min(use.lineno, self._escapes.get(use.id, use.lineno))

    def collected_by(self, body: Sequence[ast.stmt], loop: ast.stmt) -> Names:
        info, appends = self._info, set(_appends(body))
        last_line = info.last_line_by(loop)
        private = (use.id for use in appends if self._escapes.get(use.id, math.inf) > last_line)
        return info.variables.intersection(private).difference(
            (use.id for use in _uses(body, appends)),
            info.shared_during(loop),
            info.liveness.on_exception[loop],
        )


def _given_new_lists(body: Sequence[ast.AST]) -> Iterator[ast.expr]:
    for node in all_nodes(*body):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = list(zip(targets, values, strict=False))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs = [(target, value)]
            case _:
                continue
        if not any(isinstance(part, ast.Starred) for pair in pairs for part in pair):
            yield from (name for name, new in pairs if isinstance(new, ast.List | ast.ListComp))


def _appends(body: Sequence[ast.AST]) -> Iterator[ast.Name]:
    for node in all_nodes(*body):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as receiver, "append"), [_], [])):
                yield receiver


def _uses(body: Sequence[ast.AST], but: set[Any]) -> Iterator[ast.Name]:
    return (node for node in all_nodes(*body) if isinstance(node, ast.Name) and node not in but)


def only_read(info: FunctionInfo, body: Sequence[ast.stmt], names: Names) -> Names:
    """Return those of the names for which a copy would do, were they lists of numbers."""
    readings: set[ast.AST] = set()
    for node in all_nodes(*body):
        match node:
            case (
                ast.Subscript(items, _, ast.Load())
                | ast.For(iter=items)
                | ast.comprehension(iter=items)
                | ast.Compare(_, [ast.In() | ast.NotIn()], [items])
            ):
                readings.add(items)
            case ast.Call(callee, args) if any(info.global_value(callee) is f for f in _READERS):
                readings.update(args)
    return names.difference(use.id for use in _uses(body, readings))


def traversed(body: Sequence[ast.stmt]) -> Names:
    """Return what `for` loops range over to the end. Beside that, a copy costs little."""
    loops = (node for node in all_nodes(*body) if isinstance(node, ast.For))
    return read_names(
        *(
            loop.iter
            for loop in loops
            if not any(isinstance(node, ast.Break | TakeExit) for node in ast.walk(loop))
        )
    )


def copied(name: str, items: list[Any], *, is_traversed: bool) -> tuple[object, ...]:
    """Return the items' class and an array of them, which `unpacking` undoes in the kernel.

    Raises NeedsObjects if the copy would not pay, or the items are not numbers of one type.
    """
    if len(items) > MAX_COPIED_ITEMS and not is_traversed:
        raise NeedsObjects(f"'{name}' is a long list")
    cls, *others = set(map(type, items)) or {float}
    if others:
        raise NeedsObjects(f"'{name}' is a list whose items are not all of one type")
    if cls not in PYTHON_SCALARS and cls not in NUMPY_SCALARS:
        raise NeedsObjects(f"'{name}' is a list whose items are not numbers")
    if cls is int and not (fits_64_bits(min(items)) and fits_64_bits(max(items))):
        raise NeedsObjects(f"'{name}' is a list with an int beyond 64 bits")
    return cls, np.fromiter(items, (PYTHON_SCALARS | NUMPY_SCALARS)[cls], len(items))


def unpacking(name: str) -> ast.expr:
    cls, array = (
        ast.Subscript(ast.Name(name, ast.Load()), ast.Constant(index), ast.Load())
        for index in range(2)
    )
    item = ast.Call(cls, [ast.Name("<item>", ast.Load())], [])
    return ast.ListComp(item, [ast.comprehension(ast.Name("<item>", ast.Store()), array, [], 0)])
