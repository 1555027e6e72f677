"""Tell whether a function's variables may be read by other means than their names.

A variable that the function never reads again is not handed back by a region. That would show in a
callee that reads its caller's frame, as a formula of statsmodels or a query of DuckDB does.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tilery.abi.decorated import Decorated
from tilery.syntax.names import Names, all_nodes

# These read their caller's variables, as do `DataFrame.query` and `numexpr.evaluate`.
_READERS = {
    *("locals", "vars", "dir", "eval", "exec", "query", "evaluate"),
    *("_getframe", "currentframe", "f_locals", "breakpoint", "set_trace", "embed"),
}
_MAX_FUNCTIONS = 200  # The search through the callees ends after so many.
_NEVER_READ = {"numpy", "tilery", "builtins", "warnings", "logging"}


def may_read_frame(function: FunctionType, body: Iterable[ast.AST]) -> bool:
    """Return whether the function names a reader of frames, or may call code that reads one."""
    for node in all_nodes(*body):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) if name in _READERS:
                return True
    reached = [function]
    for caller in reached:
        names = set(_names_in(caller.__code__))
        if "f_locals" in names and names & {"_getframe", "currentframe", "stack", "f_back"}:
            return True
        if len(reached) < _MAX_FUNCTIONS:
            reached += (x for x in dict.fromkeys(_callees(caller, names)) if x not in reached)
    return False


def quoted_names(body: Iterable[ast.AST], is_foreign: Callable[[ast.expr], bool]) -> Names:
    """Return the words of the strings that are given to libraries, whose code may be native."""
    calls = (x for x in all_nodes(*body) if isinstance(x, ast.Call) and is_foreign(x.func))
    texts = (node.value for node in all_nodes(*calls) if isinstance(node, ast.Constant))
    return frozenset(word for x in texts if isinstance(x, str) for word in re.findall(r"\w+", x))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _callees(function: FunctionType, names: set[str]) -> Iterator[FunctionType]:
    """Yield the functions that these names may mean in the function. No user's code is run."""
    scope = function.__globals__
    values: list[Any] = [scope[name] for name in sorted(names) if name in scope]
    values += (value for cell in function.__closure__ or () for value in _contents(cell))
    # A method may be that of any class of the same module.
    classes = (value for value in list(scope.values()) if issubclass(type(value), type))
    values += (cls for cls in classes if cls.__module__ == function.__module__)
    seen = set()
    for value in values:
        if id(value) in seen:
            continue
        seen.add(id(value))
        cls = type(value)
        if cls is FunctionType:
            yield from [value] * (str(value.__module__).partition(".")[0] not in _NEVER_READ)
        elif cls in (MethodType, classmethod, staticmethod):
            values.append(value.__func__)
        elif issubclass(cls, Decorated):
            values.append(value.py_func)
        elif cls is ModuleType:
            if value.__name__.partition(".")[0] not in _NEVER_READ:
                values += (vars(value)[name] for name in sorted(names) if name in vars(value))
        else:
            wanted = sorted(names) + ["__call__"] * (not issubclass(cls, type))
            for base in (value if issubclass(cls, type) else cls).__mro__[:-1]:
                values += (vars(base)[name] for name in wanted if name in vars(base))


def _contents(cell: CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []
