"""Find the runs of statements that are worth fusing, should their operands be arrays."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import FunctionType

import numpy as np

from tilery.fallback.costs import work_of_function
from tilery.fallback.function_info import FunctionInfo, package_of
from tilery.syntax.names import bound_names

MIN_OPERATIONS = 2  # NumPy does a single one as well as compiled code would

_STATEMENTS = (ast.Assign, ast.AugAssign, ast.Return)
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp)
_FREE = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.keyword),
    *(ast.expr_context, ast.operator, ast.unaryop, ast.cmpop),
    *_STATEMENTS,
)
# Besides ufuncs. Products, sorts and the like are left to NumPy's own code.
_FUSING = {"where", "clip", "sum", "mean", "min", "max", "any", "all", "astype", "std", "var"}
_VIEWS = {"T", "real", "imag"}
_SCALAR_BUILTINS = (len, int, float, min, max, sum, any, all)


def run_at(info: FunctionInfo, body: Sequence[ast.stmt]) -> Sequence[ast.stmt]:
    """Return the run that the statements begin with, which may be empty."""
    counts: list[int] = []
    for stmt in body:
        count = operations(info, stmt)
        if count is None or not (count or counts):
            break
        counts.append(count)
        if _must_end_run(info, stmt):
            break
    while counts and not counts[-1]:
        counts.pop()
    return body[: len(counts)] if sum(counts) >= MIN_OPERATIONS else ()


def _must_end_run(info: FunctionInfo, stmt: ast.stmt) -> bool:
    """Return whether what it assigns could be seen, were a later statement to raise."""
    visible = info.shared_during(stmt) | info.liveness.on_exception[stmt]
    if info.reads_its_frame:
        visible |= info.variables
    for node in ast.walk(stmt):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(
                _, ast.Constant() | ast.Name(), ast.Store()
            ):
                return True
    return isinstance(stmt, ast.Return) or bool(bound_names(stmt) & visible)


def operations(info: FunctionInfo, stmt: ast.stmt) -> int | None:
    """Count the operations that could work on whole arrays. None keeps it out of any run."""
    if not isinstance(stmt, _STATEMENTS):
        return None
    stack: list[ast.AST] = [stmt]
    while stack:
        if isinstance(node := stack.pop(), _COMPREHENSIONS):
            continue  # It is a loop, and the compiler is the judge of those.
        stack += ast.iter_child_nodes(node)
        if isinstance(node, ast.Call):
            if _call_operations(info, node) is None:
                return None
        elif isinstance(node, ast.MatMult) or not isinstance(node, _FREE + _OPERATIONS):
            return None
    return sum(count for _, count in _operating(info, stmt))


def _operating(info: FunctionInfo, node: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    """Yield each operation outside subscripts, and what it counts for."""
    stack = [node]
    while stack:
        node = stack.pop()
        if isinstance(node, _COMPREHENSIONS):
            yield node, MIN_OPERATIONS
            continue
        if isinstance(node, ast.Call):
            if count := _call_operations(info, node):
                yield node, count
        elif isinstance(node, _OPERATIONS) and any(
            isinstance(part, ast.Name) for part in ast.walk(node)
        ):
            yield node, 1
        stack += [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)


def _call_operations(info: FunctionInfo, call: ast.Call) -> int | None:
    callee = info.global_value(call.func)
    name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if callee is None:
        return 1 if name in _FUSING else None
    package = package_of(callee)
    if isinstance(callee, np.ufunc):
        return None if callee.signature or vars(np).get(callee.__name__) is not callee else 1
    if package == "numpy":
        return 1 if getattr(callee, "__name__", "") in _FUSING else None
    if isinstance(callee, FunctionType) and not info.is_foreign(callee):
        return None if work_of_function(callee).depth else 1  # Its loops are compiled apart.
    if package == "math" or any(callee is known for known in _SCALAR_BUILTINS):
        return 0
    return 1 if callee is abs else None


def operands(info: FunctionInfo, run: Sequence[ast.stmt]) -> Iterator[tuple[ast.expr, int]]:
    """Yield each operand, with the number of axes that its subscripts take away."""
    for node, _ in (found for stmt in run for found in _operating(info, stmt)):
        if isinstance(node, _COMPREHENSIONS):
            yield from ((part, 0) for part in ast.walk(node) if isinstance(part, ast.expr))
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.Call) and child is node.func:
                child = child.value if isinstance(child, ast.Attribute) else child
            dropped = 0
            while isinstance(child, ast.Subscript | ast.Attribute | ast.Name):
                yield child, dropped
                if isinstance(child, ast.Name) or getattr(child, "attr", "T") not in _VIEWS:
                    break
                dropped += _axes_dropped(child.slice) if isinstance(child, ast.Subscript) else 0
                child = child.value


def _axes_dropped(index: ast.expr) -> int:
    items = index.elts if isinstance(index, ast.Tuple) else [index]
    return sum(
        not (isinstance(item, ast.Slice) or getattr(item, "value", 0) in (None, ...))
        for item in items
    )
