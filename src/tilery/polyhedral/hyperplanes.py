"""Finds hyperplanes: new loops that no dependence runs against.

Such loops may be interchanged and tiled at will. The search is Tilery's own, over a short list of
candidates for each statement. isl's scheduler solves integer programs whose numbers can grow
without limit, and isl's count of operations does not bound the time that this takes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product

from tilery.analysis.integers.boxes import box_of, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions
from tilery.ir.build import add, mul, sub
from tilery.ir.expressions import Expr
from tilery.polyhedral.dependences import Dependences, Distances
from tilery.polyhedral.scop import Loop, Statement

MAX_TRIALS = 500  # One search gives up after it has tried so many partial hyperplanes.
_MAX_SHIFT = 20
_MAX_SKEWED_PLANES = 2  # A counter is skewed by at most so many of the hyperplanes before it.

_Values = Mapping[Statement, Expr]


@dataclass(frozen=True)
class Hyperplane:
    """A new loop, given by its counter's value for each statement."""

    values: _Values
    parallel: bool  # Whether every dependence stays within one iteration of it.

    def loop_of(self, stmt: Statement) -> Loop | None:
        """Return the statement's own loop that this hyperplane is, or None if it is skewed."""
        terms = Linear.of(self.values[stmt]).terms
        along = [loop for loop in stmt.loops if loop.var in terms]
        return along[0] if len(along) == 1 and abs(terms[along[0].var]) == 1 else None


def permutable_band(
    dependences: Dependences, main: Statement, max_skew: int = 0
) -> list[Hyperplane]:
    """Return a hyperplane for each loop around `main` that has one, outermost first.

    Any other statement runs at a counter of its own, or at an end of the loop, plus a constant.
    Where that fails, earlier hyperplanes are added, each up to `max_skew` times.
    """
    search = _HyperplaneSearch(dependences, _MAX_SHIFT)
    band: list[Hyperplane] = []
    for loop in main.loops:
        earlier = band[-_MAX_SKEWED_PLANES:]
        for factors in sorted(product(range(max_skew + 1), repeat=len(earlier)), key=sum):
            candidates = {}
            for stmt in (main, *dependences.scop.statements):
                own = _candidates(stmt, loop, main)
                skews = [mul(x.values[stmt], n) for x, n in zip(earlier, factors, strict=True)]
                candidates[stmt] = [tidy(reduce(add, skews, value)) for value in own]
            if plane := search.run(candidates, True) or search.run(candidates, False):
                band.append(plane)
                break
    return band


def _candidates(stmt: Statement, loop: Loop, main: Statement) -> list[Expr]:
    """Return the iterations of `main`'s loop at which a statement might run, likeliest first."""
    if loop in stmt.loops:
        return [loop.var]
    foreign = [x.var for x in main.loops if x not in stmt.loops]
    span = box_of(x.node for x in main.loops)[loop.var]
    ends = sub(loop.node.start, 1), loop.node.stop, sub(span.start, 1), span.stop
    own = [x.var for x in reversed(stmt.loops) if x not in main.loops]
    known = [end for end in ends if not any(mentions(counter, end) for counter in foreign)]
    return list(dict.fromkeys([*own, *known, *reversed(stmt.counters)]))


def hyperplane_through(
    dependences: Dependences, given: _Values, first: Expr, parallel: bool = False
) -> Hyperplane | None:
    """Return a hyperplane with the given values, or None.

    Each other statement runs at `first`, or at a counter of its own.
    """
    candidates = {stmt: [value] for stmt, value in given.items()}
    for stmt in dependences.scop.statements:
        candidates.setdefault(stmt, [first, *reversed(stmt.counters)])
    return _HyperplaneSearch(dependences, 0).run(candidates, parallel)


class _HyperplaneSearch:
    """Backtracks over the statements' candidates, and shifts statements where that is needed."""

    def __init__(self, dependences: Dependences, max_shift: int) -> None:
        self._all, self._max_shift = dependences.all, max_shift
        self._distances: Callable[..., Distances] = cache(dependences.distances)

    def run(
        self, candidates: Mapping[Statement, Sequence[Expr]], parallel: bool
    ) -> Hyperplane | None:
        statements = list(candidates)
        waiting: list[dict[Statement, Expr]] = [{}]
        for _ in range(MAX_TRIALS):
            if not waiting:
                break
            values = waiting.pop()
            if (shifts := self._shifts(values, parallel)) is None:
                continue
            if len(values) == len(statements):
                shifted = {
                    s: tidy(add(v, shifts[s])) if shifts[s] else v for s, v in values.items()
                }
                return Hyperplane(shifted, parallel)
            stmt = statements[len(values)]
            waiting += ({**values, stmt: value} for value in reversed(candidates[stmt]))
        return None

    def _shifts(self, values: _Values, parallel: bool) -> dict[Statement, int] | None:
        """Return the least constants that make no distance negative, or None if there are none."""
        gaps = []  # In each, the second statement's shift is at least the first's plus the number.
        for found in self._all:
            source, target = found.source, found.target
            if source not in values or target not in values:
                continue
            span = self._distances(found, values[source], values[target])
            if span.least is None or (parallel and span.greatest != span.least):
                return None
            gaps.append((source, target, -span.least))
            if parallel:
                gaps.append((target, source, span.least))
        shifts = dict.fromkeys(values, 0)
        while unmet := [(a, b, gap) for a, b, gap in gaps if shifts[b] < shifts[a] + gap]:
            for a, b, gap in unmet:
                shifts[b] = max(shifts[b], shifts[a] + gap)
            if max(shifts.values()) > self._max_shift:
                return None
        return shifts
