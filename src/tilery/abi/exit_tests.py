"""Evaluates a loop's test of values that would otherwise be compiled in, as in `mode == "run"`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType

import numpy as np

from tilery.abi.references import Lookup, Reference
from tilery.syntax.names import dotted

_HARMLESS = ("__new__", "__init__", "__repr__", "__str__", "__format__", "__getnewargs__")


def holds(function: FunctionType, test: str) -> np.bool:
    """Return the truth of an expression of the function's globals and cells.

    It is NumPy's bool because a query's `bool` would be compiled in.
    """
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            cells[name] = cell.cell_contents
    return np.True_ if eval(_compiled(test), function.__globals__, cells) else np.False_


def has_own_operators(value: object) -> bool:
    """Return whether a test of the value may run the user's code, which must run at each use."""
    members = (item for cls in type(value).__mro__ for item in vars(cls).items())
    return any(
        name.startswith("__") and name not in _HARMLESS and member.__module__ != "enum"
        for name, member in members
        if isinstance(member, FunctionType)
    )


def references_in(function: FunctionType, test: ast.AST) -> Iterator[Reference]:
    """Yield the globals and cells that an expression of the function reads, with any attributes."""
    code = function.__code__
    for node in ast.walk(test):
        if isinstance(node, ast.expr) and (names := dotted(node)):
            kind = Lookup.CELL if names[0] in code.co_freevars else Lookup.GLOBAL
            yield Reference(function, kind, names[0], names[1:])


@lru_cache(256)
def _compiled(test: str) -> CodeType:
    return compile(test, "<test>", "eval")
