"""Pairs the statements of another tool's JSCoP file with those of a nest.

The tool has its own names, and divides a loop's body in its own way. So only the depth of each
statement, and the number of array elements that it writes, can be compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import islpy as isl

from tilery.ir.expressions import Expr
from tilery.polyhedral.jscop import Jscop
from tilery.polyhedral.scop import Statement
from tilery.polyhedral.verbs import with_ties_in_source_order
from tilery.syntax.schedules import JscopFile

_OUT = isl.dim_type.out
_MAX_STATEMENTS = 100  # This bounds the search's depth.


def aligned_times(
    model: Jscop, saved: JscopFile, *, inlined: bool
) -> list[tuple[Expr, ...]] | None:
    """Return each statement's time in the file, or None if the file has another shape.

    The file lacks the nest's outermost loop. If producers were `inlined`, it may still have them.
    Raise MalformedError if a schedule is no function.
    """
    ours = model.scop.statements
    depths = [model.given_domain(given).dim(isl.dim_type.set) for given in saved.statements]
    touches = [
        [(kind, to.get_tuple_name(_OUT)) for kind, to in model.given_touches(x) if to.dim(_OUT)]
        for x in saved.statements
    ]
    writes = [[array for kind, array in own if kind == "write"] for own in touches]

    def may_be_absent(given: int) -> bool:
        later = {array for own in touches[given + 1 :] for kind, array in own if kind == "read"}
        return not writes[given] or (inlined and later.issuperset(writes[given]))

    @cache
    def owners(start: int, given: int) -> tuple[int, ...] | None:
        """Return the file's statement for each of ours from `start` on."""
        if given == len(depths):
            return () if start == len(ours) else None
        for stop in (*range(start + 1, len(ours) + 1), start):
            group = ours[start:stop]
            fits = (
                _is_group(group, depths[given], len(writes[given]))
                if group
                else may_be_absent(given)
            )
            if fits and (rest := owners(stop, given + 1)) is not None:
                return (given,) * (stop - start) + rest
        return None

    found: Sequence[int] | None = range(len(ours))
    if depths != [len(stmt.loops) - 1 for stmt in ours]:
        found = owners(0, 0) if len(depths) <= _MAX_STATEMENTS else None
    if not found:
        return None
    pairs = zip(ours, found, strict=True)
    times = [model.time(saved.statements[n].schedule, stmt, depths[n], 1) for stmt, n in pairs]
    return times if len(set(found)) == len(ours) else with_ties_in_source_order(times, model.scop)


def _is_group(group: Sequence[Statement], depth: int, writes: int) -> bool:
    """Return whether the statements share their loops, and write so many elements of arrays."""
    stores = {x for stmt in group for x in stmt.accesses if x.write and x.subscripts}
    return len(stores) == writes and all(
        stmt.loops == group[0].loops and len(stmt.loops) == depth + 1 for stmt in group
    )
