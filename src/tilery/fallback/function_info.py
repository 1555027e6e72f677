"""What is known, from its text and its globals, about the function that is being split."""

from __future__ import annotations

import ast
import builtins
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from tilery.abi.introspection import is_logger
from tilery.fallback.frame_readers import may_read_frame, quoted_names
from tilery.location import is_ours
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import (
    FUNCTIONS,
    LOOPS,
    Names,
    all_nodes,
    bindings,
    body_of,
    declared,
    dotted,
    own_nodes,
    parameters,
    read_names,
    union,
)
from tilery.syntax.source import Source

_NEVER_SUPPRESS = (open, np.errstate, np.printoptions, warnings.catch_warnings)
# The compiler knows some of what these hold. A C module's underscore is left out.
_COMPILED_PACKAGES = {
    *("bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses"),
    *("functools", "heapq", "itertools", "math", "numpy", "operator", "random", "tilery", "types"),
}
# Of these packages, only some functions, classes and methods compile.
_COMPILED_NAMES = {
    "datetime": ("date", "timedelta"),
    "logging": (
        "critical",
        "debug",
        "error",
        "getLogger",
        "info",
        "isEnabledFor",
        "log",
        "warning",
    ),
    "statistics": (
        *("fmean", "mean", "median", "median_high", "median_low", "pstdev", "pvariance"),
        *("quantiles", "stdev", "variance"),
    ),
    "time": (
        *("monotonic", "perf_counter", "process_time", "time"),
        *("monotonic_ns", "perf_counter_ns", "process_time_ns", "time_ns"),
    ),
}


