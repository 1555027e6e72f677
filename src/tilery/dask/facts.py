"""Describes what is known of a value when one axis, of extent N, is cut into chunks.

A loop along that axis has the position p. A chunk stands for the whole array wherever the kernel
cannot tell them apart, that is, far enough from the chunk's ends.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import Enum


class Anchor(Enum):
    """Says what an integer is an offset from. The values are the coefficients of p and of N."""

    POSITION = 1, 0
    START = 0, 0
    END = 0, 1


@dataclass(frozen=True)
class Validity:
    """Says that a chunk computes a value correctly if `left <= anchor < N - right`."""

    anchor: Anchor | None = None  # None means that the value is correct anywhere.
    left: float = -math.inf
    right: float = -math.inf
    never: str = ""  # If no chunk can, this completes "the result depends on ...".

    def __or__(self, other: Validity) -> Validity:
        never = self.never or other.never
        if self.anchor and other.anchor and self.anchor != other.anchor:
            never = never or "elements at one end of the axis, away from that end"
        margins = max(self.left, other.left), max(self.right, other.right)
        return Validity(self.anchor or other.anchor, *margins, never)


@dataclass(frozen=True, eq=False)
class Storage:
    """Stands for an array's memory, and is known by identity."""

    shape: tuple[Fact, ...]

    @property
    def axis(self) -> int | None:
        """Return the axis that is cut, if the array has it."""
        return next((axis for axis, extent in enumerate(self.shape) if extent.n), None)


@dataclass(frozen=True)
class Fact:
    """Stands for an integer `p * position + n * N + [low, high]`. The default covers any number."""

    low: float = -math.inf
    high: float = math.inf
    p: int = 0
    n: int = 0
    needs: Validity = Validity()
    storage: Storage | None = None  # An address has the array that starts there.

    @property
    def constant(self) -> int | None:
        return int(self.low) if self.low == self.high and not (self.p or self.n) else None

    @property
    def anchor(self) -> Anchor | None:
        return next((anchor for anchor in Anchor if anchor.value == (self.p, self.n)), None)

    @property
    def as_data(self) -> Validity:
        """Return what it takes for the number itself to be the same in a chunk."""
        if self.p or self.n:
            return self.needs | Validity(never="the position along the axis, or its length")
        return self.needs

    def needing(self, needs: Validity) -> Fact:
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
        """Return a fact that holds for either value."""
        if (self.p, self.n, self.storage) != (other.p, other.n, other.storage):
            return data(self, other)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return replace(self, low=low, high=high, needs=self.needs | other.needs)


def exactly(value: int) -> Fact:
    return Fact(value, value)


def data(*operands: Fact) -> Fact:
    """Return the fact for any number that is computed from these."""
    needs = Validity()
    for operand in operands:
        needs |= operand.as_data
    return Fact(needs=needs)


def unknowable(why: str) -> Fact:
    return Fact(needs=Validity(never=why))
