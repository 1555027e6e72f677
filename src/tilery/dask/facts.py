"""What is known of a value when one axis, of extent N, is cut into chunks.

A loop along that axis has the position p. A chunk stands for the whole array wherever the kernel
cannot tell them apart, that is, far enough from the chunk's ends.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

Anchor = Literal["position", "start", "end"]  # p, 0 or N


@dataclass(frozen=True)
class Needs:
    """A chunk computes a value rightly if `left <= anchor < N - right`."""

    anchor: Anchor | None = None  # None: anywhere
    left: float = -math.inf
    right: float = -math.inf
    never: str = ""  # or else why it cannot; completes "the result depends on ..."

    def __or__(self, other: Needs) -> Needs:
        never = self.never or other.never
        if self.anchor and other.anchor and self.anchor != other.anchor:
            never = never or "elements at one end of the axis, away from that end"
        margins = max(self.left, other.left), max(self.right, other.right)
        return Needs(self.anchor or other.anchor, *margins, never)


@dataclass(frozen=True, eq=False)
class Storage:
    """An array's memory, known by identity."""

    shape: tuple[Fact, ...]

    @property
    def axis(self) -> int | None:
        """The one that is cut."""
        return next((axis for axis, extent in enumerate(self.shape) if extent.n), None)


@dataclass(frozen=True)
class Fact:
    """An integer `p * position + n * N + [low, high]`. The default covers any other number."""

    low: float = -math.inf
    high: float = math.inf
    p: int = 0
    n: int = 0
    needs: Needs = Needs()
    storage: Storage | None = None  # of an address: the array that starts there

    @property
    def constant(self) -> int | None:
        return int(self.low) if self.low == self.high and not (self.p or self.n) else None

    @property
    def anchor(self) -> Anchor | None:
        anchors: dict[tuple[int, int], Anchor] = {
            (1, 0): "position",
            (0, 0): "start",
            (0, 1): "end",
        }
        return anchors.get((self.p, self.n))

    @property
    def as_data(self) -> Needs:
        """What it takes for the number itself to be the same in a chunk."""
        if self.p or self.n:
            return self.needs | Needs(never="the position along the axis, or its length")
        return self.needs

    def needing(self, needs: Needs) -> Fact:
        return replace(self, needs=self.needs | needs)

    def __add__(self, other: Fact) -> Fact:
        bounds = self.low + other.low, self.high + other.high
        return Fact(*bounds, self.p + other.p, self.n + other.n, self.needs | other.needs)

    def __neg__(self) -> Fact:
        return Fact(-self.high, -self.low, -self.p, -self.n, self.needs)

    def __sub__(self, other: Fact) -> Fact:
        return self + -other

    def times(self, factor: int) -> Fact:
        low, high = sorted((self.low * factor, self.high * factor)) if factor else (0, 0)
        return Fact(low, high, self.p * factor, self.n * factor, self.needs)

    def join(self, other: Fact) -> Fact:
        """One or the other."""
        if (self.p, self.n, self.storage) != (other.p, other.n, other.storage):
            return data(self, other)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return replace(self, low=low, high=high, needs=self.needs | other.needs)


def exactly(value: int) -> Fact:
    return Fact(value, value)


def data(*operands: Fact) -> Fact:
    """Any number that is computed from these."""
    needs = Needs()
    for operand in operands:
        needs |= operand.as_data
    return Fact(needs=needs)


def unknowable(why: str) -> Fact:
    return Fact(needs=Needs(never=why))