class FunctionInfo:
    def __init__(self, function: FunctionType, source: Source) -> None:
        self.function, self.source = function, source
        self.node = source.node
        self.body = body_of(self.node)
        code = function.__code__
        self.globals_declared = declared(ast.Global, own_nodes(*self.body))
        self.variables = self.globals_declared.union(
            code.co_varnames, code.co_cellvars, code.co_freevars
        )

    @cached_property
    def liveness(self) -> Liveness:
        statements = [stmt for stmt in self.body if isinstance(stmt, ast.stmt)]
        return Liveness(statements, self._may_suppress)

    def _may_suppress(self, manager: ast.expr) -> bool:
        made_by = self.global_value(manager.func) if isinstance(manager, ast.Call) else None
        return not any(made_by is known for known in _NEVER_SUPPRESS)

    @cached_property
    def reads_its_frame(self) -> bool:
        """Whether it may read its own variables by other means than their names."""
        return may_read_frame(self.function, self.body)

    @cached_property
    def quoted(self) -> Names:
        """The names that a library may look up in its frame, since strings for it mention them."""

        def is_library(callee: ast.expr) -> bool:
            value = self.global_value(callee)
            return self.is_foreign(value) and package_of(value) not in sys.stdlib_module_names

        return quoted_names(self.body, is_library)

    def global_value(self, node: ast.expr) -> object:
        """Return what a name like `np.linalg.norm` now means, or None. No user's code is run."""
        root, *attributes = dotted(node) or ("",)
        if root in self.variables:
            return None
        value = self.function.__globals__.get(root, vars(builtins).get(root))
        for attribute in attributes:
            value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
        return value

    def is_foreign(self, callee: object) -> bool:
        """Return whether a callee belongs to a library that the compiler does not know."""
        if not callable(callee):
            return False
        package = package_of(callee)
        if package.lstrip("_") in _COMPILED_PACKAGES or package == package_of(self.function):
            return False
        is_compiled = getattr(callee, "__name__", "") in _COMPILED_NAMES.get(package, ())
        holder = getattr(callee, "__self__", None) if isinstance(callee, MethodType) else None
        return is_installed(package) and not (is_compiled and (holder is None or is_logger(holder)))

    def is_own(self, value: object) -> bool:
        return is_own(value, self.function)

    def shared_during(self, stmt: ast.stmt) -> Names:
        """Return the variables that other code can see, once this statement has begun."""
        last_line = self.last_line_by(stmt)
        captured = union(names for line, names in self._closures if line <= last_line)
        return captured.union(self.globals_declared, self.function.__code__.co_freevars)

    def may_go_on_after(self, stmt: ast.stmt) -> bool:
        """Return whether any of the function's code may run after this statement has raised."""
        return any(
            node.lineno <= stmt.lineno <= (node.end_lineno or 0)
            for node in own_nodes(*self.body)
            if isinstance(node, ast.Try | ast.TryStar | ast.With | ast.AsyncWith)
        )

    def last_line_by(self, stmt: ast.stmt) -> int:
        """Return the last line that may have run by the time this statement ends."""
        ends = (loop.end_lineno or 0 for loop in self._loops if loop.lineno <= stmt.lineno)
        return max(stmt.end_lineno or 0, max(ends, default=0))

    @cached_property
    def _loops(self) -> list[ast.stmt]:
        return [node for node in own_nodes(*self.body) if isinstance(node, LOOPS)]

    @cached_property
    def _closures(self) -> list[tuple[int, Names]]:
        """The line and the variables of each piece of code that may run later than it is made."""
        nodes = list(own_nodes(*self.body))
        at_once = {
            node.args[0]
            for node in nodes
            if isinstance(node, ast.Call) and node.args and self._consumes(node.func)
        }
        return [
            (node.lineno, read_names(node) & frozenset(self.function.__code__.co_cellvars))
            for node in nodes
            if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.GeneratorExp))
            and node not in at_once
        ]

    def _consumes(self, callee: ast.expr) -> bool:
        value = self.global_value(callee)
        return any(value is known for known in (sum, min, max, any, all, list, tuple, sorted))

    def helpers_of(self, body: Sequence[ast.stmt], line: int) -> list[ast.stmt]:
        """Return the definitions, above the line, of the inner functions that the body uses.

        A copy of one compiles once, where the function itself would be new at each call.
        """
        found: list[ast.stmt] = []
        needed = set(read_names(*body))
        known = {name: stmt for name, stmt in self._helpers.items() if stmt.lineno < line}
        while names := needed & known.keys():
            for name in names:
                found.append(known.pop(name))
                needed |= read_names(found[-1])
        return sorted(found, key=lambda stmt: stmt.lineno)

    @cached_property
    def _helpers(self) -> dict[str, ast.stmt]:
        """The inner functions that are always defined, in the same way, and never replaced."""
        counts = Counter(name for name, _ in bindings(*self.body))
        rebound = self.globals_declared.union(parameters(self.node))
        rebound |= declared(ast.Nonlocal, all_nodes(*self.body))
        found: dict[str, ast.stmt] = {}
        for stmt in self.body:
            match stmt:
                case ast.FunctionDef(name, args, decorator_list=[]) | ast.Assign(
                    [ast.Name(name)], ast.Lambda(args)
                ) if counts[name] == 1 and name not in rebound:
                    defaults = filter(None, (*args.defaults, *args.kw_defaults))
                    has_state = any(isinstance(n, ast.Nonlocal) for n in ast.walk(stmt))
                    if all(isinstance(d, ast.Constant) for d in defaults) and not has_state:
                        found[name] = stmt
        return found

    def inner(self, node: ast.FunctionDef) -> FunctionInfo | None:
        """Describe an inner function, if it is only ever called, here or by SciPy.

        Any other could be pickled or compiled, which needs its code as it is.
        """
        called: set[ast.AST] = set()
        for call in (*own_nodes(*self.body), *ast.walk(node)):
            if isinstance(call, ast.Call):
                called.add(call.func)
                if package_of(self.global_value(call.func)) == "scipy":
                    called.update(call.args, (keyword.value for keyword in call.keywords))
        uses = (use for use in all_nodes(*self.body) if isinstance(use, ast.Name))
        escapes = any(use.id == node.name and use not in called for use in uses)
        is_outer = node.name in self.globals_declared.union(self.function.__code__.co_freevars)
        if escapes or is_outer or node.decorator_list or self.reads_its_frame:
            return None
        for code in self.function.__code__.co_consts:
            if isinstance(code, CodeType) and is_code_of(code, node):
                cells = tuple(CellType() for _ in code.co_freevars)
                function = FunctionType(code, self.function.__globals__, closure=cells)
                return FunctionInfo(function, replace(self.source, node=node))
        return None

    def mangled(self, name: str) -> str:
        """Return a private name as Python spells it within a class."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        *outer, _ = self.function.__code__.co_qualname.split(".")
        for owner, following in reversed(list(zip(outer, [*outer[1:], ""], strict=False))):
            if "<locals>" not in (owner, following):
                return f"_{owner.lstrip('_')}{name}" if owner.strip("_") else name
        return name


def package_of(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def is_own(value: object, root: FunctionType) -> bool:
    """Return whether it is a function of the user's, or of the package that `root` belongs to."""
    if type(value) is not FunctionType or is_ours(value.__code__.co_filename):
        return False
    package, roots = (str(f.__globals__.get("__name__")).partition(".")[0] for f in (value, root))
    return package == roots or not is_installed(package)


def is_installed(package: str) -> bool:
    """Return whether a package came with Python or from a package manager."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or "-packages" in file


def is_code_of(code: CodeType, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    first_line = min(part.lineno for part in (node, *node.decorator_list))
    return (code.co_name, code.co_firstlineno) == (node.name, first_line)
