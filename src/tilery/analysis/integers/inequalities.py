"""Proves linear inequalities over unbounded integers, quickly and incompletely.

It eliminates the youngest symbol of a goal with one known inequality at a time, on a small budget.
"""

from __future__ import annotations

from typing import Any

from tilery.ir.scope import Scope

# A form gives the coefficient of each symbol, and none is 0. The constant is that of `ONE`.
Form = dict[int, int]
Interval = tuple[int, int]  # Both ends are included.
ONE = 0

_MAX_STEPS = 40  # The budget is for each proof.
_MAX_FACTS = 6  # So many are kept for each side of a symbol.


def constant(value: int) -> Form:
    return {ONE: value} if value else {}


def combine(a: Form, b: Form, factor: int = 1, offset: int = 0) -> Form:
    """Return `a + factor * b + offset`."""
    total = a.copy()
    for symbol, coefficient in b.items():
        if value := total.get(symbol, 0) + factor * coefficient:
            total[symbol] = value
        else:
            total.pop(symbol, None)
    if offset:
        if value := total.get(ONE, 0) + offset:
            total[ONE] = value
        else:
            del total[ONE]
    return total


def scaled(form: Form, factor: int) -> Form:
    return combine({}, form, factor)


class Inequalities:
    """Keeps its facts in a scope, so that they end with the block in which they were learnt."""

    def __init__(self, scope: Scope[Any, Any]) -> None:
        # A symbol maps to its interval. The pair (symbol, is a lower bound) maps to the facts in
        # which that symbol is the youngest.
        self._known = scope
        self._known[ONE] = 1, 1
        self._cases: dict[int, tuple[Form, Form]] = {}
        self._symbols = 0
        self._steps = 0

    def symbol(self, interval: Interval, either: tuple[Form, Form] | None = None) -> Form:
        """Return a new unknown, which may be known to equal one of two forms."""
        self._symbols += 1
        self._known[self._symbols] = interval
        if either:
            self._cases[self._symbols] = either
        return {self._symbols: 1}

    def interval(self, form: Form) -> Interval:
        low = high = 0
        interval_of: Any = self._known.get
        for symbol, coefficient in form.items():
            least, greatest = interval_of(symbol)
            if coefficient < 0:
                least, greatest = greatest, least
            low += coefficient * least
            high += coefficient * greatest
        return low, high

    def assume(self, fact: Form, splits: int = 3) -> None:
        """Take it that `fact >= 0`."""
        low, high = self.interval(fact)
        if low >= 0 or high < 0:  # Either nothing is new, or the code never runs.
            return
        for symbol, coefficient in fact.items():
            least, greatest = self._known[symbol]
            if (slack := high // abs(coefficient)) < greatest - least:
                rises = coefficient > 0
                self._known[symbol] = (
                    (greatest - slack, greatest) if rises else (least, least + slack)
                )
        youngest = max(fact)
        if len(fact) - (ONE in fact) > 1:
            side = youngest, fact[youngest] > 0
            facts = self._known.get(side) or ()
            if fact not in facts:
                # The oldest facts are definitions and loop bounds, so they stay.
                older = facts if len(facts) < _MAX_FACTS else facts[:2] + facts[3:]
                self._known[side] = (*older, fact)
        if splits and youngest in self._cases:
            cases = self._split(fact, youngest)
            possible = [case for case in cases if self.interval(case)[1] >= 0]
            for case in possible:
                # A lower bound of a minimum bounds both sides, as does an upper one of a maximum.
                if len(possible) == 1 or self.proves(combine(case, fact, -1)):
                    self.assume(case, splits - 1)

    def proves(self, goal: Form) -> bool:
        """Return whether `goal >= 0` follows."""
        self._steps = _MAX_STEPS
        return self._proves(goal)

    def _proves(self, goal: Form) -> bool:
        low, high = self.interval(goal)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return low >= 0
        known: Any = self._known.get
        goal = goal.copy()
        for symbol in sorted(goal, reverse=True):
            coefficient = goal[symbol]
            for fact in known((symbol, coefficient > 0)) or ():
                scale = abs(fact[symbol])
                multiple = goal if scale == 1 else scaled(goal, scale)
                if self._proves(combine(multiple, fact, -abs(coefficient), scale - 1)):
                    return True
            if symbol in self._cases and all(map(self._proves, self._split(goal, symbol))):
                return True
            # Its worst value replaces the symbol. That lowers `high`, and leaves `low` as it is.
            least, greatest = known(symbol)
            high -= abs(coefficient) * (greatest - least)
            self._steps -= 1
            if high < 0 or self._steps < 0:
                break
            del goal[symbol]
            goal[ONE] = goal.get(ONE, 0) + coefficient * (least if coefficient > 0 else greatest)
        return False

    def _split(self, form: Form, symbol: int) -> list[Form]:
        rest = combine(form, {symbol: 1}, -form[symbol])
        return [combine(rest, case, form[symbol]) for case in self._cases[symbol]]
