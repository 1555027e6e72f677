"""Keeps a loop's exit from being folded where it tests a global string, enum or None.

Python evaluates such a test, and its truth is a capture that a running kernel watches.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import EnumType
from functools import partial

from tilery.abi.exit_tests import has_own_operators, holds
from tilery.abi.lookup_log import peek
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.abi.references import Lookup, Query, Reference, Watch, passes_property
from tilery.frontend.core.latest import MODES, latest
from tilery.frontend.core.registry import call
from tilery.frontend.interpreter.expressions import Evaluated
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.field_paths import needs_shadow
from tilery.syntax.names import dotted

_PLAIN_NODES = (ast.Constant, ast.Compare, ast.Tuple, ast.cmpop, ast.expr_context)


@contextmanager
def testing_exit(frame: Frame) -> Iterator[None]:
    """Surround the translation of a test that decides whether a loop goes on."""
    watched = frame.b.translation.watched
    outer = watched.in_exit_test
    watched.in_exit_test = outer or (watched.is_enabled and not frame.is_library)
    watched.has_tested_exit |= watched.in_exit_test
    try:
        yield
    finally:
        watched.in_exit_test = outer


def unfolded(frame: Frame, test: ast.expr, *, exits_if: bool) -> ast.expr:
    """Return a test whose parts that can end the loop are evaluated at run time.

    A part that only guards another, as in `limit is not None and n > limit`, is still folded.
    """
    watched = frame.b.translation.watched
    if not (watched.in_exit_test and watched.tests_constants) or frame.is_library:
        return test
    match test:
        case ast.UnaryOp(ast.Not() as op, operand):
            new: ast.expr = ast.UnaryOp(op, unfolded(frame, operand, exits_if=not exits_if))
        case ast.BoolOp(logic, operands):
            guards = 0 if isinstance(logic, ast.Or) == exits_if else len(operands) - 1
            deciding = (unfolded(frame, x, exits_if=exits_if) for x in operands[guards:])
            new = ast.BoolOp(logic, [*operands[:guards], *deciding])
        case _ if modes := _modes_in(frame, test):
            watched.has_constant_tests = True
            watched.captures |= dict.fromkeys(modes, Watch.DECIDING)
            text = ast.unparse(test)
            query = Reference(Query(holds, (frame.routine.function, text)), Lookup.QUERY, text)
            new = Evaluated(call(frame.b, bool, latest(frame.b, query)))
        case _:
            return test
    return ast.copy_location(new, test) if hasattr(test, "lineno") else new


def _modes_in(frame: Frame, test: ast.expr) -> list[Reference]:
    """Return the constants that a test reads from outside, unless it has any other kind of part."""
    found: list[Reference] = []
    pending: list[ast.AST] = [test]
    while pending:
        node = pending.pop()
        if isinstance(node, _PLAIN_NODES):
            pending += ast.iter_child_nodes(node)
            continue
        name, *attributes = (isinstance(node, ast.expr) and dotted(node)) or ("",)
        if not (root := name and frame.reference(name)):
            return []
        reference = replace(root, attributes=tuple(attributes))
        holders = (replace(root, attributes=tuple(attributes[:n])) for n in range(len(attributes)))
        if frame.b.translation.shadows.reader_of(root):
            return []
        if any(map(partial(needs_shadow, frame.b), holders, attributes)):
            return []
        try:
            value = object() if passes_property(reference) else peek(reference)
        except (NameError, AttributeError):
            return []
        if isinstance(value, MODES) and not has_own_operators(value):
            found += [reference] * (not isinstance(peek(root), EnumType))
        elif type(value) not in PYTHON_SCALARS and type(value) not in NUMPY_SCALARS:
            return []
    return found
