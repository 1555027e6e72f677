"""The user's own text at a location."""

from __future__ import annotations

import ast
import linecache

from tilery.location import Location, is_ours


def users(loc: Location | None) -> Location | None:
    """Some NumPy functions are Python code of Tilery's own; this is where one was called."""
    return next((place for place in loc.stack() if not is_ours(place.file)), None) if loc else None


def expression_at(loc: Location | None) -> ast.expr | None:
    """The expression that stands there, or the target of the assignment that does."""
    if not (loc := users(loc)):
        return None
    try:
        body = ast.parse(linecache.getline(loc.file, loc.line)[loc.column : loc.end_column]).body
    except SyntaxError:  # it goes on in the next line
        return None
    match body:
        case [ast.Expr(found) | ast.Assign([found]) | ast.AugAssign(found)]:
            return found
    return None
