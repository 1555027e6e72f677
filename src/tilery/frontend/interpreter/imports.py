"""Translates `import` within a function. The module is imported when the kernel is compiled."""

from __future__ import annotations

import ast
import importlib
import importlib.util

from tilery.abi.introspection import imported, is_fixed
from tilery.abi.patches import with_patches
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.values import Static, Value
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.attributes import get_attribute


def translate_import(frame: Frame, stmt: ast.Import | ast.ImportFrom) -> None:
    b = frame.b
    for alias in stmt.names:
        if isinstance(stmt, ast.ImportFrom):
            value = _member(b, _absolute_name(frame, stmt), alias.name)
            frame.write(alias.asname or alias.name, value)
            continue
        value, package = _module(b, alias.name), alias.name.partition(".")[0]
        frame.write(alias.asname or package, value if alias.asname else _module(b, package))


def _absolute_name(frame: Frame, stmt: ast.ImportFrom) -> str:
    package = frame.routine.function.__globals__.get("__package__")
    try:
        return importlib.util.resolve_name("." * stmt.level + (stmt.module or ""), package)
    except ImportError as error:
        frame.b.fail(ImportError, str(error))


def _module(b: Builder, name: str) -> Static:
    """Return a module. Each call checks that the name still gives it, unless it is compiled in."""
    try:
        module = importlib.import_module(name)
        if is_fixed(name):
            return Static(module)
        failure = None
    except ImportError as error:
        failure = error
    found = capture(b, Reference(Query(imported, (name,)), Lookup.QUERY, name))
    if failure:
        b.fail(type(failure), str(failure))
    assert isinstance(found, Static)
    return found


def _member(b: Builder, module_name: str, name: str) -> Value:
    module = _module(b, module_name)
    with with_patches():
        is_there = hasattr(module.value, name) or imported(f"{module_name}.{name}")
    if not is_there:
        if module.reference:
            capture(b, Reference(Query(hasattr, (module.value, name)), Lookup.QUERY, name))
        b.fail(ImportError, f"cannot import name '{name}' from '{module_name}'")
    return get_attribute(b, module, name)
