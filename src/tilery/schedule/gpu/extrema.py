"""Find the iteration that sets a running extreme last, as in `argmax`, and run only that one.

    for i in range(n):          grid: winners[g] = the best (x[i], i) of this workgroup's share
        if x[i] > best:   ->    grid of one workgroup:
            best = x[i]             i = the best of the winners
            place = i               if x[i] > best: best = x[i]; place = i

The loop's own test says which of equal values wins, and whether a NaN does. Independent rows each
get a run of invocations instead, and need one grid.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilery.analysis.effects import effects
from tilery.ir.build import (
    TRUE,
    add,
    all_of,
    and_,
    any_of,
    ceildiv,
    const,
    eq,
    in_range,
    le,
    lt,
    max_,
    min_,
    mul,
    ne,
    not_,
    or_,
    select,
    sub,
)
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Select
from tilery.ir.grids import GROUP, LOCAL
from tilery.ir.statements import Let, Stmt
from tilery.ir.visit import map_children, rewrite, walk
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.cases import Case, cases_of, holds, tests_in
from tilery.schedule.gpu.monoids import Monoid, Values, as_fold, product_of
from tilery.schedule.gpu.recurrences import Recurrence, is_known, replaced
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.gpu.shader_support import limits_of
from tilery.schedule.gpu.sweeps import RowMapping, Sweep, busy_groups, row_sweep, whole_sweep
from tilery.schedule.gpu.teams import Teams
from tilery.schedule.gpu.writer import Writer, at
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuPolicy

_COMPARISONS = {Op.LT: operator.lt, Op.LE: operator.le, Op.EQ: operator.eq, Op.NE: operator.ne}
_NOBODY = Const(-1)


@dataclass(frozen=True)
class _Contest:
    """Cells that change together, whenever an iteration's key beats the best so far."""

    cells: Sequence[Buffer]
    key: Expr
    takes_part: Expr
    greatest_wins: bool
    last_wins: bool
    nan_wins: bool

    def monoid(self, number: Expr) -> Monoid:
        """Return the operation that picks the better of two keys, each with its iteration."""

        def beats(a: Expr, b: Expr) -> Expr:
            is_better = lt(b, a) if self.greatest_wins else lt(a, b)
            return or_(is_better, and_(ne(a, a), eq(b, b))) if self.nan_wins else is_better

        def combine(first: Values, second: Values) -> Values:
            (a, i), (b, j) = first, second
            wins_tie = and_(not_(beats(a, b)), lt(i, j) if self.last_wins else lt(j, i))
            wins = and_(le(0, j), any_of([lt(i, 0), beats(b, a), wins_tie]))
            return select(wins, b, a), select(wins, j, i)

        skips_nan = self.key.type.is_float and not self.nan_wins
        takes_part = all_of([self.takes_part, eq(self.key, self.key) if skips_nan else TRUE])
        term = self.key, select(takes_part, number, _NOBODY)
        return Monoid((const(0, self.key.type), _NOBODY), term, combine)


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    recurrence: Recurrence
    contests: Sequence[_Contest]
    folds: dict[Buffer, Monoid]  # These are the loop's other reductions.

    def monoid(self, number: Expr) -> Monoid:
        return product_of([*self.folds.values(), *(x.monoid(number) for x in self.contests)])


@directive
class FindExtremes(Directive):
    """Lets many invocations share the search, with about `items` iterations each or more."""

    items: int
    max_groups: int
    plan: _Plan = field(repr=False)


