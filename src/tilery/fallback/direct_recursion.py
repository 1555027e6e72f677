"""Lets a residual function recur without going through its kernel.

    return n * factorial(n - 1)   ->   return n * (residual if factorial is kernel else
                                                   factorial)(n - 1)

A call of a kernel takes room on the C stack and counts twice toward the recursion limit, which a
call of a Python function does not. And each level would meet again what stopped the first.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

from tilery.abi.decorated import Decorated

N = TypeVar("N", bound=ast.AST)


def recurring_directly(node: N, function: FunctionType, constants: dict[str, object]) -> N:
    """Return a copy of the function's definition. The kernels that it names join `constants`."""
    cycle = {
        name: callee
        for name, callee in _callees(function)
        if _is_split(callee) and _reaches(callee.py_func, function)
    }

    def rewrite(old: Any) -> Any:
        if isinstance(old, list):
            return list(map(rewrite, old))
        if not isinstance(old, ast.AST):
            return old
        new = copy(old)
        for field, value in ast.iter_fields(old):
            setattr(new, field, rewrite(value))
        match new:
            case ast.Call(ast.Name(name) as callee) if name in cycle:
                key = f"<kernel {id(cycle[name])}>"
                constants[key] = cycle[name]
                is_kernel = ast.Compare(callee, [ast.Is()], [ast.Constant(key)])
                residual = ast.Attribute(ast.Constant(key), "residual", ast.Load())
                choice: ast.expr = ast.IfExp(is_kernel, residual, callee)
                new.func = ast.fix_missing_locations(ast.copy_location(choice, callee))
            case ast.Call(ast.Attribute() as callee) if _may_be(callee, function):
                key = f"<method {id(function)}>"
                constants[key] = partial(_without_kernel, function)
                choice = ast.Call(ast.Constant(key), [callee], [])
                new.func = ast.fix_missing_locations(ast.copy_location(choice, callee))
        return new

    result: N = rewrite(node)
    return result


def _may_be(attribute: ast.Attribute, function: FunctionType) -> bool:
    """Return whether an attribute may be the function itself, as a method."""
    *outer, name = function.__qualname__.split(".")
    return attribute.attr == name and bool(outer) and outer[-1] != "<locals>"


def _without_kernel(function: FunctionType, method: Any) -> Any:
    """Return a callee, but with its residual function if it is a method made of this function."""
    kernel: Any = method.__func__ if type(method) is MethodType else None
    if _is_split(kernel) and kernel.py_func is function:
        return MethodType(kernel.residual, method.__self__)
    return method


def _is_split(kernel: Any) -> bool:
    return hasattr(type(kernel), "residual") and issubclass(type(kernel), Decorated)


def _reaches(start: FunctionType, goal: FunctionType) -> bool:
    found = [start]
    for function in found:
        callees = (getattr(callee, "py_func", callee) for _, callee in _callees(function))
        own = (callee for callee in callees if callee.__globals__ is goal.__globals__)
        found += [callee for callee in dict.fromkeys(own) if callee not in found]
    return goal in found


def _callees(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the functions and kernels that its globals and cells now hold, with their names."""
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    values = {name: function.__globals__.get(name) for code in codes for name in code.co_names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    for name, value in values.items():
        if issubclass(type(value), FunctionType | Decorated):
            yield name, value
