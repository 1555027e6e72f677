"""Outline a region: make a function of its statements, for the compiler.

    for i in range(n):              def region(a, n, `self.total`):
        self.total += a[i]    ->        for i in range(n):
                                            `self.total` += a[i]
                                        return 0, `self.total`

The function takes the variables and places that it reads, and returns the number of its exit and
the outputs. Its nodes keep their positions, so that errors, remarks and debuggers show true lines.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any, TypeVar

import numpy as np

from tilery.abi.exit_tests import references_in
from tilery.abi.references import Reference
from tilery.fallback.access_paths import AccessPath, path_of
from tilery.fallback.bailout import Bailout
from tilery.fallback.list_uses import only_read, traversed, unpacking
from tilery.fallback.places import Missing
from tilery.fallback.region_exits import TakeExit, blocks_of
from tilery.fallback.region_summary import RegionSummary
from tilery.fallback.reloading import Reloader
from tilery.fallback.waiting import Waits
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import NO_NAMES, Names, bindings, bound_names, own_nodes, read_names

# Parameters that follow the region's own.
MISSING_NAME, JOURNAL_NAME = "<missing>", "<journal>"
NOTE_NAME, ATTACH_NAME, LATEST_NAME = "<note>", "<attach>", "<latest>"

_Node = TypeVar("_Node", bound=ast.AST)


@dataclass(frozen=True)
class OutlinedRegion:
    function: FunctionType
    parameters: tuple[str, ...]
    stored: tuple[str, ...]  # These places are assigned.
    # These are the summary's outputs, then `stored`, then the collected lists.
    outputs: tuple[str, ...]
    # These are the journal's rows: the tests, the variables that are watched, those that are
    # linked because they are assigned, and the rest.
    journalled: tuple[str, ...]
    tests: Mapping[str, FunctionType]  # Each takes the places that it reads, by name.
    tested: tuple[Reference, ...]  # The tests read these globals too.
    watched: tuple[str, ...]
    linked: tuple[str, ...]
    flags: Names  # The kernel itself tests these, so they must be numbers.
    lists: Mapping[str, bool]  # These parameters come packed. Each maps to whether it is traversed.
    # For `resuming`, these are the function's first statements, the rest with no reloads in them,
    # and the tests' expressions.
    prologue: Sequence[ast.stmt]
    statements: Sequence[ast.stmt]
    expressions: Mapping[str, ast.expr]


def outline(
    summary: RegionSummary, depths: Mapping[AccessPath, int], kinds: Mapping[str, object]
) -> OutlinedRegion:
    """Return the region as a function. Raises Bailout if it cannot be one.

    `depths` tells how many steps of each path lead to its place, on this occasion. `kinds` has the
    class of each input and place, where that is an array's, a list's or `Missing`.
    """
    unbound, arrays, lists = (
        frozenset(name for name in kinds if kinds[name] is cls)
        for cls in (Missing, np.ndarray, list)
    )
    renamer = _PlacePromoter(summary, depths)
    body = [renamer.visit(stmt) for stmt in deepcopy(summary.body)]
    places = {str(path.prefix(depth)) for path, depth in depths.items() if depth}
    assigned = bound_names(*body)
    stored = assigned & places
    variables = summary.globals | summary.cells
    shared = (variables & summary.info.variables) | places
    local = frozenset(summary.inputs) - variables
    waits = Waits(body, shared if summary.is_loop else NO_NAMES, local, arrays, lists)
    if waits.flag_lists:
        raise Bailout(f"it waits for other code to change the list '{min(waits.flag_lists)}'")
    containers = arrays | lists
    read = Liveness(body).at_entry & places.union(summary.inputs, waits.tests) - summary.unpassed
    if missing := read & unbound & (places | summary.info.globals_declared | (read - assigned)):
        raise Bailout(f"'{min(missing)}' may be read, and has no value")

    collected = summary.collected
    parameters = tuple(sorted(read - unbound - collected))
    lists = only_read(summary.info, body, lists.intersection(parameters))
    lists = NO_NAMES if summary.takes_objects else lists
    outputs = (*summary.outputs, *sorted(stored), *sorted(collected))
    exposed = (summary.exposed | stored) - _updated_in_place(body, arrays)
    # A run assigns last, so it needs a note only of a number that it updates in shared storage.
    noted = exposed if summary.is_loop else (exposed & shared & read) - containers
    linked = (noted & shared) - containers
    # A flag may announce any other value.
    watched = (shared if waits.flags else waits.bounds).intersection(parameters)
    watched -= assigned | containers
    links = (*waits.tests, *sorted(watched), *sorted(linked))
    journalled = (*links, *sorted(noted - linked))
    # MISSING cannot stand in for a variable that may be read while it is unbound; a copy can.
    copies = {name: f"<{name}>" for name in read & unbound if name in outputs}
    start = [
        _assign(copies.get(name, name), _load(MISSING_NAME))
        for name in outputs
        if name not in parameters and name not in collected
    ]
    start += (_assign(name, ast.List([], ast.Load())) for name in sorted(collected))
    start += (_assign(name, unpacking(name)) for name in sorted(lists))
    kept = summary.always_live | stored | collected
    lives = [(exit.live | kept) - linked for exit in summary.exits]
    results = [
        [copies.get(name, name) if name in live else MISSING_NAME for name in outputs]
        for live in lives
    ]
    completed = _ExitFiller(results, journalled, copies).block(deepcopy(body))
    prologue, statements = start.copy(), deepcopy(completed) if linked else []
    if links:
        reloaded = frozenset(links).intersection(parameters)
        latest = partial(_journal_call, LATEST_NAME, journalled)
        completed = Reloader(waits, linked, reloaded, latest, _is_note).block(completed)
        arguments = [_load(JOURNAL_NAME), ast.Constant(len(links))]
        start.append(ast.Expr(ast.Call(_load(ATTACH_NAME), arguments, [])))
    extra = (NOTE_NAME, ATTACH_NAME, LATEST_NAME, JOURNAL_NAME) if journalled else ()
    function = define(summary, (*parameters, MISSING_NAME, *extra), [*start, *completed])
    tests = {
        name: define(summary, sorted(read_names(test) & shared), [ast.Return(test)])
        for name, test in waits.tests.items()
    }
    tested = (x for test in waits.tests.values() for x in references_in(function, test))
    traversals = {name: name in traversed(body) for name in lists}
    return OutlinedRegion(
        function,
        parameters,
        tuple(sorted(stored)),
        outputs,
        journalled,
        tests,
        tuple(x for x in tested if x.name not in shared),
        tuple(sorted(watched)),
        tuple(sorted(linked)),
        waits.flags.intersection(watched),
        traversals,
        prologue,
        statements,
        waits.tests,
    )


def _journal_call(function: str, journalled: Sequence[str], name: str) -> ast.expr:
    index = ast.Constant(journalled.index(name))
    return ast.Call(
        _load(function), [_load(JOURNAL_NAME), index, ast.Constant(name), _load(name)], []
    )


def _is_note(stmt: ast.stmt) -> bool:
    return NOTE_NAME in read_names(stmt)


def _updated_in_place(body: Sequence[ast.stmt], arrays: Names) -> Names:
    """Return the arrays whose variables are only ever assigned by `+=` and the like."""
    updates = {node.target for node in own_nodes(*body) if isinstance(node, ast.AugAssign)}
    return arrays - {name for name, node in bindings(*body) if node not in updates}


class _PlacePromoter(ast.NodeTransformer):
    """Turns each place into a variable, named as the place is written."""

    def __init__(self, summary: RegionSummary, depths: Mapping[AccessPath, int]) -> None:
        self._info = summary.info
        self._places = {path.prefix(depth) for path, depth in depths.items() if depth}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute | ast.Subscript):
            if (path := path_of(self._info, node)) in self._places:
                return ast.copy_location(ast.Name(str(path), node.ctx), node)
            if isinstance(node, ast.Attribute):
                node.attr = self._info.mangled(node.attr)
        return self.generic_visit(node)


class _ExitFiller:
    """Fills in what each exit returns, and adds the notes and copies that follow assignments."""

    def __init__(
        self, results: Sequence[Sequence[str]], journalled: Sequence[str], copies: Mapping[str, str]
    ) -> None:
        self._results, self._journalled, self._copies = results, journalled, copies

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [new for stmt in body for new in self._statement(stmt)]

    def _statement(self, stmt: ast.stmt) -> list[ast.stmt]:
        match stmt:
            case TakeExit(ast.Constant(int(number)) as first):
                items = [first, *map(_load, self._results[number])]
                return [_at(ast.Return(ast.Tuple(items, ast.Load())), stmt)]
            case ast.For(target, head, body, orelse):
                stmt.body = [*self._after(target, stmt), *self.block(body)]
            case ast.If(head, body, orelse) | ast.While(head, body, orelse):
                stmt.body = self.block(body)
            case ast.Try() | ast.With() | ast.Match():
                return [self._clauses(stmt)]
            case ast.AnnAssign(value=None):
                return [stmt]
            case _:
                return [stmt, *self._after(stmt, stmt)]
        if self._after(head, stmt):
            raise Bailout(f"the `:=` on line {head.lineno} assigns a variable that is needed later")
        stmt.orelse = self.block(orelse)
        return [stmt]

    def _clauses(self, node: Any) -> Any:
        """Fill in a `try`, a `with` or a `match`, or one of its clauses."""
        blocks = dict(blocks_of(node))
        inside = {inner for block in blocks.values() for inner in block}
        if needed := bound_names(node, but=inside).intersection((*self._copies, *self._journalled)):
            raise Bailout(f"'{min(needed)}' is bound by a clause, and is needed later")
        for field, block in blocks.items():
            has_clauses = field in ("handlers", "cases")
            setattr(
                node, field, list(map(self._clauses, block)) if has_clauses else self.block(block)
            )
        return node

    def _after(self, binder: ast.AST, place: ast.stmt) -> list[ast.stmt]:
        added: list[ast.stmt] = []
        for name in sorted(bound_names(binder)):
            if name in self._copies:
                added.append(_assign(self._copies[name], _load(name)))
            if name in self._journalled:
                added.append(ast.Expr(_journal_call(NOTE_NAME, self._journalled, name)))
        return [_at(stmt, place) for stmt in added]


def define(summary: RegionSummary, parameters: Sequence[str], body: list[ast.stmt]) -> FunctionType:
    info = summary.info
    node = ast.parse("def region(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.body = info.function.__code__.co_name, body
    node.args.args = [ast.arg(name) for name in parameters]
    module = compile(ast.Module([_at(node, summary.first)], []), info.source.file, "exec", 0, True)
    code = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
    function = FunctionType(code, info.function.__globals__)
    vars(function)["__tilery_source__"] = replace(info.source, node=node, is_region=True)
    return function


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _at(node: _Node, place: ast.stmt) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, place))
