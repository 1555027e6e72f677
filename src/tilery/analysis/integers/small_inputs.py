"""Proves that some checks never fail while a function's integer parameters are small.

Each walk of the function finds the range of every cell from the ranges of the walk before, which
at first are those of the types. A cell that accumulates is bounded by the number of its steps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.bounds import Bounds, is_bounded
from tilery.analysis.integers.counters import MAX_STORES
from tilery.analysis.integers.inequalities import Interval
from tilery.ir import statements as s
from tilery.ir.build import all_of, and_, le
from tilery.ir.expressions import PREDICATES, Binary, Buffer, Expr, Load, Op, Select, Var
from tilery.ir.types import INDEX
from tilery.ir.visit import operands, statements

SMALL = 1 << 31  # The product of two such numbers fits.
_MODERATE = 1 << 40  # A value that is known to be within this needs no count of steps.
_WALKS = 3


def passing_condition(function: s.Function, matters: Callable[[s.Check], bool]) -> Expr | None:
    """Return a test of the parameters under which all these checks pass, if one is found."""
    params = _computed_with(function)
    small = all_of(and_(le(-SMALL, param), le(param, SMALL)) for param in params)
    cells = {cell for cell in Memory(function).cells if cell.type == INDEX}
    ranges = dict.fromkeys(cells, INDEX.limits)
    for _ in range(_WALKS):
        walk = _Walk(function, small, ranges)
        if not any(map(matters, walk.doubtful)):
            return small
        if ranges == (ranges := {cell: walk.range_of(cell) for cell in cells}):
            break
    return None


def _computed_with(function: s.Function) -> list[Var]:
    """Return the integer parameters, but for those that are only passed on."""
    own = (x for x in statements(function.body) if not isinstance(x, s.Bind | s.Call | s.Return))
    used = effects(*(value for stmt in own for value in operands(stmt))).names
    return [param for param in function.params if param.type == INDEX and param.name in used]


class _Walk:
    def __init__(
        self, function: s.Function, given: Expr, ranges: Mapping[Buffer, Interval]
    ) -> None:
        self.doubtful: list[s.Check] = []
        self._bounds, self._ranges = Bounds(function, ranges), ranges
        self._lets: dict[str, Expr] = {}
        # These are what each cell is set to, and what all the runs of one store add to it.
        self._starts: defaultdict[Buffer, list[Interval]] = defaultdict(lambda: [(0, 0)])
        self._steps: defaultdict[Buffer, list[Interval]] = defaultdict(list)
        self._bounds.assume(given)
        self._block(function.body, 1)

    def range_of(self, cell: Buffer) -> Interval:
        starts, steps = self._starts[cell], self._steps[cell]
        low = min(low for low, _ in starts) + sum(min(low, 0) for low, _ in steps)
        high = max(high for _, high in starts) + sum(max(high, 0) for _, high in steps)
        least, greatest = INDEX.limits
        return (low, high) if least <= low and high <= greatest else self._ranges[cell]

    def _block(self, body: s.Block, runs: int) -> None:
        with self._bounds.nested():
            for stmt in body.body:
                self._statement(stmt, runs)

    def _statement(self, stmt: s.Stmt, runs: int) -> None:
        """Learn from a statement that runs no more than so many times."""
        bounds = self._bounds
        match stmt:
            case s.Let(var, value):
                self._lets[var.name] = value
                bounds.define(var, value)
            case s.Check(condition):
                self.doubtful += [stmt] * (not self._holds(condition))
                bounds.assume(condition)
            case s.Store(cell, _, value) if cell in self._ranges:
                self._store(cell, value, runs)
            case s.Call(results):
                for var in results:
                    self._lets.pop(var.name, None)
                    bounds.declare(var)
            case s.If(condition, then, otherwise):
                for branch, truth in ((then, True), (otherwise, False)):
                    with bounds.nested():
                        if truth or not stmt.guard:
                            bounds.assume(condition, truth)
                        self._block(branch, runs)
                goes_on = effects(then).falls_through
                if goes_on != effects(otherwise).falls_through and not stmt.guard:
                    bounds.assume(condition, goes_on)
            case s.For(var, start, stop, body):
                trips = max(bounds.interval(stop)[1] - bounds.interval(start)[0], 0)
                with bounds.nested():
                    self._lets.pop(var.name, None)
                    bounds.enter_loop(var, start, stop)
                    self._block(body, min(runs * trips, MAX_STORES))
            case s.While(body):
                self._block(body, MAX_STORES)
            case s.Labelled(_, body) | (s.Block() as body):
                self._block(body, runs)

    def _store(self, cell: Buffer, value: Expr, runs: int) -> None:
        steps = []
        for is_step, (low, high) in self._sources(cell, value):
            if is_step:
                steps += [low * runs, high * runs]
            else:
                self._starts[cell].append((low, high))
        self._steps[cell] += [(min(steps), max(steps))] if steps else []

    def _sources(self, cell: Buffer, value: Expr) -> Iterator[tuple[bool, Interval]]:
        """Yield the range of each thing that a value may be, and whether it adds to the cell."""
        interval = self._bounds.interval(value)
        match self._resolved(value):
            case _ if max(map(abs, interval)) <= _MODERATE:
                yield False, interval
            case Load(buffer) if buffer is cell:
                yield True, (0, 0)
            case Select(_, then, otherwise):
                yield from self._sources(cell, then)
                yield from self._sources(cell, otherwise)
            case Binary(Op.ADD, a, b) if Load(cell) in map(self._resolved, (a, b)):
                yield True, self._bounds.interval(b if self._resolved(a) == Load(cell) else a)
            case Binary(Op.SUB, a, b) if self._resolved(a) == Load(cell):
                low, high = self._bounds.interval(b)
                yield True, (-high, -low)
            case _:
                yield False, interval

    def _resolved(self, value: Expr) -> Expr:
        return self._lets.get(value.name, value) if isinstance(value, Var) else value

    def _holds(self, condition: Expr) -> bool:
        match self._resolved(condition):
            case Binary(Op.AND, a, b):
                return self._holds(a) and self._holds(b)
            case Binary(Op.OR, a, b):
                return self._holds(a) or self._holds(b)
            case Binary(op, a) as test if op in PREDICATES and is_bounded(a.type):
                return bool(self._bounds.decide(test))
        return False
