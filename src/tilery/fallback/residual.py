"""Rewrite a function, so that it offers each region to the compiler before it runs it itself.

    for i in range(n):              outcome = region.enter((a, n, total))
        total += a[i]               if outcome is None:
    print(total)            ->          for i in range(n):
                                            total += a[i]
                                    else:
                                        total = outcome[1]
                                    print(total)

The result is called the residual function.
"""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

from tilery.errors import CompileError
from tilery.fallback.array_runs import run_at
from tilery.fallback.direct_recursion import CallCycle
from tilery.fallback.function_info import FunctionInfo, is_code_of
from tilery.fallback.list_uses import PrivateLists
from tilery.fallback.range_bounds import hoist_bounds
from tilery.fallback.region import JitRegion
from tilery.fallback.region_summary import CELLS, RegionSummary
from tilery.options import Options
from tilery.syntax.names import LOOPS
from tilery.syntax.source import source_of

# No source can name this variable, and it is deleted before any of the user's code runs.
_OUTCOME = "<outcome>"

_OFFER = """
outcome = None
if region.backoff.is_due() and is_long:
    try:
        outcome = inputs
    except region.Unbound:
        outcome = ()
        one_by_one
    outcome = region.enter(outcome)
if outcome is None:
    del outcome
    original
else:
    write_back
    exits
"""
# A loop on big ints works on numbers, so an offer in each iteration would only cost time.
_INNERMOST = """
if region.is_beyond_limits:
    plain
else:
    original
"""
_READ = """
try:
    outcome += (variable,)
except region.Unbound:
    outcome += (region.MISSING,)
"""
_WRITE = """
if outcome[index] is not region.MISSING:
    variable = outcome[index]
"""
_EXIT = """
if outcome[0] == number:
    del outcome
    tail
else:
    otherwise
"""
_RAISE = """
try:
    raise outcome[0]
except:
    del outcome
    region.retrace()
    raise
"""


class ResidualBuilder:
    def __init__(self, info: FunctionInfo, options: Options, cache: bool) -> None:
        # The key is a region's first statement and its length.
        self.regions: dict[tuple[ast.stmt, int], JitRegion] = {}
        self._info, self._options, self._cache = info, replace(options, signatures=()), cache
        self._lists = PrivateLists(info)
        # Each statement is rewritten once, although an exit's code is in the tree twice.
        self._definitions: dict[ast.stmt, ast.stmt] = {}
        self._hoisted: dict[ast.stmt, tuple[list[ast.stmt], ast.stmt]] = {}
        self._constants: dict[str, object] = {}

    def function(self) -> FunctionType:
        """Return the residual function, or the original if there is nothing to rewrite."""
        function, node = self._info.function, copy(self._info.node)
        if isinstance(node, ast.Lambda):
            return function
        node.body = self._block(node.body)
        node = CallCycle(function, _recurring_directly).rewrite(node, function, self._constants)
        return _rebuilt(node, self._info, self._constants)

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        while body:
            # The `return` that ends a run is not part of the source.
            run = run_at(self._info, body) if body[0] in self._info.liveness.before else ()
            if isinstance(body[0], LOOPS):
                if body[0] not in self._hoisted:
                    self._hoisted[body[0]] = hoist_bounds(self._info, body[0])
                assignments, loop = self._hoisted[body[0]]
                rewritten += [*assignments, *self._offer([loop], [self._inside(loop)])]
            elif len(run) > 1:
                singly = [new for stmt in run for new in self._block([stmt])]
                rewritten += self._offer(run, singly)
            elif run:
                rewritten += self._offer(body[:1], [self._inside(body[0])])
            else:
                rewritten.append(self._inside(body[0]))
            body = body[len(run) or 1 :]
        return rewritten

    def _inside(self, node: Any) -> Any:
        """Return a copy of a node, with its blocks rewritten."""
        is_new = isinstance(node, ast.FunctionDef) and node not in self._definitions
        if is_new and (info := self._info.inner(node)):
            inner, rewritten = ResidualBuilder(info, self._options, self._cache), copy(node)
            inner.regions, inner._constants = self.regions, self._constants
            rewritten.body = inner._block(node.body)
            self._definitions[node] = rewritten
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return self._definitions.get(node, node)
        node = copy(node)
        for field, value in ast.iter_fields(node):
            if field in ("body", "orelse", "finalbody"):
                setattr(node, field, self._block(value))
            elif field in ("handlers", "cases"):
                setattr(node, field, [*map(self._inside, value)])
        return node

    def _offer(self, statements: Sequence[ast.stmt], original: list[ast.stmt]) -> list[ast.stmt]:
        """Return code that enters the statements' region, and runs `original` on a bailout."""
        key = statements[0], len(statements)
        if key not in self.regions:
            summary = RegionSummary(self._info, self._lists, statements)
            self.regions[key] = JitRegion(summary, self._options, self._cache)
        region = self.regions[key]
        summary = region.summary
        if summary.obstacle:
            return original
        constant = f"<region {id(region)}>"
        self._constants[constant] = region

        def fill(template: str, **parts: Any) -> list[ast.stmt]:
            parts |= {"region": ast.Constant(constant), "outcome": _OUTCOME}
            return _Template(parts, summary.first).visit(ast.parse(template)).body  # type: ignore[no-any-return]

        if summary.is_loop and _offers_only_array_runs(statements[0], original):
            original = fill(_INNERMOST, plain=list(statements), original=original)
        exits = fill(_RAISE)
        for number, exit in reversed(list(enumerate(summary.exits))):
            tail = self._block(exit.tail)
            exits = fill(_EXIT, number=ast.Constant(number), tail=tail, otherwise=exits)
        inputs = [_input(summary, name) for name in summary.inputs]
        reads = (fill(_READ, variable=value) for value in inputs)
        writes = (
            fill(_WRITE, index=ast.Constant(index), variable=name)
            for index, name in enumerate(summary.outputs, 1)
        )
        is_long = ast.Attribute(ast.Constant(constant), "is_long", ast.Load())
        return fill(
            _OFFER,
            is_long=ast.Call(is_long, summary.bounds, []) if region.break_even else ast.Constant(1),
            inputs=ast.Tuple(inputs, ast.Load()),
            one_by_one=[stmt for read in reads for stmt in read],
            original=original,
            write_back=[stmt for write in writes for stmt in write],
            exits=exits,
        )


