"""Finds a refused program's other obstacles, so that one error can list them all.

The program is translated again without each statement that was refused. What such a statement
assigns is unknown, and a statement that needs an unknown value is left out in turn, with no report.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.survey import Survey, UnknownValueError
from tilery.frontend.core.values import UNKNOWN
from tilery.frontend.interpreter.frame import Frame
from tilery.ir.types import BOOL
from tilery.syntax.names import bound_names, read_names


def is_left_out(frame: Frame, survey: Survey, stmt: ast.stmt) -> bool:
    if not survey.left_out or frame.is_library:
        return False
    if isinstance(stmt, ast.Break | ast.Continue):  # Its loop may have been left out.
        return True
    needed = read_names(*_header(stmt))
    return stmt in survey.left_out or any(frame.may_be_unknown(name) for name in needed)


def leave_out(
    frame: Frame, stmt: ast.stmt, translate: Callable[[Frame, Sequence[ast.stmt]], None]
) -> None:
    """Translate the statements within one that is left out, as if each block might run."""
    b, blocks = frame.b, _blocks(stmt)
    if isinstance(stmt, ast.Return):
        if not frame.caller:
            raise Unreachable
        raise UnknownValueError(frame.routine.name, b.loc)
    for name in bound_names(stmt) & frame.symbols.locals:
        if name not in bound_names(*(x for block in blocks for x in block)):
            frame.write(name, UNKNOWN)
    for block in blocks:
        with b.within(block[0]):
            branch(b, b.fresh("unknown", BOOL), partial(translate, frame, block))


def _blocks(stmt: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(stmt, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return []
    clauses = [stmt, *getattr(stmt, "handlers", ()), *getattr(stmt, "cases", ())]
    found = (getattr(x, name, ()) for x in clauses for name in ("body", "orelse", "finalbody"))
    return [list(block) for block in found if block]


def _header(stmt: ast.stmt) -> list[ast.AST]:
    """Return the expressions that a statement evaluates itself."""
    if not _blocks(stmt):
        return [] if isinstance(stmt, ast.FunctionDef) else [stmt]
    return [x for x in ast.iter_child_nodes(stmt) if isinstance(x, ast.expr | ast.withitem)]
