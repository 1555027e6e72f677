"""All that the text says about one region: its statements, what goes in and what comes out."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from tilery.fallback.access_paths import invariant_paths, path_of
from tilery.fallback.array_runs import operands
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.list_uses import PrivateLists
from tilery.fallback.range_bounds import bounds_of, is_simple
from tilery.fallback.region_exits import RegionExit, TakeExit, cut_exits
from tilery.fallback.screening import obstacle
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import (
    LOOPS,
    NO_NAMES,
    bound_names,
    union,
)

RESULT = "<result>"  # This holds the value of a `return` that ends a run.
CELLS = "<cells>"  # This input is a function whose closure has the cells of shared variables.


class RegionSummary:
    def __init__(
        self, info: FunctionInfo, lists: PrivateLists, original: Sequence[ast.stmt]
    ) -> None:
        self.info = info
        self.first = first = original[0]
        self.last_line = original[-1].end_lineno or first.lineno
        self.is_loop = isinstance(first, LOOPS)
        if isinstance(first, ast.For | ast.While):
            body, self.exits = cut_exits(first, info.liveness)
        else:
            body, self.exits = _cut_return(original, info.liveness)
        bounds = bounds_of(info, first)
        # Simple bounds may be read twice.
        self.bounds = bounds if all(map(is_simple, bounds)) else []
        self.body = [*info.helpers_of(body, first.lineno), *body]
        self.obstacle = obstacle(info, self.body, first)

        self.assigned = bound_names(*body)
        self.shared = self.assigned & info.shared_during(original[-1])
        everything = self.assigned if info.reads_its_frame else self.assigned & info.quoted
        # These must be right at every exit.
        self.always_live = self.shared | everything
        # These must be right after an exception too. A run assigns them last, if at all.
        handled = everything if everything and info.may_go_on_after(first) else NO_NAMES
        self.exposed = self.shared | handled | self.assigned & info.liveness.on_exception[first]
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

    def _is_passed(self, name: str) -> bool:
        """Return whether a name is an input. The kernel looks up other globals for itself."""
        info = self.info
        value = info.global_value(ast.Name(name))
        # A bound's name may be no identifier.
        is_variable = name in info.variables or not name.isidentifier()
        return is_variable or isinstance(value, np.ndarray | list)


def _cut_return(
    run: Sequence[ast.stmt], liveness: Liveness
) -> tuple[list[ast.stmt], list[RegionExit]]:
    """Return a run of statements that ends in its one exit, and that exit."""
    *body, last = run
    if isinstance(last, ast.Return) and last.value:
        assignment = ast.copy_location(
            ast.Assign([ast.Name(RESULT, ast.Store())], last.value), last
        )
        tail = ast.copy_location(ast.Return(ast.Name(RESULT, ast.Load())), last)
        # What a `finally` reads is live on an exception too.
        exit = RegionExit([ast.fix_missing_locations(tail)], liveness.on_exception[last] | {RESULT})
        return [*body, ast.fix_missing_locations(assignment), TakeExit.by(0, last)], [exit]
    return [*run, TakeExit.by(0, last)], [RegionExit((), liveness.after[last])]
