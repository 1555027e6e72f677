"""All that the text says about one region: its statements, what goes in and what comes out."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from copy import copy

import numpy as np

from tilery.fallback.access_paths import AccessPath, invariant_paths, path_of
from tilery.fallback.array_runs import operands
from tilery.fallback.cold_branches import Branch, branch_at, replace_branches
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.list_uses import PrivateLists
from tilery.fallback.range_bounds import bounds_of, is_simple
from tilery.fallback.region_exits import RegionExit, SideExit, TakeExit, cut_exits, cut_return
from tilery.fallback.resumable_loops import ResumableLoop
from tilery.fallback.screening import obstacle
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import (
    LOOPS,
    NO_NAMES,
    bound_names,
    own_nodes,
    union,
)

TRIPS = "<trips>"  # This counts the iterations of a `while`. It is a float, which cannot overflow.
CELLS = "<cells>"  # This input is a function whose closure has the cells of shared variables.


class RegionSummary:
    def __init__(
        self,
        info: FunctionInfo,
        lists: PrivateLists,
        original: Sequence[ast.stmt],
        resumable: ResumableLoop | None = None,
    ) -> None:
        self.info = info
        self.first = first = original[0]
        self.last_line = original[-1].end_lineno or first.lineno
        self.is_loop = isinstance(first, LOOPS)
        self.is_resumable = bool(resumable)
        self.counter = ""  # This variable is an output that tells how far the loop has got.
        self._side_exits: dict[Branch, int] = {}
        if resumable:
            body, self.exits, self.counter = resumable.body, resumable.exits, resumable.counter
            file = info.source.file
            self._side_exits = {branch_at(file, x): n for x, n in resumable.side_exits.items()}
        elif isinstance(first, ast.For | ast.While):
            body, self.exits = cut_exits(first, info.liveness)
        else:
            body, self.exits = _cut_run(original, info.liveness)
        if isinstance(body[0], ast.While) and not resumable:
            self.counter = TRIPS
            count = ast.AugAssign(ast.Name(TRIPS, ast.Store()), ast.Add(), ast.Constant(1.0))
            body[0].body.insert(0, ast.fix_missing_locations(ast.copy_location(count, first)))
        self._own = body
        self.takes_objects = False  # It has no places, and its objects get shadows.
        self.unpassed = NO_NAMES  # The kernel looks these inputs up for itself.
        self.cold_branches: tuple[Branch, ...] = ()  # The frontend makes limits of these.
        self.has_limits_of_its_own = False  # Some of them are in `body`, and not in its helpers.
        self.sequence = _sequence_of(info, first.iter) if isinstance(first, ast.For) else None
        bounds = [] if resumable else bounds_of(info, first)
        # Simple bounds may be read twice.
        self.bounds = bounds if all(map(is_simple, bounds)) else []
        self.body = [*info.helpers_of(body, first.lineno), *body]
        self.obstacle = obstacle(info, self.body, first)

        self.assigned = bound_names(*body)
        self.shared = self.assigned & info.shared_during(original[-1])
        everything = self.assigned if info.reads_its_frame else self.assigned & info.quoted
        # These must be right at every exit.
        counters = frozenset([self.counter] if self.counter else ())
        self.always_live = self.shared | everything | counters
        # These must be right after an exception too. A run assigns them last, if at all.
        handled = everything if everything and info.may_go_on_after(first) else NO_NAMES
        self.exposed = self.shared | handled | self.assigned & info.liveness.on_exception[first]
        self.exposed |= counters if resumable else NO_NAMES
        live = self.always_live | self.exposed | union(exit.live for exit in self.exits)
        self.outputs = tuple(sorted(self.assigned & live))

        self.collected = lists.collected_by(body, first) if self.is_loop else NO_NAMES

        self.paths = invariant_paths(info, self.body, self.collected)
        needed = Liveness(self.body).at_entry
        roots = union(path.variables for path in self.paths)
        inputs = roots.union(self.collected, filter(self._is_passed, needed))
        # Other code can reach these variables: they are globals, or else have cells.
        undeclared = filter(str.isidentifier, inputs - info.variables)
        self.globals = ((inputs | self.shared) & info.globals_declared).union(undeclared)
        seen = inputs & info.shared_during(original[-1]) if self.is_loop else NO_NAMES
        self.cells = (self.shared | seen) - self.globals
        self.inputs = tuple(sorted(inputs | ({CELLS} if self.cells else NO_NAMES)))
        self.operands = {
            (str(operand), dropped)
            for node, dropped in operands(info, original)
            if (operand := path_of(info, node))
        }

    @property
    def iteration(self) -> Sequence[ast.AST]:
        """The statements of a run, or what a loop does each time."""
        loop = self._own[0]
        if isinstance(loop, ast.While):
            return [loop.test, *loop.body]
        return loop.body if isinstance(loop, ast.For) else self._own

    def without(self, branches: Collection[Branch]) -> RegionSummary:
        """Return a copy that leaves these branches to the interpreter, and is entered alike."""
        info, made = self.info, copy(self)

        def substitute(stmt: ast.stmt) -> ast.stmt | None:
            branch = branch_at(info.source.file, stmt)
            if branch not in branches:
                return None
            if branch in self._side_exits:
                number = self._side_exits[branch]
                ends = (ast.Break, ast.Return, ast.Raise)
                may_end = any(isinstance(x, ends) for x in own_nodes(*self.exits[number].tail))
                return (TakeExit if may_end else SideExit).by(number, stmt)
            made.has_limits_of_its_own = True
            return ast.copy_location(ast.Pass(), stmt)

        made._own = replace_branches(self._own, substitute)
        helpers = replace_branches(info.helpers_of(made._own, self.first.lineno), substitute)
        made.body = [*helpers, *made._own]
        made.cold_branches = tuple(sorted(x for x in branches if x not in self._side_exits))
        made.obstacle = obstacle(info, made.body, self.first)
        paths = invariant_paths(info, made.body, self.collected)
        made.paths = {path: writes for path, writes in paths.items() if path in self.paths}
        assigned = bound_names(*made._own)
        made.shared, made.exposed = self.shared & assigned, self.exposed & assigned
        return made

    def with_objects(self) -> RegionSummary:
        """Return a copy that is entered alike, and whose kernel is given the objects themselves."""
        made = copy(self)
        made.takes_objects, made.paths = True, {}
        made.unpassed = frozenset(name for name in self.inputs if not self._is_passed(name))
        return made

    def _is_passed(self, name: str) -> bool:
        """Return whether a name is an input. The kernel looks up other globals for itself."""
        info = self.info
        value = info.global_value(ast.Name(name))
        # A bound's name may be no identifier.
        is_variable = name in info.variables or not name.isidentifier()
        return is_variable or isinstance(value, np.ndarray | list)


def _cut_run(
    run: Sequence[ast.stmt], liveness: Liveness
) -> tuple[list[ast.stmt], list[RegionExit]]:
    """Return a run of statements that ends in its one exit, and that exit."""
    *body, last = run
    if isinstance(last, ast.Return) and last.value:
        assignment, exit = cut_return(last, liveness)
        return [*body, assignment, TakeExit.by(0, last)], [exit]
    return [*run, TakeExit.by(0, last)], [RegionExit((), liveness.after[last])]


def _sequence_of(info: FunctionInfo, iterable: ast.expr) -> AccessPath | None:
    """Return the path to something that is as long as the iterable, if there is one."""
    match iterable:
        case ast.Call(ast.Attribute(holder, "items" | "keys" | "values"), []):
            return path_of(info, holder)
        case ast.Call(ast.Name("enumerate" | "zip" | "reversed"), [first, *_]):
            return _sequence_of(info, first)
    return path_of(info, iterable)
