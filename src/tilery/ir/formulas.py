"""Formulas on Python's unbounded ints, which a `Wide` expression computes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from tilery.ir.types import INT64

Function = Callable[..., Any]
Limits = tuple[int, int]

# A step whose result could need over `EXACT_BITS` is tested as it runs. The test is coarse: it
# passes every result of 128 bits, and none of over `TESTED_BITS`.
EXACT_BITS, TESTED_BITS = 191, 170
_TESTED = -(1 << TESTED_BITS), 1 << TESTED_BITS
COUNTS = (math.factorial, math.perm, math.comb)


@dataclass(frozen=True)
class Formula:
    """An int."""

    @property
    def limits(self) -> Limits:
        """The least and the greatest value that it can have."""
        raise NotImplementedError

    @property
    def tested(self) -> set[Function]:
        """The functions of those of its steps that are tested, and so may fail."""
        return set()

    def is_within(self, limits: Limits) -> bool:
        return limits[0] <= self.limits[0] and self.limits[1] <= limits[1]


@dataclass(frozen=True)
class Input(Formula):
    """The `Wide` expression's operand at this position."""

    position: int

    @property
    def limits(self) -> Limits:
        return INT64.limits

    def __str__(self) -> str:
        return f"${self.position}"


@dataclass(frozen=True)
class Literal(Formula):
    value: int

    @property
    def limits(self) -> Limits:
        return self.value, self.value

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Step(Formula):
    """A function of `operator`, or one of `COUNTS`.

    A count of a shift, an exponent and an argument of `COUNTS` have 64 bits and are not negative.
    Division by 0 gives 0.
    """

    function: Function
    operands: tuple[Formula, ...]

    @cached_property
    def _untested_limits(self) -> Limits | None:
        return _limits(self.function, *(operand.limits for operand in self.operands))

    @property
    def is_tested(self) -> bool:
        return self._untested_limits is None

    @property
    def limits(self) -> Limits:
        return self._untested_limits or _TESTED

    @property
    def tested(self) -> set[Function]:
        own = {self.function} if self.is_tested else set()
        return own.union(*(operand.tested for operand in self.operands))

    def __str__(self) -> str:
        return f"{self.function.__name__.rstrip('_')}({', '.join(map(str, self.operands))})"


@dataclass(frozen=True)
class Outcome:
    """What is made of some formulas: `int`, `float` or `bool` of one, or `truediv` of two.

    An int is cut to its low 64 bits.
    """

    function: Function
    operands: tuple[Formula, ...]

    @property
    def tested(self) -> set[Function]:
        return {function for operand in self.operands for function in operand.tested}

    @property
    def may_fail(self) -> bool:
        """Whether a step may be too large, or the result may not fit its type."""
        is_cut = self.function is int and not self.operands[0].is_within(INT64.limits)
        return is_cut or bool(self.tested)

    def __str__(self) -> str:
        return f"{self.function.__name__}({', '.join(map(str, self.operands))})"


def bit_length(limits: Limits) -> int:
    """Return how many bits the largest magnitude within the limits has."""
    return max(map(abs, limits)).bit_length()


def _limits(function: Function, x: Limits, y: Limits = (0, 0)) -> Limits | None:
    """Return the limits of a function's result, or None if they are too wide."""
    size = max(map(abs, x))
    match function:
        case operator.add | operator.sub | operator.mul:
            ends = [function(*pair) for pair in product(x, y)]
        case operator.neg | operator.invert:
            ends = list(map(function, x))
        case operator.abs:
            ends = [0, size]
        case operator.floordiv if y[0] == y[1] != 0:
            ends = [end // y[0] for end in x]
        case operator.floordiv:
            ends = [-size, size]
        case operator.mod:
            ends = [min(y[0] + 1, 0), max(y[1] - 1, 0)]
        case operator.rshift:
            ends = [end >> max(count, 0) for end, count in product(x, y)]
        case operator.lshift if y[1] <= EXACT_BITS:
            ends = [end << max(count, 0) for end, count in product(x, y)]
        case operator.and_ if max(x[0], y[0]) >= 0:
            ends = [0, min(high for low, high in (x, y) if low >= 0)]
        case operator.and_ | operator.or_ | operator.xor:
            top = 1 << max(~end if end < 0 else end for end in (*x, *y)).bit_length()
            ends = [-top if min(x[0], y[0]) < 0 else 0, top - 1]
        case _:
            return None
    limits = min(ends), max(ends)
    may_grow = function in (operator.mul, operator.lshift)
    return None if may_grow and bit_length(limits) > EXACT_BITS else limits