def _input(summary: RegionSummary, name: str) -> ast.expr:
    if name != CELLS:
        return ast.Name(name, ast.Load())
    return ast.parse(f"lambda: ({', '.join(sorted(summary.cells))})", mode="eval").body


def _offers_only_array_runs(loop: ast.stmt, rewritten: list[ast.stmt]) -> bool:
    is_innermost = sum(isinstance(node, LOOPS) for node in ast.walk(loop)) == 1
    names = (node.id for node in ast.walk(rewritten[0]) if isinstance(node, ast.Name))
    return is_innermost and _OUTCOME in names


class _Template(ast.NodeTransformer):
    """Replaces names by other names, expressions or statements, and puts the rest on one line."""

    def __init__(self, parts: Mapping[str, Any], place: ast.stmt) -> None:
        self._parts = parts
        self._place = ast.Pass(lineno=place.lineno, col_offset=place.col_offset)
        self._place.end_lineno, self._place.end_col_offset = place.lineno, place.col_offset

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Expr(ast.Name(name)):
                return self._parts[name]
            case ast.Name(name, context):
                part = self._parts[name]
                made = ast.Name(part, context) if isinstance(part, str) else copy(part)
                return ast.fix_missing_locations(ast.copy_location(made, self._place))
        return self.generic_visit(ast.copy_location(node, self._place))


def _recurring_directly(function: FunctionType, cycle: CallCycle) -> FunctionType:
    """Return a plain function's copy that avoids the cycle's kernels, or else the function."""
    constants: dict[str, object] = {}
    try:
        info = FunctionInfo(function, source_of(function, None))
        if isinstance(info.node, ast.Lambda):
            return function
        return _rebuilt(cycle.rewrite(info.node, function, constants), info, constants)
    except (CompileError, RecursionError, SyntaxError):
        return function


def _rebuilt(
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    info: FunctionInfo,
    constants: Mapping[str, object],
) -> FunctionType:
    """Return a function with a new definition. One that names no constant is the same as before."""
    function = info.function
    if not constants:
        return function
    code = _compile_in_place(node, info, constants)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__name__, made.__qualname__ = function.__name__, function.__qualname__
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _compile_in_place(
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    info: FunctionInfo,
    constants: Mapping[str, object],
) -> CodeType:
    """Compile a definition within the original's surroundings, which give its names meaning."""
    original = info.function.__code__

    class Swap(ast.NodeTransformer):
        def visit(self, old: ast.AST) -> ast.AST:
            if not isinstance(old, ast.stmt | ast.ExceptHandler | ast.match_case):
                return old
            if type(old) is type(node) and getattr(old, "lineno", None) == node.lineno:
                return node
            return self.generic_visit(old)

    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # Python has given them once already
        statements = ast.parse("\n".join(info.source.lines)).body
        around = [s for s in statements if s.lineno <= node.lineno <= (s.end_lineno or 0)]
        tree = Swap().generic_visit(ast.Module(around, []))
        assert isinstance(tree, ast.Module)
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        codes: list[CodeType] = [
            compile(tree, original.co_filename, "exec", flags, dont_inherit=True)
        ]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return _with_constants(next(code for code in codes if is_code_of(code, node)), constants)


def _with_constants(code: CodeType, constants: Mapping[str, object]) -> CodeType:
    return code.replace(
        co_consts=tuple(
            _with_constants(old, constants)
            if isinstance(old, CodeType)
            else constants.get(old, old)
            for old in code.co_consts
        )
    )
