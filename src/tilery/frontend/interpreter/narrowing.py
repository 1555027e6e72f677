"""Drops the types that a test has ruled out for a variable.

    if start is None:           # It is None or an int.
        ...
    else:
        found.append(start)     # It is an int, so the list never holds None.

The variable is not assigned, since that would cost stores at the next join. The fact is kept beside
its binding, for the code that the test dominates.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from tilery.frontend.core.registry import call
from tilery.frontend.core.values import NONE, Static, Value, constant
from tilery.frontend.interpreter.frame import Frame
from tilery.syntax.names import bound_names

Evaluate = Callable[[Frame, ast.expr], Value]

_CLASS_NODES = (ast.Name, ast.Attribute, ast.Tuple, ast.expr_context)


def assume(frame: Frame, test: ast.expr, holds: bool, evaluate: Evaluate) -> None:
    """Record that the test, which has just been evaluated, holds from here on, or does not."""

    def visit(node: ast.expr, holds: bool, is_last: bool) -> None:
        def narrow(subject: ast.expr, is_possible: Callable[[Value], bool]) -> None:
            subject = subject.target if isinstance(subject, ast.NamedExpr) else subject
            if isinstance(subject, ast.Name) and (is_last or _is_steady(frame, subject.id, test)):
                frame.narrow(subject.id, is_possible)

        match node:
            case ast.UnaryOp(ast.Not(), operand):
                visit(operand, not holds, is_last)
            case ast.BoolOp(logic, operands) if isinstance(logic, ast.And) == holds:
                for operand in operands:
                    visit(operand, holds, is_last and operand is operands[-1])
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                is_none = isinstance(op, ast.Is) == holds
                narrow(left, lambda case: (case == NONE) == is_none)
            case ast.Name() | ast.NamedExpr() if holds:
                narrow(node, lambda case: case != NONE)
            case ast.Call(ast.Name("isinstance") as callee, [ast.Name(name) as left, wanted], []):
                is_plain = all(isinstance(x, _CLASS_NODES) for x in ast.walk(wanted))
                may_help = is_plain and is_last and frame.union_binding(name)
                if may_help and evaluate(frame, callee) == Static(isinstance):
                    classes, wrong = evaluate(frame, wanted), constant(not holds)
                    narrow(left, lambda x: call(frame.b, isinstance, x, classes) != wrong)

    visit(test, holds, True)


def _is_steady(frame: Frame, name: str, test: ast.expr) -> bool:
    """Return whether the later parts of a test cannot have assigned the name."""
    return name in frame.symbols.locals - frame.symbols.captured - bound_names(test)
