"""Finds a refused program's other obstacles, so that one error can list them all.

The program is translated again without each statement that was refused. What such a statement
assigns is unknown, and a statement that needs an unknown value is left out in turn, with no report.
The functions that such a statement calls are still looked at, with unknown arguments.
"""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType

from tilery.errors import CompileError
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.registry import call, is_implemented
from tilery.frontend.core.survey import Survey, UnknownValueError
from tilery.frontend.core.values import UNKNOWN, Scalar, Static, Value
from tilery.frontend.interpreter.expressions import evaluate
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.array import Array
from tilery.ir.types import BOOL
from tilery.location import Location, is_installed, is_ours
from tilery.syntax.names import bound_names, read_names


def is_left_out(frame: Frame, survey: Survey, stmt: ast.stmt) -> bool:
    if not survey.errors or frame.is_library:
        return False
    if isinstance(stmt, ast.Break | ast.Continue):  # Its loop may have been left out.
        return True
    return stmt in survey.left_out or _needs_unknown(frame, *_header(stmt))


def _needs_unknown(frame: Frame, *nodes: ast.AST) -> bool:
    return any(map(frame.may_be_unknown, read_names(*nodes)))


def check_ending(frame: Frame, stmt: ast.stmt, loc: Location, lost_before: int) -> None:
    """Raise UnknownValueError if a path may end here only because something was left out.

    A list that was never filled has no first item, but the lines after that one do run.
    """
    survey = frame.b.translation.survey
    if not survey.errors or frame.is_library or loc.library_call() or stmt in survey.left_out:
        return
    is_simple = isinstance(stmt, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr)
    lacks_result = any(x is not frame for x in survey.lost_results[lost_before:])
    if (is_simple and not _yields(stmt)) or lacks_result:
        survey.blame(stmt, error := UnknownValueError(frame.routine.name, loc))
        raise error from None


def _yields(stmt: ast.stmt) -> bool:
    parts = (x for node in _header(stmt) for x in ast.walk(node))
    return any(isinstance(x, ast.Yield | ast.YieldFrom) for x in parts)


def leave_out(
    frame: Frame, stmt: ast.stmt, translate: Callable[[Frame, Sequence[ast.stmt]], None]
) -> None:
    """Translate the statements within one that is left out, as if each block might run."""
    b, blocks = frame.b, _blocks(stmt)
    for node in _calls_in(_header(stmt)):
        if node not in b.translation.survey.left_out:
            _look_into(frame, node)
    if isinstance(stmt, ast.Return | ast.Raise):
        b.translation.survey.lost_results += [frame] if isinstance(stmt, ast.Return) else []
        raise Unreachable
    if _yields(stmt):
        raise UnknownValueError(frame.routine.name, b.loc)
    if name := _filled_container(frame, stmt):
        frame.write(name, UNKNOWN)
    for name in bound_names(stmt) & frame.symbols.locals:
        if name not in bound_names(*(x for block in blocks for x in block)):
            frame.write(name, UNKNOWN)
    for block in blocks:
        with b.within(block[0]):
            branch(b, b.fresh("unknown", BOOL), partial(translate, frame, block))


def _filled_container(frame: Frame, stmt: ast.stmt) -> str | None:
    """Return the name of a container into which the statement may put an unknown item."""
    match stmt:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) | ast.Assign(
            [ast.Subscript(ast.Name(name))]
        ) if name in frame.symbols.locals and (value := frame.peek(name)):
            return name if issubclass(value.cls, list | dict | set | deque) else None
    return None


def _calls_in(nodes: Iterable[ast.AST]) -> Iterator[ast.Call]:
    """Yield the calls in the order of their evaluation, but for those in an inner scope."""
    for node in nodes:
        if not isinstance(node, ast.Lambda) and not hasattr(node, "generators"):
            yield from _calls_in(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            yield node


def _look_into(frame: Frame, node: ast.Call) -> None:
    """Make a call that is left out, if it may be refused whatever its arguments are."""
    b, root = frame.b, node.func
    while isinstance(root, ast.Attribute):
        root = root.value
    is_spread = any(isinstance(x, ast.Starred) for x in node.args)
    if not (isinstance(root, ast.Name) and frame.reference(root.id)) or is_spread:
        return

    def argument(given: ast.expr) -> Value:
        known = frame.peek(given.id) if isinstance(given, ast.Name) else None
        return known if isinstance(known, Scalar | Array) else UNKNOWN

    def attempt() -> None:
        callee = evaluate(frame, node.func)
        if isinstance(callee, Static) and _needs_no_types(callee.value):
            frame.move_to(node)
            named = {x.arg: argument(x.value) for x in node.keywords if x.arg}
            call(b, callee, *map(argument, node.args), **named)

    try:
        with b.within(node):
            branch(b, b.fresh("unknown", BOOL), attempt)
    except CompileError as error:
        b.translation.survey.blame(node, error)
        raise


def _needs_no_types(function: object) -> bool:
    """Return whether it is a function of the user's, or a built-in one that never compiles."""
    if isinstance(function, FunctionType):
        return not (is_installed(file := function.__code__.co_filename) or is_ours(file))
    return isinstance(function, BuiltinFunctionType) and not is_implemented(function)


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
