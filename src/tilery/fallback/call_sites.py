"""Rewrites the calls of a residual function, so that they can be followed. See `following`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from copy import copy
from types import FunctionType
from typing import Any

from tilery.abi.introspection import class_member
from tilery.fallback.following import CallSite, Follower
from tilery.fallback.function_info import FunctionInfo, package_of
from tilery.fallback.scope import Scope
from tilery.syntax.names import all_nodes

_MAX_COPIED_CALLS = 4  # A call is written twice, to keep CPython's quick call of a method.


class CallRewriter:
    """`constant` returns an expression for an object. Calls of the names in `skipped` are left."""

    def __init__(
        self,
        info: FunctionInfo,
        scope: Scope,
        follower: Follower,
        constant: Callable[[object], ast.expr],
    ) -> None:
        self._info, self._scope, self._follower, self._constant = info, scope, follower, constant
        self._sites: dict[ast.AST, CallSite] = {}
        self.skipped: set[str] = set()

    def rewrite(self, node: Any) -> Any:
        """Return a copy of some expressions. A lambda may escape, so its code stays as it is."""
        if isinstance(node, list):
            return list(map(self.rewrite, node))
        if not isinstance(node, ast.AST) or isinstance(node, ast.Lambda):
            return node
        new = copy(node)
        for field, value in ast.iter_fields(node):
            setattr(new, field, self.rewrite(value))
        if isinstance(node, ast.Call) and isinstance(new, ast.Call):
            if self._may_be_own(node.func):
                return self._followed(node, new)
            if self._takes_callbacks(node):
                new.args = list(map(self._handed_over, node.args, new.args))
                for old, keyword in zip(node.keywords, new.keywords, strict=True):
                    keyword.value = self._handed_over(old.value, keyword.value)
        return new

    def _may_be_own(self, callee: ast.expr) -> bool:
        match callee:
            case ast.Name(name) | ast.Attribute(attr=name) if name in self.skipped:
                return False
            case ast.Attribute(ast.Constant() | ast.JoinedStr()):
                return False
        value = self._info.global_value(callee)
        cls, name = (value, "__init__") if isinstance(value, type) else (type(value), "__call__")
        return (
            value is None or self._info.is_own(value) or self._info.is_own(class_member(cls, name))
        )

    def _takes_callbacks(self, call: ast.Call) -> bool:
        """Return whether it is a function of SciPy's that will neither keep nor pickle them."""
        callee = self._info.global_value(call.func)
        if type(callee) is not FunctionType or package_of(callee) != "scipy":
            return False
        for keyword in call.keywords:
            if keyword.arg in (None, "workers"):
                return False
            if keyword.arg == "options" and (
                not isinstance(keyword.value, ast.Dict) or "workers" in ast.unparse(keyword.value)
            ):
                return False
        return callee.__module__.startswith(("scipy.optimize", "scipy.integrate", "scipy.ndimage"))

    def _site(self, node: ast.expr) -> CallSite:
        if node not in self._sites:
            self._sites[node] = CallSite(self._scope, self._follower, node.lineno)
        return self._sites[node]

    def _member(self, site: CallSite, name: str) -> ast.expr:
        return ast.Attribute(self._constant(site), name, ast.Load())

    def _followed(self, old: ast.Call, call: ast.Call) -> ast.expr:
        if not (site := self._site(old)).is_open:
            return call
        followed, is_open = copy(call), self._member(site, "is_open")
        followed.func = _at(ast.Call(self._member(site, "follow"), [call.func], []), old.func)
        if sum(isinstance(node, ast.Call) for node in all_nodes(old)) > _MAX_COPIED_CALLS:
            return followed
        turns = ast.Attribute(self._constant(site.backoff), "turns", ast.Load())
        is_due = ast.BoolOp(ast.And(), [is_open, ast.Call(self._constant(next), [turns], [])])
        return _at(ast.IfExp(is_due, followed, call), old)

    def _handed_over(self, old: ast.expr, argument: ast.expr) -> ast.expr:
        value = self._info.global_value(old)
        if not isinstance(old, ast.Name | ast.Attribute | ast.Lambda) or not (
            value is None or self._info.is_own(value)
        ):
            return argument
        return _at(ast.Call(self._member(self._site(old), "hand_over"), [argument], []), old)


def _at(node: ast.expr, place: ast.expr) -> ast.expr:
    return ast.fix_missing_locations(ast.copy_location(node, place))
