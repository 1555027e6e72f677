"""Spells out what a function takes from the class in which it is written.

def f(self):                    def f(self):
    super().f(self.__x)    ->       super(__class__, self).f(self._Cls__x)
"""

from __future__ import annotations

import ast
from copy import deepcopy
from itertools import pairwise
from types import CodeType
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
_SCOPES = (
    *(ast.FunctionDef, ast.Lambda, ast.ClassDef),
    *(ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp),
)
# These fields hold names that CPython mangles. It leaves the keywords of a call as they are.
_MANGLED: dict[type[ast.AST], str] = {
    ast.Attribute: "attr",
    ast.Name: "id",
    ast.arg: "arg",
    ast.alias: "asname",
    ast.MatchMapping: "rest",
    **dict.fromkeys((ast.Global, ast.Nonlocal), "names"),
    **dict.fromkeys((ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
}


def with_class_scope(node: N, code: CodeType) -> N:
    """Return a function's tree, or a changed copy if it has `super()` or a private name."""
    scopes = pairwise(code.co_qualname.split("."))
    classes = [name for name, inner in scopes if name.isidentifier() and inner != "<locals>"]
    if not classes or not any(_has_private(x) or _is_bare_super(x) for x in ast.walk(node)):
        return node
    node, prefix = deepcopy(node), classes[-1].lstrip("_")
    for part in ast.walk(node) if prefix else ():
        if part is not node and _has_private(part):
            _mangle(part, prefix)
    if code.co_argcount and "__class__" in code.co_freevars:
        for child in ast.iter_child_nodes(node):
            _spell_out_super(child, code.co_varnames[0])
    return node


def _is_private(name: str) -> bool:
    return name[:2] == "__" != name[-2:]


def _names_in(node: ast.AST) -> list[str]:
    found = getattr(node, _MANGLED[type(node)]) if type(node) in _MANGLED else None
    return [found] if isinstance(found, str) else found or []


def _has_private(node: ast.AST) -> bool:
    return any(map(_is_private, _names_in(node)))


def _mangle(node: ast.AST, prefix: str) -> None:
    names = [f"_{prefix}{name}" if _is_private(name) else name for name in _names_in(node)]
    field = _MANGLED[type(node)]
    setattr(node, field, names if isinstance(getattr(node, field), list) else names[0])


def _is_bare_super(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("super"), [], []):
            return True
    return False


def _spell_out_super(node: ast.AST, first_parameter: str) -> None:
    if isinstance(node, ast.Call) and _is_bare_super(node):
        names = (ast.Name(name, ast.Load()) for name in ("__class__", first_parameter))
        node.args = [ast.copy_location(name, node) for name in names]
    # In a scope of its own, `super()` would take another first argument.
    elif not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            _spell_out_super(child, first_parameter)
