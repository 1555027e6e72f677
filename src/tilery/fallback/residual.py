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

import ast
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from tilery.api import numpy_errors
from tilery.errors import CompileError
from tilery.fallback.array_runs import run_at
from tilery.fallback.direct_recursion import CallCycle
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.list_uses import PrivateLists
from tilery.fallback.range_bounds import hoist_bounds
from tilery.fallback.region import JitRegion
from tilery.fallback.region_summary import CELLS, RegionSummary
from tilery.options import Options
from tilery.syntax.names import LOOPS
from tilery.syntax.recompile import rebuilt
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
            return numpy_errors.under(self._options, function)
        node.body = self._block(node.body)
        cycle = CallCycle(function, partial(_recurring_directly, self._options))
        node = cycle.rewrite(node, function, self._constants)
        if self._options.error_model == "numpy":
            node = numpy_errors.rewrite(node, self._constants)
        return rebuilt(function, self._info.source, node, self._constants)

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


def _recurring_directly(options: Options, function: FunctionType, cycle: CallCycle) -> FunctionType:
    """Return a plain function's copy that avoids the cycle's kernels, or else the function."""
    constants: dict[str, object] = {}
    try:
        info = FunctionInfo(function, source_of(function, None))
        if isinstance(info.node, ast.Lambda):
            return function
        node = cycle.rewrite(info.node, function, constants)
        if options.error_model == "numpy":
            node = numpy_errors.rewrite(node, constants)
        return rebuilt(function, info.source, node, constants)
    except (CompileError, RecursionError, SyntaxError):
        return function
