"""Finds the branch that holds what cannot be compiled, and cuts it out of a region.

    for i in range(n):                   for i in range(n):
        s += f(i)                            s += f(i)
        if s > limit:           ->           if s > limit:
            log.debug(s)                         return 3    # a side exit, or else a limit

A branch is the block of an `if`, an `else`, a handler or a `case`, or the last few statements
after `if ...: return`. It is known by the position of its first statement.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

from tilery.fallback.access_paths import path_of
from tilery.fallback.bailout import Bailout
from tilery.fallback.function_info import FunctionInfo
from tilery.location import Location, is_ours
from tilery.syntax.names import FUNCTIONS, LOOPS, all_nodes

Branch = tuple[str, int, int]  # This is a file, a line, and a column as the syntax tree counts it.

_MAX_REST = 3  # Where more statements follow an early return, they are the function's main work.


def branch_at(file: str, stmt: ast.stmt) -> Branch:
    return file, stmt.lineno, stmt.col_offset


def branches(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield the branches that belong to a node itself."""
    if isinstance(node, ast.If | ast.ExceptHandler | ast.match_case):
        yield node.body
    if isinstance(node, ast.If) and node.orelse:
        yield node.orelse
    for field in ("body", "orelse"):
        block = getattr(node, field, None)
        for index, stmt in enumerate(block[:-1] if isinstance(block, list) else ()):
            rest = block[index + 1 :]  # type: ignore[index]
            is_guard = isinstance(stmt, ast.If) and isinstance(
                stmt.body[-1], ast.Return | ast.Continue
            )
            if is_guard and len(rest) <= _MAX_REST and not has_loop(rest):
                yield rest


def has_loop(body: Sequence[ast.stmt]) -> bool:
    return any(isinstance(node, LOOPS) for node in all_nodes(*body))


def to_blame(
    info: FunctionInfo, loop: ast.stmt, body: Sequence[ast.stmt], bailout: Bailout
) -> set[Branch]:
    """Return the branches without which a loop would not meet this obstacle, if there are any.

    `body` is what is left of the loop, in the form that is compiled.
    """
    file = info.source.file
    if bailout.loc:
        for loc in bailout.loc.stack():
            roots = _definitions(loc) if loc.caller else [loop]
            if found := _innermost(roots, loc.line):
                return {branch_at(loc.file, found)}
        return set()
    text = [*info.helpers_of([loop], loop.lineno), loop]
    uses = (x for x in all_nodes(*body) if str(path_of(info, x)) == bailout.subject)
    starts = [_innermost(text, use.lineno) for use in uses if isinstance(use, ast.expr)]
    return {branch_at(file, x) for x in starts if x} if all(starts) else set()


def _definitions(loc: Location) -> list[ast.stmt]:
    """Return the innermost function of the user's around a place, in a list that may be empty."""
    try:
        tree = ast.parse("" if is_ours(loc.file) else "".join(linecache.getlines(loc.file)))
    except (SyntaxError, ValueError):
        return []
    around = [x for x in ast.walk(tree) if isinstance(x, FUNCTIONS) and _spans(x, x, loc.line)]
    return [x for x in around[-1:] if isinstance(x, ast.stmt)]


def _spans(first: Any, last: Any, line: int) -> bool:
    return bool(first.lineno <= line <= last.end_lineno)


def _innermost(roots: Sequence[ast.stmt], line: int) -> ast.stmt | None:
    found = (x for node in all_nodes(*roots) for x in branches(node) if _spans(x[0], x[-1], line))
    return max((x[0] for x in found), key=lambda x: (x.lineno, x.col_offset), default=None)


def replace_branches(node: Any, substitute: Callable[[ast.stmt], ast.stmt | None]) -> Any:
    """Return a copy in which a substitute takes the place of a statement and those after it."""
    if isinstance(node, list):
        for index, stmt in enumerate(node):
            if isinstance(stmt, ast.stmt) and (new := substitute(stmt)):
                return [*replace_branches(node[:index], substitute), new]
        return [replace_branches(item, substitute) for item in node]
    if not isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
        return node
    made = copy(node)
    for field, value in ast.iter_fields(node):
        setattr(made, field, replace_branches(value, substitute))
    return made
