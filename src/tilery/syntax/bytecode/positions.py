"""Gives each node of a recovered tree a place, in the order that parsed text would have.

Analyses of scopes and liveness compare places. So a line is the bytecode's own only where that
keeps the order, and columns merely count the nodes. A node that had to move keeps its `true_line`.
"""

from __future__ import annotations

import ast
from itertools import count

_BLOCKS = ("body", "handlers", "orelse", "finalbody")
_Statement = ast.stmt | ast.ExceptHandler


def first_line(statement: _Statement) -> int:
    """Return the first line that the bytecode has for a statement, or 0 if it has none."""
    own = (node for part in _header(statement) for node in ast.walk(part))
    lines = (getattr(node, "lineno", 0) for node in (statement, *own))
    return min(filter(None, lines), default=0)


def _header(statement: _Statement) -> list[ast.AST]:
    return [x for x in ast.iter_child_nodes(statement) if not isinstance(x, _Statement)]


def lay_out(root: ast.FunctionDef | ast.Lambda) -> None:
    layout = _Layout(root.lineno)
    if isinstance(root, ast.Lambda):
        layout.expression(root, root.lineno, root.lineno)
    else:
        layout.statement(root)


class _Layout:
    def __init__(self, line: int) -> None:
        self._line = line  # This is the last one in use.
        self._needs_new_line = False
        self._is_first = True
        self._columns = count()

    def statement(self, node: _Statement) -> None:
        blocks = [block for name in _BLOCKS if (block := getattr(node, name, None))]
        line = first_line(node)
        starts_line = self._needs_new_line or (bool(blocks) and not self._is_first)
        # A jump that the source may not have had takes no line from what follows it.
        is_placed = line > 0 or not isinstance(
            node, ast.Break | ast.Continue | ast.Return | ast.Pass
        )
        self._line = max(line, self._line + (starts_line and is_placed))
        self._needs_new_line, self._is_first = starts_line and not is_placed, False
        self._start(node, line, self._line)
        for part in _header(node):
            self.expression(part, line, node.lineno)
        for block in blocks:
            for inner in block:
                self.statement(inner)
        self._needs_new_line |= bool(blocks)
        node.end_lineno, node.end_col_offset = self._line, next(self._columns)

    def expression(self, root: ast.AST, usual: int, least: int) -> None:
        """Place an expression without recursion, since a generated sum may be very deep."""
        work: list[tuple[ast.AST, int | None]] = [(root, usual)]
        while work:
            node, line = work.pop()
            if line is None:
                vars(node).update(end_lineno=self._line, end_col_offset=next(self._columns))
                continue
            if "lineno" in node._attributes:
                line = getattr(node, "lineno", 0) or line
                self._start(node, line, max(line, least))
                work.append((node, None))
            work += [(child, line) for child in reversed(list(ast.iter_child_nodes(node)))]

    def _start(self, node: ast.AST, true_line: int, line: int) -> None:
        self._line = max(self._line, line)
        vars(node).update(lineno=line, col_offset=next(self._columns))
        if 0 < true_line != line:
            vars(node)["true_line"] = true_line
