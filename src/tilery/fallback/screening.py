"""Recognise code that cannot compile, without starting the compiler."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import ModuleType, NoneType

from tilery.abi.references import Lookup, Reference
from tilery.fallback.bailout import Bailout, NeedsObjects
from tilery.fallback.function_info import FunctionInfo, package_of
from tilery.fallback.places import check_plain
from tilery.fallback.region_exits import TakeExit
from tilery.location import Location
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
    ast.Delete: "`del`",
    ast.Global: "`global`",
    ast.Nonlocal: "`nonlocal`",
}


def obstacle_to_whole(info: FunctionInfo) -> str | None:
    """Return why the whole function cannot compile, if that is plain from its text."""
    if isinstance(info.node, ast.AsyncFunctionDef):
        return "it is a coroutine"
    for node in own_nodes(*info.body):
        if what := _NEVER_COMPILED.get(type(node)):
            return f"{what}, on line {getattr(node, 'lineno', 0)}, cannot be compiled"
        if isinstance(node, ast.Call) and _is_unknown(info, info.global_value(node.func)):
            return f"{ast.unparse(node.func)}(), on line {node.lineno}, cannot be compiled"
        if isinstance(node, ast.Attribute) and _runs_code(info, node):
            return f"'{ast.unparse(node)}', on line {node.lineno}, cannot be compiled"
    return None


def _is_unknown(info: FunctionInfo, callee: object) -> bool:
    """Which of SciPy's functions can be called is for the compiler to say."""
    return info.is_foreign(callee) and package_of(callee) != "scipy"


def _runs_code(info: FunctionInfo, node: ast.Attribute) -> bool:
    """Return whether it is a property of a global, which even the compiler must not evaluate."""
    root, *attributes = dotted(node) or ("",)
    is_cell = root in info.function.__code__.co_freevars
    if not is_cell and isinstance(info.global_value(ast.Name(root)), ModuleType | NoneType):
        return False
    try:
        kind = Lookup.CELL if is_cell else Lookup.GLOBAL
        check_plain(Reference(info.function, kind, root, tuple(attributes)))
    except NeedsObjects:  # The methods of containers and of the user's classes compile.
        return False
    except Bailout:
        return True
    return False


def obstacle(info: FunctionInfo, body: Sequence[ast.stmt], original: ast.stmt) -> Bailout | None:
    """Return why a region cannot compile, if so. `body` is the original without its exits."""
    for node in all_nodes(*body):
        line = getattr(node, "lineno", original.lineno)
        what = _NEVER_COMPILED.get(type(node)) or _NEVER_IN_A_REGION.get(type(node))
        if isinstance(node, ast.Name) and info.mangled(node.id) != node.id:
            what = f"the private name '{node.id}'"
        elif _is_left_through_cleanup(node):
            what = "a jump out of `with` or `finally`"
        if what:
            loc = Location(info.source.file, line)
            return Bailout(f"{what}, on line {line}, cannot be compiled", loc=loc)
    return None


def _is_left_through_cleanup(node: ast.AST) -> bool:
    """Return whether code would run after an exit has gathered the region's outputs."""
    has_cleanup = isinstance(node, ast.With) or (isinstance(node, ast.Try) and node.finalbody)
    return bool(has_cleanup) and any(isinstance(x, TakeExit) for x in own_nodes(node))
