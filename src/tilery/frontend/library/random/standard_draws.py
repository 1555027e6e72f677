"""The ways in which Python's `random` turns random bits into values. Each keeps Python's stream."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

from tilery.errors import IntegerLimitError
from tilery.frontend.library.random.sources import native

_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)
_LOG_4, _CHENG_BOUND = math.log(4.0), 1.0 + math.log(4.5)
# The total of `sample`'s counts is at least this.
_LEAST_TOTAL = (
    0 if sys.version_info[:3] >= (3, 13, 3) or (3, 12, 10) <= sys.version_info[:3] < (3, 13) else 1
)


class Draws:
    """A subclass has the source of bits, and a place for the spare normal deviate."""

    def _word(self) -> int:
        """Return 32 random bits."""
        raise NotImplementedError

    def random(self) -> float:
        high = self._word() >> 5
        return (high * 2**26 + (self._word() >> 6)) * 2.0**-53

    def _take_spare(self) -> Any:
        """Return the normal deviate that is left over from the last pair, or None."""
        raise NotImplementedError

    def _keep_spare(self, deviate: float) -> None:
        raise NotImplementedError

    # Integers

    def getrandbits(self, k: int, /) -> int:
        count = operator.index(k)
        if count < 0:
            raise ValueError("number of bits must be non-negative")
        if count > 64:
            raise IntegerLimitError("getrandbits() gives an int of over 64 bits")
        return self._bits(count) if count else 0

    def _bits(self, count: int) -> int:
        if count <= 32:
            return self._word() >> (32 - count)
        low = self._word()
        return low + (self._word() >> (64 - count)) * 2**32

    def _below(self, limit: int) -> int:
        count = limit.bit_length()
        while (drawn := self._bits(count)) >= limit:
            pass
        return drawn

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> int:
        if stop is None and step != 1:
            raise TypeError("Missing a non-None stop argument")
        numbers = range(start) if stop is None else range(start, stop, step)
        if not numbers:
            raise ValueError("empty range for randrange()")
        return numbers[self._below(len(numbers))]

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    # Sequences

    def choice(self, seq: Any) -> Any:
        if not len(seq):
            raise IndexError("Cannot choose from an empty sequence")
        return seq[self._below(len(seq))]

    def shuffle(self, x: Any) -> None:
        for i in range(len(x) - 1, 0, -1):
            j = self._below(i + 1)
            x[i], x[j] = x[j], x[i]

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        if not isinstance(population, Sequence):
            raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
        if counts is None:
            return [population[n] for n in self._distinct(len(population), k)]
        ends = list(itertools.accumulate(counts))
        if len(ends) != len(population):
            raise ValueError("The number of counts does not match the population")
        total = ends.pop() if ends or _LEAST_TOTAL else 0
        if not isinstance(total, int):
            raise TypeError("Counts must be integers")
        if total < _LEAST_TOTAL:
            raise ValueError("The total of the counts is too small")
        return [population[_count_up_to(ends, n, len(ends))] for n in self._distinct(total, k)]

    def _distinct(self, limit: int, count: int) -> list[int]:
        """Return so many different indices: from a pool, or if few are wanted, by rejection."""
        if not 0 <= count <= limit:
            raise ValueError("Sample larger than population or is negative")
        table = 16 if count > 5 else 0
        while 0 < table < 3 * count:
            table *= 4
        is_pooled = limit <= 21 + table
        left = list(range(limit if is_pooled else 0))
        seen: set[int] = set()
        found: list[int] = []
        while len(found) < operator.index(count):
            drawn = self._below(len(left) if is_pooled else limit)
            if is_pooled:
                found.append(left[drawn])
                left[drawn] = left[-1]
                left.pop()
            elif drawn not in (seen if count > 5 else found):
                found.append(drawn)
                if count > 5:
                    seen.add(drawn)
        return found

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        count = len(population)
        if weights is None and cum_weights is None:
            return [population[int(self.random() * count)] for _ in range(k)]
        if weights is not None and cum_weights is not None:
            raise TypeError("Cannot specify both weights and cumulative weights")
        ends = cum_weights if weights is None else list(itertools.accumulate(weights))
        if len(ends) != count:
            raise ValueError("The number of weights does not match the population")
        total = ends[-1] + 0.0
        if total <= 0.0:
            raise ValueError("Total of weights must be greater than zero")
        if not math.isfinite(total):
            raise ValueError("Total of weights must be finite")
        return [population[_count_up_to(ends, self.random() * total, count - 1)] for _ in range(k)]

    # Real numbers

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * self.random()

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
        drawn = self.random()
        try:
            peak = 0.5 if mode is None else (mode - low) / (high - low)
        except ZeroDivisionError:
            return low
        if drawn > peak:
            return high + (low - high) * math.sqrt((1.0 - drawn) * (1.0 - peak))
        return low + (high - low) * math.sqrt(drawn * peak)

    def _exponential(self) -> Any:
        return -_log(1.0 - self.random())

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return self._exponential() / lambd

    def paretovariate(self, alpha: Any) -> Any:
        return _power(1.0 - self.random(), -1.0 / alpha)

    def weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return alpha * _power(self._exponential(), 1.0 / beta)

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        """Draw by Box and Muller's method, which gives two deviates at a time."""
        if (deviate := self._take_spare()) is not None:
            return mu + deviate * sigma
        angle = self.random() * math.tau
        radius = math.sqrt(2.0 * self._exponential())
        self._keep_spare(native("sin", float, angle) * radius)
        return mu + native("cos", float, angle) * radius * sigma

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        """Draw by Kinderman and Monahan's ratio of uniforms."""
        while True:
            u, v = self.random(), 1.0 - self.random()
            z = _RATIO_BOUND * (u - 0.5) / v
            if z * z / 4.0 <= -_log(v):
                return mu + z * sigma

    def lognormvariate(self, mu: Any, sigma: Any) -> Any:
        return _exp(self.normalvariate(mu, sigma))

    def vonmisesvariate(self, mu: Any, kappa: Any) -> Any:
        """Draw by Best and Fisher's method."""
        if kappa <= 1e-6:
            return math.tau * self.random()
        half = 0.5 / kappa
        radius = half + math.sqrt(1.0 + half * half)
        while True:
            cosine = native("cos", float, math.pi * self.random())
            ratio, u = cosine / (radius + cosine), self.random()
            if u < 1.0 - ratio * ratio or u <= (1.0 - ratio) * _exp(ratio):
                break
        inverse = 1.0 / radius
        angle = native("acos", float, float((inverse + cosine) / (1.0 + inverse * cosine)))
        return (mu + angle if self.random() > 0.5 else mu - angle) % math.tau

    def gammavariate(self, alpha: Any, beta: Any) -> Any:
        if alpha <= 0.0 or beta <= 0.0:
            raise ValueError("gammavariate: alpha and beta must be > 0.0")
        if alpha > 1.0:
            return self._gamma_above_one(alpha) * beta
        return (self._exponential() if alpha == 1.0 else self._gamma_below_one(alpha)) * beta

    def _gamma_above_one(self, alpha: Any) -> Any:
        """Draw by Cheng's method."""
        root = math.sqrt(2.0 * alpha - 1.0)
        while True:
            if 1e-7 < (u := self.random()) < 0.9999999:
                z, logit = u * u * (1.0 - self.random()), _log(u / (1.0 - u)) / root
                drawn = alpha * _exp(logit)
                excess = alpha - _LOG_4 + (alpha + root) * logit - drawn
                if excess + _CHENG_BOUND - 4.5 * z >= 0.0 or excess >= _log(z):
                    return drawn

    def _gamma_below_one(self, alpha: Any) -> Any:
        """Draw by Ahrens and Dieter's method."""
        bound = (math.e + alpha) / math.e
        while True:
            if (p := bound * self.random()) <= 1.0:
                drawn = _power(p, 1.0 / alpha)
                if self.random() <= _exp(-drawn):
                    return drawn
            else:
                drawn = -_log((bound - p) / alpha)
                if self.random() <= _power(drawn, alpha - 1.0):
                    return drawn

    def betavariate(self, alpha: Any, beta: Any) -> Any:
        first = self.gammavariate(alpha, 1.0)
        return first / (first + self.gammavariate(beta, 1.0)) if first else 0.0


def _count_up_to(ends: Any, value: Any, high: int) -> int:
    """Return how many of the first so many items, which rise, are at most the value."""
    low = 0
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if value < ends[middle] else (middle + 1, high)
    return low


# These call the C library, as Python does, so that a rejection falls the same way.


def _log(x: Any) -> Any:
    if x <= 0:
        raise ValueError("math domain error")
    return native("log", float, float(x))


def _exp(x: Any) -> Any:
    result = native("exp", float, float(x))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


def _power(x: Any, y: Any) -> Any:
    """Return `x ** y`, for a base that is not negative."""
    usual = x**y  # It has the type, and raises what Python does.
    return (
        type(usual)(native("pow", float, float(x), float(y))) if isinstance(usual, float) else usual
    )
