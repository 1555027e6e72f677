"""Bounds the size of a function, so that no compilation takes more than a minute or two."""

from __future__ import annotations

import ast

from tilery.errors import CompileError
from tilery.location import Location

MAX_OPERATIONS = 20_000

_OPERATIONS = (ast.stmt, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.Subscript)


def count_operations(function: ast.AST) -> int:
    """Return the number of statements, operators, calls and subscripts in a function's source."""
    return sum(isinstance(node, _OPERATIONS) for node in ast.walk(function))


def too_large(name: str, loc: Location, *, expanded: bool) -> CompileError:
    """Return the error for a function past the limit, as it is written or as it is expanded."""
    when = " once its helpers, tuples and array operations are expanded" if expanded else ""
    return CompileError(
        f"'{name}' is too large to compile: it has more than {MAX_OPERATIONS:,} operations{when}",
        loc,
        "Turn repeated statements into a loop over an array, or split it into several kernels.",
    )
