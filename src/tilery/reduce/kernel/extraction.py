"""Takes a kernel out of its program: its text, its helpers, and the globals that they read."""

from __future__ import annotations

import ast
import copy
import sys
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tilery.abi.binding import binder, parameter_names
from tilery.abi.decorated import Decorated
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.reduce.kernel.case import Case
from tilery.reduce.language import ReductionError
from tilery.runtime.threads import get_num_threads
from tilery.syntax.source import source_of
from tilery.tools.checking.outcome import KernelCall
from tilery.tools.checking.reach import attribute_names, free_values, is_library

_RESERVED = {"np": np, "tilery": sys.modules["tilery"], "arguments": None, "compiled": None}


def case_of(call: KernelCall) -> Case:
    """Return the call as a case, whose kernel has one positional parameter for each value."""
    kernel, function = call.kernel, call.kernel.py_func
    values = binder(function)(*call.args, **call.keywords)
    namespace = _Namespace()
    name = namespace.add_function(function, "kernel")
    definition = namespace.definitions[name]
    names = parameter_names(function.__code__)
    given = dict(zip(names, values, strict=True))
    # Functions cannot be written as data, so they become globals under the parameter's name.
    helpers = {key: value for key, value in given.items() if _helper(value)}
    if name not in {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}:
        given = {key: value for key, value in given.items() if key not in helpers}
        for key, helper in helpers.items():
            namespace.imports.append(f"{key} = {namespace.add(key + '_', helper, [])}")
        definition.args = ast.arguments([], list(map(ast.arg, given)), None, [], [], None, [])
    tree = ast.fix_missing_locations(ast.Module(list(namespace.definitions.values()), []))
    code = "\n".join([ast.unparse(tree), *namespace.imports, ""])
    splits = isinstance(kernel, SplittingKernel)
    args = tuple(given.values())
    raising = tuple(kind for kind, mode in call.errstate.items() if mode == "raise")
    threads = get_num_threads()
    return Case(code, name, args, kernel.options, threads, splits, namespace.data, raising)


def _helper(value: object) -> FunctionType | None:
    function = value.py_func if isinstance(value, Decorated) else value
    return function if isinstance(function, FunctionType) and not is_library(function) else None


class _Namespace:
    """Gathers into one namespace what may have come from several modules."""

    def __init__(self) -> None:
        self.definitions: dict[str, ast.FunctionDef] = {}
        self.imports: list[str] = []
        self.data: dict[str, Any] = {}
        self._values: dict[str, object] = dict(_RESERVED)

    def _name_for(self, name: str, value: object) -> tuple[str, bool]:
        """Return the name that the value has in the script, and whether that name is new."""
        while name in self._values:
            if self._values[name] is value:
                return name, False
            name += "_"
        self._values[name] = value
        return name, True

    def add(self, name: str, value: object, attributes: list[str]) -> str:
        if function := _helper(value):
            return self.add_function(function, name)
        name, is_new = self._name_for(name, value)
        if not is_new:
            return name
        if isinstance(value, ModuleType) and _is_installed(value):
            self.imports.append(f"import {value.__name__} as {name}")
        elif isinstance(value, ModuleType | SimpleNamespace) or _is_plain_object(value):
            members = (key for key in attributes if hasattr(value, key))
            given = [
                f"{k}={self.add(f'{name}_{k}', getattr(value, k), attributes)}" for k in members
            ]
            self.imports += "import types", f"{name} = types.SimpleNamespace({', '.join(given)})"
        else:
            self.data[name] = value
        return name

    def add_function(self, function: FunctionType, name: str) -> str:
        own = function.__code__.co_name
        name, is_new = self._name_for(own if own.isidentifier() else name, function)
        if not is_new:
            return name
        definition = _definition(function, name)
        attributes = attribute_names(function)
        renamed = {key: self.add(key, x, attributes) for key, x in free_values(function).items()}
        for node in ast.walk(definition):
            if isinstance(node, ast.Name):
                node.id = renamed.get(node.id, node.id)
        _Globalise(renamed).visit(definition)
        parameters = definition.args
        parameters.defaults = [self._default(value) for value in function.__defaults__ or ()]
        defaults = function.__kwdefaults__ or {}
        parameters.kw_defaults = [
            self._default(defaults[p.arg]) if p.arg in defaults else None
            for p in parameters.kwonlyargs
        ]
        self.definitions[name] = definition
        return name

    def _default(self, value: object) -> ast.expr:
        return ast.Name(self.add("default", value, []), ast.Load())


class _Globalise(ast.NodeTransformer):
    """In the script, what a function had from a closure is global, perhaps under a new name."""

    def __init__(self, renamed: dict[str, str]) -> None:
        self._renamed = renamed

    def visit_Global(self, node: ast.Global) -> ast.stmt:
        return ast.Global([self._renamed.get(name, name) for name in node.names])

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        return [
            ast.Global([self._renamed[name]]) if name in self._renamed else ast.Nonlocal([name])
            for name in node.names
        ]


def _definition(function: FunctionType, name: str) -> ast.FunctionDef:
    """Return the function's definition, without decorators and annotations."""
    node = copy.deepcopy(source_of(function, None).node)
    if isinstance(node, ast.AsyncFunctionDef):
        raise ReductionError(f"'{name}' is a coroutine, which cannot be reduced")
    definition = ast.parse(f"def {name}(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args = node.args
    definition.body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    for parameter in ast.walk(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return definition


def _is_installed(module: ModuleType) -> bool:
    return is_library(module) or module.__name__.partition(".")[0] in sys.stdlib_module_names


def _is_plain_object(value: object) -> bool:
    """Return whether the value is only a holder of attributes, such as settings."""
    is_data = isinstance(value, np.ndarray | np.generic | tuple) or callable(value)
    return hasattr(value, "__dict__") and not is_data
