"""Applies operators to facts. N is taken to be large, and it is noted how large."""

from __future__ import annotations

import math
from dataclasses import replace

from tilery.analysis.integers.constants import fold
from tilery.dask.facts import Anchor, Fact, Validity, data, exactly, unknowable
from tilery.ir.expressions import Binary, Const, Op

_ONE = exactly(1)


class Operators:
    def __init__(self) -> None:
        self.least_extent = 0.0
        # The position lies from the first to N plus the second, exclusive.
        self.positions = (0.0, 0.0)

    def assume_extent(self, least: float) -> None:
        self.least_extent = max(self.least_extent, least)

    def binary(self, op: Op, a: Fact, b: Fact) -> Fact:
        x, y = a.constant, b.constant
        match op:
            case Op.ADD | Op.SUB:
                return a + b if op is Op.ADD else a - b
            case Op.MUL if x is not None:
                return b.times(x).needing(a.needs)
            case Op.MUL if y is not None:
                return a.times(y).needing(b.needs)
            case Op.LE | Op.LT:
                return self.not_negative(b - a if op is Op.LE else b - a - _ONE)
            case Op.EQ | Op.NE:
                equal = both(self.not_negative(a - b), self.not_negative(b - a))
                return equal if op is Op.EQ else negation(equal)
            case Op.IN_RANGE:
                return both(self.not_negative(a), self.not_negative(b - a - _ONE))
            case Op.MIN | Op.MAX:
                return self._clamp(op, a, b)
            case Op.WRAP:
                return self._wrap(a, b)
            case Op.MOD if b.n:
                return unknowable("a subscript that wraps around the axis")
        if x is not None and y and (value := fold(Binary(op, Const(x), Const(y)))):
            return exactly(int(value.value)).needing(a.needs | b.needs)
        return data(a, b)

    def not_negative(self, value: Fact) -> Fact:
        """Return the truth of `value >= 0`.

        A test on p is left open, but comes out as in the whole array only far enough inside.
        """
        needs = value.needs
        if value.p:
            value = value if value.p > 0 else -value - _ONE
            if (value.p, value.n) == (1, 0):
                return Fact(0, 1, needs=needs | Validity(Anchor.POSITION, left=-value.low))
            if (value.p, value.n) == (1, -1):
                return Fact(0, 1, needs=needs | Validity(Anchor.POSITION, right=value.high))
        elif not value.n:
            return Fact(value.low >= 0, value.high >= 0, needs=needs)
        elif (least := (-value.low if value.n > 0 else value.high + 1) / abs(value.n)) < math.inf:
            self.assume_extent(least)
            return exactly(value.n > 0).needing(needs)
        return Fact(0, 1, needs=value.as_data)

    def _clamp(self, op: Op, a: Fact, b: Fact) -> Fact:
        choose = min if op is Op.MIN else max
        if (a.p, a.n) == (b.p, b.n):
            return Fact(choose(a.low, b.low), choose(a.high, b.high), a.p, a.n, a.needs | b.needs)
        moving, fixed = (a, b) if a.p else (b, a)
        order = self.not_negative(moving - fixed if op is Op.MAX else fixed - moving)
        if order.constant is not None:
            return (moving if order.constant else fixed).needing(order.needs)
        first, beyond = self.positions
        match op, moving.anchor, fixed.anchor:
            case Op.MAX, Anchor.POSITION, Anchor.START:
                return replace(moving, high=max(moving.high, fixed.high - first), needs=order.needs)
            case Op.MIN, Anchor.POSITION, Anchor.END:
                low = min(moving.low, fixed.low - beyond + 1)
                return replace(moving, low=low, needs=order.needs)
        return data(a, b)

    def _wrap(self, index: Fact, extent: Fact) -> Fact:
        if not (index.p or index.n or extent.n):
            return data(index, extent)
        if index.anchor is Anchor.END or index.low + index.p * self.positions[0] >= 0:
            return index
        if index.anchor is Anchor.START and index.high < 0:
            return index + extent
        return unknowable("a subscript that may be negative, and so wrap around the axis")


def both(a: Fact, b: Fact) -> Fact:
    return Fact(max(min(a.low, b.low), 0), min(a.high, b.high, 1), needs=a.needs | b.needs)


def negation(truth: Fact) -> Fact:
    return _ONE - both(truth, truth)
