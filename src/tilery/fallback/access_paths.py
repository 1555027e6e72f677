"""Access paths: chains of attributes and keys, such as `self.grid` or `results[name]["sum"]`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from tilery.fallback.function_info import FunctionInfo
from tilery.syntax.names import Names, all_nodes, bound_names, own_nodes, read_names


class PathStep(NamedTuple):
    is_attribute: bool
    key: Any
    is_variable: bool = False  # If this is set, `key` is the variable's name.

    def __str__(self) -> str:
        if self.is_attribute:
            return f".{self.key}"
        return f"[{self.key}]" if self.is_variable else f"[{self.key!r}]"


class AccessPath(NamedTuple):
    root: str
    steps: tuple[PathStep, ...] = ()

    def __str__(self) -> str:
        return "".join((self.root, *map(str, self.steps)))

    @property
    def variables(self) -> Names:
        return frozenset((self.root, *(step.key for step in self.steps if step.is_variable)))

    def prefix(self, depth: int) -> AccessPath:
        return AccessPath(self.root, self.steps[:depth])


def path_of(info: FunctionInfo, node: ast.AST) -> AccessPath | None:
    match node:
        case ast.Name(name):
            return AccessPath(name)
        case ast.Attribute(holder, name):
            step = PathStep(True, info.mangled(name))
        case ast.Subscript(holder, ast.Constant(key)) if type(key) in (str, int):
            step = PathStep(False, key)
        case ast.Subscript(holder, ast.Name(name)):
            step = PathStep(False, name, is_variable=True)
        case _:
            return None
    path = path_of(info, holder)
    return path and AccessPath(path.root, (*path.steps, step))


def invariant_paths(
    info: FunctionInfo, body: Sequence[ast.stmt], excluded: Names
) -> dict[AccessPath, bool]:
    """Return the longest paths whose variables never change, and whether each is assigned to."""
    changing = excluded.union(_changing_names(body))
    found: dict[AccessPath, bool] = {}
    stack: list[ast.AST] = list(body)
    while stack:
        node = stack.pop()
        path = path_of(info, node)
        if not path or not path.steps or path.variables & changing:
            stack += ast.iter_child_nodes(node)
        elif (is_stored := _is_stored(node)) or not _is_found_by_the_kernel(info, path):
            found[path] = is_stored or found.get(path, False)
    return found


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)


def _is_found_by_the_kernel(info: FunctionInfo, path: AccessPath) -> bool:
    """Return whether the path is an attribute of a module or a class, as `np.pi` is."""
    is_namespace = isinstance(info.global_value(ast.Name(path.root)), ModuleType | type)
    return is_namespace and all(step.is_attribute for step in path.steps)


def _changing_names(body: Sequence[ast.stmt]) -> Iterator[str]:
    """Yield the names that may be rebound, or that an inner scope stores through."""
    yield from bound_names(*body)
    own = set(own_nodes(*body))
    for node in all_nodes(*body):
        if isinstance(node, ast.arg):
            yield node.arg
        elif node not in own and _is_stored(node):
            yield from read_names(node)
        elif node not in own and isinstance(node, ast.Name | ast.alias | ast.FunctionDef):
            yield from bound_names(node)
