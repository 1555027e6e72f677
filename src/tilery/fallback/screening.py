"""Recognise code that cannot compile, without starting the compiler."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import ModuleType, NoneType

from tilery.abi.references import Lookup, Reference
from tilery.fallback.bailout import Bailout
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.places import check_plain
from tilery.syntax.names import all_nodes, dotted, own_nodes

_NEVER_COMPILED: dict[type[ast.AST], str] = {
    ast.TryStar: "`except*`",
    ast.AsyncWith: "`async with`",
    ast.AsyncFor: "`async for`",
    ast.Await: "`await`",
    ast.Yield: "`yield`",
    ast.YieldFrom: "`yield`",
    ast.ClassDef: "a class",
}
# These compile in a whole function, but a region could not pass on what they do.
_NEVER_IN_A_REGION: dict[type[ast.AST], str] = {
    ast.Try: "`try`",
    ast.With: "`with`",
    ast.Match: "`match`",
    ast.Delete: "`del`",
    ast.Global: "`global`",
    ast.Nonlocal: "`nonlocal`",
}


def may_compile_whole(info: FunctionInfo) -> bool:
    nodes = list(own_nodes(*info.body))
    callees = (info.global_value(node.func) for node in nodes if isinstance(node, ast.Call))
    return not (
        isinstance(info.node, ast.AsyncFunctionDef)
        or any(type(node) in _NEVER_COMPILED for node in nodes)
        or any(map(info.is_foreign, callees))
        or any(_runs_code(info, node) for node in nodes if isinstance(node, ast.Attribute))
    )


def _runs_code(info: FunctionInfo, node: ast.Attribute) -> bool:
    """Return whether it is a property of a global, which even the compiler must not evaluate."""
    root, *attributes = dotted(node) or ("",)
    is_cell = root in info.function.__code__.co_freevars
    if not is_cell and isinstance(info.global_value(ast.Name(root)), ModuleType | NoneType):
        return False
    try:
        kind = Lookup.CELL if is_cell else Lookup.GLOBAL
        check_plain(Reference(info.function, kind, root, tuple(attributes)))
    except Bailout:
        return True
    return False


def obstacle(info: FunctionInfo, body: Sequence[ast.stmt], original: ast.stmt) -> str | None:
    """Return why a region cannot compile, if so. `body` is the original without its exits."""
    for node in all_nodes(*body):
        line = getattr(node, "lineno", original.lineno)
        if what := _NEVER_COMPILED.get(type(node)) or _NEVER_IN_A_REGION.get(type(node)):
            return f"{what}, on line {line}, cannot be compiled"
        if isinstance(node, ast.Name) and info.mangled(node.id) != node.id:
            return f"the private name '{node.id}', on line {line}, cannot be compiled"
    return None
