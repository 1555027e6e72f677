"""Finds the user's own text at a location."""

from __future__ import annotations

import ast
import linecache

from tilery.location import Location, is_ours


def user_location(loc: Location | None) -> Location | None:
    """Return the innermost place in the user's code.

    Some NumPy functions are Tilery's own Python.
    """
    return next((place for place in loc.stack() if not is_ours(place.file)), None) if loc else None


def expression_at(loc: Location | None) -> ast.expr | None:
    """Return the expression that stands there, or the target of the assignment that does."""
    if not (loc := user_location(loc)):
        return None
    try:
        body = ast.parse(linecache.getline(loc.file, loc.line)[loc.column : loc.end_column]).body
    except SyntaxError:  # It goes on in the next line.
        return None
    match body:
        case [ast.Expr(found) | ast.Assign([found]) | ast.AugAssign(found)]:
            return found
    return None
