"""Which branches have a say in the types of variables.

Numba drops a branch whose test is of globals and literals alone, and so must Tilery. But it types
both branches of any other test of numbers, even where inlining has made that a constant:

    def scaled(x, k):
        return 0 if k == 0 else x        # Even `scaled(float32(1), 2)` is a float64.
"""

from __future__ import annotations

import ast
from collections import Counter
from functools import lru_cache

from tilery.abi.references import Lookup
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import pin
from tilery.frontend.core.values import PY_BOOL, PY_FLOAT, PY_INT, Scalar
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Let
from tilery.ir.visit import free_vars
from tilery.syntax.names import parameters
from tilery.syntax.source import FunctionNode

_ABOUT_TYPES = ("callable", "hasattr", "isinstance", "type")


def tested(frame: Frame, test: ast.expr, holds: Expr) -> Expr:
    """Return a test's truth, which is a constant just if Numba would drop a branch for it.

    Raise Restart to compile in the globals that decide it.
    """
    b = frame.b
    if not isinstance(holds, Const):
        if _is_of_globals(frame, test):
            _compile_in(b, holds)
        return holds
    if b.translation.keeps_dead_branches is False or not _is_computed(frame, test):
        return holds
    b.translation.keeps_dead_branches = True
    return hidden(b, holds)


def hidden(b: Builder, constant: Expr) -> Expr:
    """Return a constant as a variable, which only the simplifier sees through."""
    variable = b.fresh("test", constant.type)
    b.emit(Let(variable, constant))
    return variable


def _is_number(frame: Frame, name: str) -> bool:
    is_merged = any(frame.may_hold(name, kind) for kind in (PY_BOOL, PY_INT, PY_FLOAT))
    return is_merged or isinstance(frame.peek(name), Scalar)


def _is_computed(frame: Frame, node: ast.expr, seen: frozenset[str] = frozenset()) -> bool:
    """Return whether an expression rests on a number that Numba works out only at run time."""

    def is_operand(part: ast.expr) -> bool:
        is_number = isinstance(part, ast.Name) and _is_number(frame, part.id)
        return is_number or _is_computed(frame, part, seen)

    match node:
        case ast.Name(name) if _is_number(frame, name) and name not in seen:
            if definition := _definitions(frame.routine.node).get(name):
                return _is_computed(frame, definition, seen | {name})
            return True
        case ast.Compare(left, ops, others):
            is_identity = any(isinstance(op, ast.Is | ast.IsNot) for op in ops)
            return not is_identity and any(_is_computed(frame, x, seen) for x in (left, *others))
        case ast.Call(ast.Name("len"), [ast.Name(name)]) | ast.Subscript(ast.Name(name)):
            return isinstance(frame.peek(name), Array)
        case ast.Attribute(_, "size") | ast.Subscript(ast.Attribute(_, "shape")):
            return True
        case ast.Call(function, args):
            return getattr(function, "id", "") not in _ABOUT_TYPES and any(map(is_operand, args))
        case ast.BinOp(left, _, right):
            return is_operand(left) or is_operand(right)
        case ast.UnaryOp(op, operand) if not isinstance(op, ast.Not):
            return is_operand(operand)
    return False


@lru_cache(256)
def _definitions(function: FunctionNode) -> dict[str, ast.expr]:
    """Return the value of each variable that is bound only once, by a plain assignment."""
    nodes = list(ast.walk(function))
    stores = Counter(
        x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)
    )
    stores.update(parameters(function))
    return {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name) and stores[target.id] == 1
    }


def _is_of_globals(frame: Frame, test: ast.expr) -> bool:
    match test:
        case ast.Compare(left, _, [right]):
            return _is_of_globals(frame, left) and _is_of_globals(frame, right)
        case ast.Attribute(owner):
            return _is_of_globals(frame, owner)
        case ast.Name(name):
            return frame.reference(name) is not None
    return isinstance(test, ast.Constant)


def _compile_in(b: Builder, holds: Expr) -> None:
    used = free_vars(b.definition(holds))
    for reference, (value, slots) in b.captured.items():
        if reference.kind is not Lookup.DEFAULT and any(x.name in used for x in slots):
            pin(b, value)
