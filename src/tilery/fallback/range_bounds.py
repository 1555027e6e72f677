"""Hoist the bounds of a loop over a `range`, so that the interpreter evaluates them.

for i in range(self.count()):   ->   t = self.count()
                                     for i in range(t):
"""

from __future__ import annotations

import ast
from copy import copy

from tilery.fallback.function_info import FunctionInfo
from tilery.runtime.prange import prange
from tilery.syntax.names import bound_names


def bounds_of(info: FunctionInfo, stmt: ast.AST) -> list[ast.expr]:
    """Return the arguments of a plain loop's `range`, and nothing for any other statement."""
    match stmt:
        case ast.For(iter=ast.Call(callee, args, [])):
            is_range = any(info.global_value(callee) is known for known in (range, prange))
            if (
                is_range
                and len(args) <= 3
                and not any(isinstance(arg, ast.Starred) for arg in args)
            ):
                return args
    return []


def is_simple(bound: ast.expr) -> bool:
    return isinstance(bound, ast.Name) or _is_literal(bound)


def _is_literal(bound: ast.expr) -> bool:
    return isinstance(bound.operand if isinstance(bound, ast.UnaryOp) else bound, ast.Constant)


def hoist_bounds(info: FunctionInfo, loop: ast.stmt) -> tuple[list[ast.stmt], ast.stmt]:
    """Return assignments to hidden variables, and a copy of the loop with those as bounds."""
    bounds = bounds_of(info, loop)
    if all(map(is_simple, bounds)) or info.reads_its_frame:
        return [], loop
    assert isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call)
    hoisted, call, assignments = copy(loop), copy(loop.iter), list[ast.stmt]()
    hoisted.iter, call.args = call, list(bounds)
    for position, bound in enumerate(bounds):
        if not _is_literal(bound):
            name = f"({ast.unparse(bound)})"  # Remarks and debuggers will show this name.
            while name in bound_names(*assignments):
                name = f"({name})"
            target, call.args[position] = (
                ast.copy_location(ast.Name(name, context), bound)
                for context in (ast.Store(), ast.Load())
            )
            assignments.append(ast.copy_location(ast.Assign([target], bound), bound))
    info.liveness.add_copy(hoisted, loop)
    return assignments, hoisted
