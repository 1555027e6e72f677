"""Writes out a tree that has no text, with each statement on the line that it gives."""

from __future__ import annotations

import ast

from tilery.syntax.source import FunctionNode, true_line


def listing(function: FunctionNode) -> dict[int, str]:
    """Return the text of each line on which a statement starts."""
    try:
        text = ast.unparse(function)
    except RecursionError:  # A generated expression may be this deep.
        return {}
    if isinstance(function, ast.Lambda):
        return {function.lineno: text}
    try:
        again = ast.parse(text).body[0]
    except (SyntaxError, RecursionError):  # Generated names need not be identifiers.
        return {}
    written, lines = text.split("\n"), dict[int, str]()
    for original, copy in zip(_statements(function), _statements(again), strict=False):
        number, line = true_line(original), written[copy.lineno - 1]
        if known := lines.get(number):
            line = f"{known}{'' if known.endswith(':') else ';'} {line.lstrip()}"
        lines[number] = line
        if (before := written[copy.lineno - 2]).strip() in ("else:", "finally:"):
            lines.setdefault(number - 1, before)
    return lines


def _statements(node: ast.AST) -> list[ast.stmt | ast.ExceptHandler]:
    own = [node] if isinstance(node, ast.stmt | ast.ExceptHandler) else []
    children = (x for x in ast.iter_child_nodes(node) if not isinstance(x, ast.expr))
    return own + [statement for child in children for statement in _statements(child)]
