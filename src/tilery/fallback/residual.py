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
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, partial
from types import FunctionType
from typing import Any

from tilery.api import numpy_errors
from tilery.errors import CompileError
from tilery.fallback.array_runs import run_at
from tilery.fallback.call_sites import CallRewriter
from tilery.fallback.direct_recursion import CallCycle
from tilery.fallback.following import CallSite, Follower
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.list_uses import PrivateLists
from tilery.fallback.range_bounds import hoist_bounds
from tilery.fallback.region import JitRegion
from tilery.fallback.region_summary import CELLS, TRIPS, RegionSummary
from tilery.fallback.resumable_loops import POSITION, ResumableLoop, is_resumable
from tilery.fallback.scope import Scope
from tilery.fallback.stretches import ResumableRegion
from tilery.options import Options
from tilery.syntax.names import LOOPS
from tilery.syntax.recompile import rebuilt
from tilery.syntax.source import source_of

# No source can name these variables. The first is deleted before any of the user's code runs.
_OUTCOME, _CURSOR = "<outcome>", "<cursor {}>"

_COUNT = "ledger.calls += 1"
_GATHER = """
try:
    outcome = inputs
except region.Unbound:
    outcome = ()
    one_by_one
"""
_OFFER = """
outcome = None
if region.is_open and is_long and (next_(backoff.turns) or has_grown):
    gather
    outcome = region.enter(outcome)
if outcome is None:
    del outcome
    original
else:
    results
"""
_RESUME = """
if whole.has_failed and region.is_open and next_(backoff.turns):
    cursor = region.start(operands)
    try:
        while cursor.goes_on():
            if cursor.is_due:
                gather
                outcome = cursor.enter(outcome)
                if outcome is None:
                    del outcome
                    continue
                results
                break
            for target in iterable:
                body
            else:
                continue
            break
        else:
            orelse
    finally:
        del cursor
else:
    original
"""
_TEST = """
if not test:
    cursor.finish()
    continue
"""
# These test a loop's length, and for ints call no Python function.
_IS_LONG = {
    1: "stop > region.short if type_(stop) is int_ else region.is_long(stop)",
    2: "stop - start > region.short if type_(stop) is type_(start) is int_ else "
    "region.is_long(start, stop)",
    3: "region.is_long(start, stop, step)",
}
_HAS_GROWN = {
    1: "type_(stop) is int_ and stop > region.long",
    2: "type_(stop) is type_(start) is int_ and stop - start > region.long",
}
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
    """Calls are followed only if there is a `follower`."""

    def __init__(self, info: FunctionInfo, scope: Scope, follower: Follower | None) -> None:
        # The key is a region's first statement and its length.
        self.regions: dict[tuple[ast.stmt, int], JitRegion] = {}
        self._info, self._scope, self._follower = info, scope, follower
        self._lists = PrivateLists(info)
        self._calls = follower and CallRewriter(info, scope, follower, self._constant)
        self._cycle: CallCycle | None = None
        self._inner: dict[ast.stmt, ResidualBuilder | None] = {}
        self._hoisted: dict[ast.stmt, tuple[list[ast.stmt], ast.stmt]] = {}
        self._constants: dict[str, object] = {}

    def function(self) -> FunctionType:
        """Return the residual function with the offers that are open, or else the original."""
        function, node = self._info.function, copy(self._info.node)
        options = self._scope.options
        self._constants.clear()
        if isinstance(node, ast.Lambda):
            if options.error_model == "numpy":
                return numpy_errors.under(options, function)
            node.body = self._followed(node.body)
            return rebuilt(function, self._info.source, node, self._constants)
        if not (self._cycle or self._scope.is_followed):
            self._cycle = CallCycle(
                function, partial(_recurring_directly, options), self._namesake()
            )
            if self._calls:
                self._calls.skipped = self._cycle.names
        node.body = self._block(node.body)
        if not self._scope.is_followed and any(offer.is_open for offer in self._scope.offers):
            parts = {"ledger": self._constant(self._scope.ledger)}
            node.body[:0] = _Template(parts, node.body[0]).visit(ast.parse(_COUNT)).body
        if self._cycle:
            node = self._cycle.rewrite(node, function, self._constants)
        if options.error_model == "numpy":
            node = numpy_errors.rewrite(node, self._constants)
        return rebuilt(function, self._info.source, node, self._constants)

    def _namesake(self) -> Callable[[Any], Any]:
        """Return what follows the calls that look as if they might recur, and do not."""
        if not self._follower:
            return lambda callee: callee
        site = cache(partial(CallSite, self._scope, self._follower, self._info.node.lineno))
        return lambda callee: site().follow(callee) if site().is_open else callee

    def _constant(self, value: object) -> ast.expr:
        self._constants[key := f"<constant {id(value)}>"] = value
        return ast.Constant(key)

    def _followed(self, node: Any) -> Any:
        return self._calls.rewrite(node) if self._calls else node

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        while body:
            # The `return` that ends a run is not part of the source.
            run = run_at(self._info, body) if body[0] in self._info.liveness.before else ()
            if isinstance(body[0], LOOPS):
                if body[0] not in self._hoisted:
                    self._hoisted[body[0]] = hoist_bounds(self._info, body[0])
                assignments, loop = self._hoisted[body[0]]
                rewritten += [*map(self._inside, assignments), *self._loop(loop)]
            elif len(run) > 1:
                singly = [new for stmt in run for new in self._block([stmt])]
                rewritten += self._offer(self._region(run), singly)
            elif run:
                rewritten += self._offer(self._region(body[:1]), [self._inside(body[0])])
            else:
                rewritten.append(self._inside(body[0]))
            body = body[len(run) or 1 :]
        return rewritten

    def _inside(self, node: Any) -> Any:
        """Return a copy of a node, with its blocks and its calls rewritten."""
        if isinstance(node, ast.FunctionDef) and (inner := self._inner_builder(node)):
            rewritten = copy(node)
            rewritten.body = inner._block(node.body)
            return rewritten
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return node
        node = copy(node)
        for field, value in ast.iter_fields(node):
            if field in ("body", "orelse", "finalbody"):
                setattr(node, field, self._block(value))
            elif field in ("handlers", "cases"):
                setattr(node, field, [*map(self._inside, value)])
            elif field != "annotation":
                setattr(node, field, self._followed(value))
        return node

    def _inner_builder(self, node: ast.FunctionDef) -> ResidualBuilder | None:
        if node not in self._inner:
            info = self._info.inner(node)
            inner = ResidualBuilder(info, self._scope, self._follower) if info else None
            self._inner[node] = inner
            if inner:
                inner.regions, inner._constants = self.regions, self._constants
                if inner._calls and self._calls:
                    inner._calls.skipped = self._calls.skipped
        return self._inner[node]

    def _region(self, statements: Sequence[ast.stmt], *, may_cut: bool = False) -> JitRegion:
        key = statements[0], len(statements)
        if key not in self.regions:
            summary = RegionSummary(self._info, self._lists, statements)
            self.regions[key] = JitRegion(summary, self._scope, may_cut=may_cut)
        return self.regions[key]

    def _loop(self, loop: Any) -> list[ast.stmt]:
        """Return code that offers a loop whole, and failing that in stretches."""
        may_resume, is_new = is_resumable(self._info, loop), (loop, 1) not in self.regions
        whole, plain = self._region([loop], may_cut=not may_resume), self._inside(loop)
        if may_resume and is_new:
            resumable = ResumableLoop(self._info, loop)
            summary = RegionSummary(self._info, self._lists, [loop], resumable)
            rest = ResumableRegion(whole, resumable, summary)
            whole.rest = rest if rest.is_open else None
        region = whole.rest
        if not (isinstance(region, ResumableRegion) and region.is_open):
            return self._offer(whole, [plain])
        cursor = ast.Name(_CURSOR.format(f"{loop.lineno}:{loop.col_offset}"), ast.Load())
        fill = partial(self._fill, region, cursor=cursor.id)
        if isinstance(loop, ast.For):
            target, body = plain.target, plain.body
            iterable = region.loop.iterable(loop.iter, cursor)
        else:
            target, body = f"{cursor.id}'", [*fill(_TEST, test=plain.test), *plain.body]
            iterable = fill("cursor.items(0)")[0].value  # type: ignore[attr-defined]
        resumed = fill(
            _RESUME,
            whole=self._constant(whole),
            operands=self._followed(region.loop.operands),
            gather=self._gather(region, cursor),
            results=self._results(region),
            target=target,
            iterable=iterable,
            body=body,
            orelse=plain.orelse,
            original=[plain],
        )
        return self._offer(whole, resumed)

    def _fill(self, region: JitRegion, template: str, **parts: Any) -> list[ast.stmt]:
        # Any builtin may be shadowed in the user's function.
        objects = {
            "region": region,
            "backoff": region.backoff,
            "next_": next,
            "type_": type,
            "int_": int,
        }
        parts |= {name: self._constant(x) for name, x in objects.items()} | {"outcome": _OUTCOME}
        return _Template(parts, region.summary.first).visit(ast.parse(template)).body  # type: ignore[no-any-return]

    def _offer(self, region: JitRegion, original: list[ast.stmt]) -> list[ast.stmt]:
        """Return code that enters a region, and runs `original` on a bailout."""
        if not region.is_open:
            return original
        return self._fill(
            region,
            _OFFER,
            is_long=self._test_length(region, _IS_LONG, otherwise=True),
            has_grown=self._test_length(region, _HAS_GROWN, otherwise=False),
            gather=self._gather(region),
            original=original,
            results=self._results(region),
        )

    def _test_length(
        self, region: JitRegion, tests: Mapping[int, str], *, otherwise: bool
    ) -> ast.expr:
        if len(bounds := region.summary.bounds) not in tests:
            return ast.Constant(otherwise)
        names = ("start", "stop", "step") if bounds[1:] else ("stop",)
        parts = dict(zip(names, bounds, strict=False))
        return self._fill(region, tests[len(bounds)], **parts)[0].value  # type: ignore[attr-defined, no-any-return]

    def _gather(self, region: JitRegion, cursor: ast.expr | None = None) -> list[ast.stmt]:
        inputs = [_input(region, name, cursor) for name in region.summary.inputs]
        reads = [stmt for value in inputs for stmt in self._fill(region, _READ, variable=value)]
        return self._fill(region, _GATHER, inputs=ast.Tuple(inputs, ast.Load()), one_by_one=reads)

    def _results(self, region: JitRegion) -> list[ast.stmt]:
        """Return code that takes over a region's outputs, and goes on from its exit."""
        summary, fill = region.summary, partial(self._fill, region)
        exits = fill(_RAISE)
        for number, exit in reversed(list(enumerate(summary.exits))):
            tail = self._block(exit.tail)
            exits = fill(_EXIT, number=ast.Constant(number), tail=tail, otherwise=exits)
        writes = (
            fill(_WRITE, index=ast.Constant(index), variable=name)
            for index, name in enumerate(summary.outputs, 1)
            if name not in (TRIPS, POSITION)
        )
        return [*(stmt for write in writes for stmt in write), *exits]


def _input(region: JitRegion, name: str, cursor: ast.expr | None) -> ast.expr:
    if name == CELLS:
        cells: list[ast.expr] = [ast.Name(x, ast.Load()) for x in sorted(region.summary.cells)]
        return ast.Lambda(
            ast.arguments([], [], None, [], [], None, []), ast.Tuple(cells, ast.Load())
        )
    if name == TRIPS:
        return ast.Constant(0.0)
    if cursor and name.startswith("<"):
        return ast.Subscript(
            ast.Attribute(cursor, "inputs", ast.Load()), ast.Constant(name), ast.Load()
        )
    return ast.Name(name, ast.Load())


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
                if isinstance(part, list) or hasattr(part, "lineno"):
                    return part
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
