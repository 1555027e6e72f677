"""Whether the interpreter may start a region afresh, after its kernel has stopped part of the way.

It does so when a Python int outgrows 64 bits.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tilery.fallback.function_info import FunctionInfo
from tilery.syntax.names import all_nodes, bindings, bound_names


def is_restartable(
    info: FunctionInfo, body: Sequence[ast.stmt], arguments: Mapping[str, object]
) -> bool:
    """Return whether all that the region can have changed are arrays that it never reads."""
    nodes = list(all_nodes(*body))
    assigned = bound_names(*body)
    stores = [n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)]
    unread: set[ast.AST] = {store.value for store in stores}  # These uses look at no element.
    for node in nodes:
        match node:
            case ast.Call(ast.Name("len"), [sized]) if info.global_value(node.func) is len:
                unread.add(sized)
            case ast.Call(ast.Attribute(_, "append") as method) if not info.global_value(method):
                pass  # A kernel's lists are its own.
            case ast.Call() if not _is_pure(info, node):
                return False
            case ast.Attribute(sized, "shape" | "size"):
                unread.add(sized)
            case ast.AugAssign(target) if not _is_own_number(target, body, arguments):
                return False

    read = {node.id for node in nodes if isinstance(node, ast.Name) and node not in unread}
    others = list(_arrays(tuple(value for name, value in arguments.items() if name in read)))
    for store in stores:
        name = store.value.id if isinstance(store.value, ast.Name) else ""
        written = arguments.get(name)
        if name in assigned or not isinstance(written, np.ndarray):
            return False
        if any(np.may_share_memory(written, other) for other in others):
            return False
    return True


def _arrays(value: object) -> Iterator[object]:
    if isinstance(value, tuple):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, np.ndarray):
        yield value


def _is_pure(info: FunctionInfo, call: ast.Call) -> bool:
    callee = info.global_value(call.func)
    if isinstance(callee, np.ufunc):
        has_output = call.keywords or any(isinstance(arg, ast.Starred) for arg in call.args)
        return len(call.args) <= callee.nin and not has_output
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return True
    module = getattr(callee, "__module__", None)
    return callable(callee) and module in ("builtins", "math", "cmath") and callee is not print


def _is_own_number(
    target: ast.expr, body: Sequence[ast.stmt], arguments: Mapping[str, object]
) -> bool:
    """Return whether `target += x` is sure to leave alone any array from outside."""
    if not isinstance(target, ast.Name) or isinstance(arguments.get(target.id), np.ndarray):
        return False
    fresh: set[ast.AST] = set()
    for node in all_nodes(*body):
        match node:
            case ast.AugAssign(name) | ast.Assign([name], ast.Constant() | ast.BinOp()):
                fresh.add(name)
    nodes = [node for name, node in bindings(*body) if name == target.id]
    return target in nodes and fresh.issuperset(nodes)