def search_whole(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    return _propose(whole_sweep(nest), nest, policy)


def search_rows(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    return _propose(row_sweep(nest), nest, policy)


def _propose(sweep: Sweep | None, nest: Nest, policy: GpuPolicy) -> Schedule | None:
    if not sweep or not sweep.cells or any(buffer.rank for buffer in sweep.carried):
        return None
    # The winner runs twice, so it must not read what it has written. Nor may the start of a row,
    # which a slow lane runs while others are in the loop.
    if not effects(*sweep.before, sweep.body).reads.keys().isdisjoint(sweep.arrays):
        return None
    recurrence = sweep.recurrence(sweep.cells, gathers_stores=True)
    updates = {cell: recurrence.update(cell) for cell in sweep.cells}
    if not recurrence.is_complete or not all(map(is_known, updates.values())):
        return None
    folds: dict[Buffer, Monoid] = {}
    rivals: dict[tuple[Expr, Expr] | None, list[Buffer]] = {}
    for cell, update in updates.items():
        is_read = cell in effects(*(x for y, x in updates.items() if y is not cell)).reads
        if not is_read and (fold := as_fold(recurrence, cell)) and fold.monoid().commutes:
            folds[cell] = fold.monoid()
        else:
            rivals.setdefault(_compared(recurrence, update), []).append(cell)
    contests = [pair and _as_contest(recurrence, cells, *pair) for pair, cells in rivals.items()]
    if not contests or not all(contests) or not _only_checks_places(sweep, recurrence, rivals):
        return None
    plan, limits = _Plan(sweep, recurrence, [x for x in contests if x], folds), limits_of(nest)
    size = sum(limits.shared_size(value.type) for value in plan.monoid(_NOBODY).neutral)
    if size * limits.workgroup_size > limits.shared_bytes:
        return None
    return (FindExtremes(policy.scan_items, busy_groups(nest), plan),)


def _compared(recurrence: Recurrence, update: Expr) -> tuple[Expr, Expr] | None:
    """Return the key and the best so far, of an update's first comparison with the state."""
    for node in walk(update):
        match node:
            case Binary(Op.LT | Op.LE | Op.MIN | Op.MAX, a, b):
                if recurrence.is_free(a) != recurrence.is_free(b):
                    return (a, b) if recurrence.is_free(a) else (b, a)
    return None


def _as_contest(
    recurrence: Recurrence, cells: Sequence[Buffer], key: Expr, best: Expr
) -> _Contest | None:
    """Find the rules by trying the updates on each way in which two numbers can compare."""

    def as_select(node: Expr) -> Expr:
        match node:
            case Binary(Op.MIN | Op.MAX as op, a, b) if {a, b} == {key, best}:
                return Select(lt(b, a) if op is Op.MIN else lt(a, b), b, a)
        return node

    updates: dict[Expr, Expr] = {Load(x): rewrite(recurrence.update(x), as_select) for x in cells}
    tests = dict.fromkeys(x for y in updates.values() for x in _tests(recurrence, y))
    orders = {
        test: found
        for test in tests
        if isinstance(found := recurrence.definitions.get(test, test), Binary)
        if found.op in _COMPARISONS and {found.a, found.b} <= {key, best}
    }
    flags = [test for test in tests if test not in orders]
    if not all(map(recurrence.is_free, flags)) or not (cases := cases_of(flags)):
        return None
    pairs = [(1.0, 0.0), (0.0, 1.0), (0.0, 0.0)]
    pairs += [(math.nan, 0.0), (0.0, math.nan), (math.nan, math.nan)] * key.type.is_float
    rules, entries = set[tuple[bool, ...]](), list[Expr]()
    for case in cases:
        outcomes = []
        for pair in pairs:
            numbers = dict(zip((key, best), pair, strict=True))
            known = {y: _COMPARISONS[x.op](numbers[x.a], numbers[x.b]) for y, x in orders.items()}
            full = {**case, **known}
            outcomes.append({old: _chosen(recurrence, x, full) for old, x in updates.items()})
        wins = tuple(any(old != new for old, new in x.items()) for x in outcomes)
        if not any(wins):
            continue
        taken = [outcome for outcome, won in zip(outcomes, wins, strict=True) if won]
        if any(x != taken[0] for x in taken) or not _sets_best(recurrence, taken[0], key, best):
            return None
        rules.add(wins)
        entries.append(all_of(flag if value else not_(flag) for flag, value in case.items()))
    if len(rules) != 1:
        return None
    greater, less, equal, *nans = rules.pop()
    if greater == less or (nans and nans[1:] != [False, nans[0] and equal]):
        return None
    return _Contest(cells, key, any_of(entries), greater, equal, any(nans))


def _tests(recurrence: Recurrence, update: Expr) -> list[Expr]:
    """Return the tests of the selects that need the state."""
    if not isinstance(update, Select) or recurrence.is_free(update):
        return []
    sides = (x for side in (update.then, update.otherwise) for x in _tests(recurrence, side))
    return [*tests_in(recurrence, update.condition), *sides]


def _chosen(recurrence: Recurrence, update: Expr, case: Case) -> Expr:
    while isinstance(update, Select) and not recurrence.is_free(update):
        update = update.then if holds(recurrence, update.condition, case) else update.otherwise
    return update


def _sets_best(recurrence: Recurrence, new: dict[Expr, Expr], key: Expr, best: Expr) -> bool:
    """Return whether a winner replaces the whole state, and its key then is the best."""

    def unwrapped(node: Expr) -> Expr:
        """Drop the wrap of a subscript. If it is the key's own, it is not negative."""
        if not isinstance(node, Load):
            return node
        return map_children(node, lambda x: x.a if isinstance(x, Binary) and x.op is Op.WRAP else x)

    def is_same(a: Expr, b: Expr) -> bool:
        if a == b:
            return True
        found = recurrence.definitions.get(b)
        if not found or len(a.children) != len(found.children):
            return False
        parts = iter(found.children)
        pairs = zip(a.children, found.children, strict=True)
        return map_children(a, lambda _: next(parts)) == found and all(is_same(*x) for x in pairs)

    if not all(map(recurrence.is_free, new.values())):
        return False
    return is_same(replaced(rewrite(best, unwrapped), new), key)


def _only_checks_places(
    sweep: Sweep, recurrence: Recurrence, pairs: dict[tuple[Expr, Expr] | None, list[Buffer]]
) -> bool:
    """Return whether all checks of the state are those of `x[place]`, which a winner passes."""
    loads = (
        x for pair in pairs if pair for x in walk(pair[1]) if isinstance(x, Load) and x.indices
    )
    declarations = sweep.context.around.declarations
    allowed = [
        in_range(index, extent)
        for load in loads
        if load.buffer in declarations
        for index, extent in zip(load.indices, declarations[load.buffer].shape, strict=True)
    ]
    return all(check.condition in allowed for check in recurrence.state_checks)


@transform.register
def find_extremes(directive: FindExtremes, nest: Nest, rest: Schedule) -> Stmt:
    plan, limits = directive.plan, limits_of(nest)
    size = limits.workgroup_size
    code, number = Writer(nest.context.names, nest.loop.loc), nest.context.names.fresh("number")
    sweep, monoid = plan.sweep, plan.monoid(number)

    def search(bits: Expr, first: Expr, stride: Expr, stop: Expr) -> Values:
        own = monoid.cells(code)
        with code.fallible(), code.loop("k", ceildiv(sub(stop, first), stride)) as k:
            code.emit(Let(number, add(first, mul(k, stride))), *sweep.counters(number))
            code.emit(*plan.recurrence.gather(*monoid.term))
            monoid.accumulate(code, own, monoid.term)
        return monoid.total(code, own, Teams(limits, bits))

    if sweep.band:
        rows = RowMapping(code, nest, sweep, directive.items)
        with code.grid(rows.groups, size):
            has_row = rows.enter()
            total = search(rows.bits, rows.lane, rows.lanes, select(has_row, rows.length, 0))
            with code.when(and_(has_row, eq(rows.lane, 0))):
                with code.when(lt(0, rows.length)):
                    _finish(code, plan, total)
                code.emit(*sweep.after)
    else:
        length, bits = code.let("length", sweep.length), Const(limits.workgroup_bits)
        needed = ceildiv(length, size * directive.items)
        groups = code.let("groups", min_(needed, directive.max_groups))
        winners = [code.array("winners", value.type, groups) for value in monoid.neutral]
        with code.grid(groups, size):
            total = search(bits, add(mul(GROUP[0], size), LOCAL), mul(groups, size), length)
            with code.when(eq(LOCAL, 0)):
                code.assign_all(at(winners, GROUP[0]), total)
        with code.grid(min_(groups, 1), size):
            own = monoid.cells(code)
            with code.loop("k", ceildiv(sub(groups, LOCAL), size)) as k:
                monoid.accumulate(code, own, at(winners, add(mul(k, size), LOCAL)))
            total = monoid.total(code, own, Teams.whole(limits))
            with code.when(eq(LOCAL, 0)):
                _finish(code, plan, total)
    names = array_names(*(cell for contest in plan.contests for cell in contest.cells))
    nest.remark(Topic.DEVICE, "many invocations share the search for an extreme")
    nest.remark(Topic.TREE_REDUCTION, f"a tree finds the last iteration that sets {names}")
    return code.finish()


def _finish(code: Writer, plan: _Plan, total: Values) -> None:
    """Update the state by the totals, and by the winners. Without one, any iteration will do."""
    for (cell, fold), value in zip(plan.folds.items(), total, strict=False):
        fold.accumulate(code, [Load(cell)], [value])
    for contest, winner in zip(plan.contests, total[len(plan.folds) + 1 :: 2], strict=True):
        updates, checks = (
            [*map(plan.recurrence.update, contest.cells)],
            plan.recurrence.state_checks,
        )
        used = [*updates, *(x for check in checks for x in (check.condition, *check.values))]
        with code.when(TRUE):
            code.emit(
                *plan.sweep.counters(max_(winner, 0)), *plan.recurrence.gather(*used), *checks
            )
            code.assign_all(at(contest.cells), updates)
