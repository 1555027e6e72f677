"""Moves the results of inexact operations, by shares of their allowances that vary by rerun."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from random import Random
from typing import Any

import numpy as np

from tilery.tools.checking.allowances import Operation, Rule
from tilery.tools.checking.arguments import Array


class Pattern(Enum):
    """Says which errors share a sign. Errors grow most when they line up with the computation."""

    UPWARD = auto()
    OUTWARD = auto()  # All lead away from zero.
    BY_OPERATION = auto()
    BY_VALUE = auto()
    BY_ELEMENT = auto()


# Each entry gives two reruns, with opposite errors. Its numbers are the shares of the allowance to
# choose from. Small shares meet the roundings of later, exact operations that large ones may miss.
_FIRST = [
    (Pattern.UPWARD, (1.0,)),
    (Pattern.BY_ELEMENT, (-1.0, 1.0)),
    (Pattern.OUTWARD, (1.0,)),
    (Pattern.UPWARD, (0.25,)),
    (Pattern.UPWARD, (0.5,)),
]
_REPEATED = [
    (Pattern.BY_VALUE, (-1.0, 1.0)),
    (Pattern.BY_ELEMENT, (-0.25, 0.0, 0.25)),
    (Pattern.BY_OPERATION, (-1.0, 1.0)),
    (Pattern.BY_VALUE, (-0.25, 0.0, 0.25)),
    (Pattern.BY_ELEMENT, (-1.0, -0.75, -0.5, 0.5, 0.75, 1.0)),
    (Pattern.BY_ELEMENT, (-0.5, -0.25, 0.0, 0.25, 0.5)),
]
# For each type of number, these are the factor from a float64's ULP to its own, and its least ULP.
PRECISIONS = {
    **dict.fromkeys([float, complex, np.float64, np.complex128], (1.0, 0.0)),
    **dict.fromkeys([np.float32, np.complex64], (2.0**29, 2.0**-149)),
    np.float16: (2.0**42, 2.0**-24),
}
_AT_MOST_ONE = {np.sin, np.cos, np.tanh, math.sin, math.cos, math.tanh, math.erf}
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Noise:
    """Makes the rounding errors of the rerun with a given number."""

    def __init__(self, rerun: int) -> None:
        self.has_erred = False
        pair = rerun // 2
        later = _REPEATED[(pair - len(_FIRST)) % len(_REPEATED)]
        self._pattern, shares = _FIRST[pair] if pair < len(_FIRST) else later
        self._shares = [-share if rerun % 2 else share for share in shares]
        self._random, self._generator = Random(pair), np.random.default_rng(pair)
        self._salt = self._random.getrandbits(63) | 1

    @property
    def share(self) -> float:
        """The largest part of an allowance that this rerun's errors use."""
        return max(map(abs, self._shares))

    def moved_number(self, function: object, kind: type, number: complex, ulps: float) -> Any:
        """Return a number of type `kind`, moved by a share of so many ULP."""
        factor, least = PRECISIONS[kind]
        size = math.hypot(number.real, number.imag)
        if not size < (3.4e38 if least else math.inf):
            return kind(number)
        self.has_erred = True
        allowance = ulps * max(math.ulp(size) * factor, least)
        real = number.real + allowance * self._share(function, number.real)
        if isinstance(number, complex):
            return kind(complex(real, number.imag + allowance * self._share(kind, number.imag)))
        return kind(max(-1.0, min(real, 1.0)) if function in _AT_MOST_ONE else real)

    def _share(self, function: object, value: float) -> float:
        shares = self._shares
        match self._pattern:
            case Pattern.UPWARD:
                return shares[0]
            case Pattern.OUTWARD:
                return shares[0] * math.copysign(1, value)
            case Pattern.BY_OPERATION:
                key = int.from_bytes(getattr(function, "__name__", "").encode())
                return shares[(key * self._salt >> 50) % len(shares)]
            case Pattern.BY_VALUE:
                return shares[(hash(value) * self._salt >> 50) % len(shares)]
        return self._random.choice(shares)

    def _shares_of(self, function: object, values: Array) -> Any:
        match self._pattern:
            case Pattern.OUTWARD:
                return self._shares[0] * np.copysign(1, values)
            case Pattern.BY_VALUE:
                bits = values.astype(np.float64).view(np.uint64) * np.uint64(self._salt)
                mixed = (bits ^ bits >> np.uint64(32)) * _MIXER
                return np.take(self._shares, (mixed >> np.uint64(50)).astype(int), mode="wrap")
            case Pattern.BY_ELEMENT:
                return self._generator.choice(self._shares, values.shape)
        return self._share(function, 0)

    @np.errstate(all="ignore")
    def move(
        self,
        function: Any,
        rule: Rule,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        result: Array,
        where: Any,
    ) -> None:
        """Move the elements of `result` in place."""
        if not result.size or not result.flags.writeable:
            return
        args = [None if x is result else x for x in args]
        ignored = ("out", "where", "casting") if isinstance(function, np.ufunc) else ("out",)
        keywords = {name: value for name, value in keywords.items() if name not in ignored}
        operation = Operation(function, args, keywords, result, self._generator)
        allowance = 4 * operation.ulp
        with suppress(Exception):  # A rule knows only the arguments that compile.
            allowance = np.broadcast_to(rule.allowance(operation), result.shape)
        if not rule.keeps_sign:  # An error of a few subnormals stands for the sign of a zero.
            is_zero = (result == 0) & (allowance > 0) & (allowance <= 4 * operation.ulp_of(0))
            allowance = np.where(is_zero, -0.0, allowance)
        is_free = (np.signbit(allowance) | (allowance > 0)) & np.isfinite(result) & where
        if not is_free.any():
            return
        self.has_erred = True
        is_complex = result.dtype.kind == "c"
        for key, part in [(function, result.real), (complex, result.imag)][: 1 + is_complex]:
            shares = self._shares_of(key, part)
            moved = np.where(allowance > 0, part + allowance * shares, part)
            if not is_complex and rule.keeps_sign:
                moved = np.where(np.signbit(moved) == np.signbit(part), moved, part)
            elif not rule.keeps_sign:
                moved = np.where(moved == 0, np.copysign(0, shares), moved)
            if function in _AT_MOST_ONE and not is_complex:
                moved = np.clip(moved, -1, 1)
            np.copyto(part, moved, "unsafe", is_free)
