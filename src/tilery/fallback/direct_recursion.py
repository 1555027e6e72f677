"""Lets a residual function recur without going through its kernel.

    return n * factorial(n - 1)   ->   return n * (residual if factorial is kernel else
                                                   factorial)(n - 1)
    return node.visit(depth)      ->   return direct(node.visit)(depth)

A call of a kernel takes room on the C stack and counts twice toward the recursion limit, which a
call of a Python function does not. And each level would meet again what stopped the first. A plain
function that the recursion goes through is run from a copy, which is rewritten in the same way.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from tilery.abi.decorated import Decorated

N = TypeVar("N", bound=ast.AST)
_Callee = tuple[str, Any]  # This is a name, and the function or the kernel that it may mean.


class CallCycle:
    """The functions of one module through which a function may come to call itself."""

    def __init__(
        self,
        function: FunctionType,
        rewritten: Callable[[FunctionType, CallCycle], FunctionType],
        otherwise: Callable[[Any], Any],
    ) -> None:
        """Find them. `rewritten` makes the copy of a plain one, by means of `rewrite`.

        `otherwise` returns what to call for a callee that has a member's name, and is none.
        """
        self._rewritten, self._otherwise = rewritten, otherwise
        self._copies: dict[FunctionType, tuple[CodeType, FunctionType]] = {}
        self._members, callees = _cycle_of(function)
        *outer, name = function.__qualname__.split(".")
        # A method's class may be out of sight, so it is taken to be a member of its own cycle.
        is_method = outer and outer[-1] != "<locals>"
        self.names = {name} & _names_in(function) if is_method else set()
        if any(_is_split(callee) for _, callee in callees):
            self.names.update(name for name, _ in callees)

    def rewrite(self, node: N, function: FunctionType, constants: dict[str, object]) -> N:
        """Return a copy of a member's definition. The objects that it names join `constants`."""
        if not self.names:
            return node
        known = {name: x for name, x in _named_by(function) if _function_of(x) in self._members}

        def constant(value: object, key: str) -> ast.expr:
            constants[key] = value
            return ast.Constant(key)

        def direct(callee: ast.expr) -> ast.expr:
            match callee:
                case ast.Name(name) if name not in known or name not in self.names:
                    return callee
                case ast.Name(name) if _is_split(known[name]):
                    kernel = constant(known[name], f"<kernel {id(known[name])}>")
                    residual = ast.Attribute(kernel, "residual", ast.Load())
                    return ast.IfExp(ast.Compare(callee, [ast.Is()], [kernel]), residual, callee)
                case ast.Name(name) | ast.Attribute(attr=name) if name in self.names:
                    return ast.Call(constant(self._direct, f"<cycle {id(self)}>"), [callee], [])
            return callee

        def visit(old: Any) -> Any:
            if isinstance(old, list):
                return list(map(visit, old))
            if not isinstance(old, ast.AST):
                return old
            new = copy(old)
            for field, value in ast.iter_fields(old):
                setattr(new, field, visit(value))
            if isinstance(new, ast.Call):
                new.func = ast.fix_missing_locations(ast.copy_location(direct(new.func), new.func))
            return new

        result: N = visit(node)
        return result

    def _direct(self, callee: Any) -> Any:
        """Return a callee, or for a member of the cycle a Python function that does the same."""
        is_method = type(callee) is MethodType
        target = callee.__func__ if is_method else callee
        if type(target) is FunctionType and target in self._members:
            target = self._copy_of(target)
        elif _is_split(target) and target.py_func in self._members:
            target = target.residual
        else:
            return self._otherwise(callee)
        return MethodType(target, callee.__self__) if is_method else target

    def _copy_of(self, function: FunctionType) -> FunctionType:
        found = self._copies.get(function)
        if not found or found[0] is not function.__code__:
            found = self._copies[function] = function.__code__, self._rewritten(function, self)
        made = found[1]
        made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return made


def _is_split(kernel: Any) -> bool:
    return issubclass(type(kernel), Decorated) and hasattr(type(kernel), "residual")


def _is_function(value: object) -> bool:
    return issubclass(type(value), FunctionType | Decorated)


def _function_of(callee: Any) -> Any:
    return callee if type(callee) is FunctionType else callee.py_func


def _cycle_of(function: FunctionType) -> tuple[set[FunctionType], list[_Callee]]:
    """Return the members of a function's cycle, itself among them, and how they name each other."""
    methods = list(methods_in(function.__globals__))

    @cache
    def callees(caller: FunctionType) -> list[_Callee]:
        names = _names_in(caller)
        found = [*_named_by(caller), *(method for method in methods if method[0] in names)]
        return [x for x in found if _function_of(x[1]).__globals__ is function.__globals__]

    callers: dict[FunctionType, set[FunctionType]] = {function: set()}
    reached = [function]
    for caller in reached:
        for callee in (_function_of(x) for _, x in callees(caller)):
            reached += [callee] * (callee not in callers)
            callers.setdefault(callee, set()).add(caller)
    members, pending = {function}, [function]
    while pending:
        new = callers[pending.pop()] - members
        members |= new
        pending += new
    return members, [x for f in members for x in callees(f) if _function_of(x[1]) in members]


def methods_in(namespace: dict[str, Any]) -> Iterator[_Callee]:
    """Yield the methods of the classes that a module defines."""
    for cls in list(namespace.values()):
        members = type.__getattribute__(cls, "__dict__") if issubclass(type(cls), type) else {}
        if members and members.get("__module__") == namespace.get("__name__"):
            for name, member in list(members.items()):
                method = member.__func__ if type(member) in (classmethod, staticmethod) else member
                if _is_function(method):
                    yield name, method


def _names_in(function: FunctionType) -> set[str]:
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return {name for code in codes for name in code.co_names}


def _named_by(function: FunctionType) -> Iterator[_Callee]:
    """Yield the functions and kernels that its globals and cells now hold."""
    values = {name: function.__globals__.get(name) for name in _names_in(function)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return (item for item in values.items() if _is_function(item[1]))
