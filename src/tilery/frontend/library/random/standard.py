"""Python's `random` module. It has NumPy's Mersenne Twister, but its own ways to use the bits."""

from __future__ import annotations

import math
import random
from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.random.sources import native, seeds, shared, spare, take_spare

_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)

seeds(random.seed, "standard")


@kernel_for(random.random)
def _random() -> Any:
    return native("random_standard_uniform", float, shared("standard"))


@kernel_for(random.uniform)
def _uniform(a: Any, b: Any) -> Any:
    return a + (b - a) * _random()


def _bits(count: int) -> Any:
    """Return so many random bits, which are at most 32."""
    word = native("random_bounded_uint64", int, shared("standard"), 0, 2**32 - 1, 0, np.int32(0))
    return word >> (32 - count)


def _below(limit: int) -> Any:
    count = limit.bit_length()
    while True:
        drawn = _bits(min(count, 32))
        if count > 32:
            drawn |= _bits(count - 32) << 32
        if drawn < limit:
            return drawn


@kernel_for(random.randrange)
def _randrange(start: Any, stop: Any = None, step: Any = 1) -> Any:
    if stop is None and step != 1:
        raise TypeError("Missing a non-None stop argument")
    numbers = range(start) if stop is None else range(start, stop, step)
    if not numbers:
        raise ValueError("empty range for randrange()")
    return numbers[_below(len(numbers))]


@kernel_for(random.randint)
def _randint(a: Any, b: Any) -> Any:
    return _randrange(a, b + 1)


@kernel_for(random.choice)
def _choice(seq: Any) -> Any:
    if not len(seq):
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(len(seq))]


@kernel_for(random.shuffle)
def _shuffle(x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = _below(i + 1)
        x[i], x[j] = x[j], x[i]


@kernel_for(random.expovariate)
def _expovariate(lambd: Any = 1.0) -> Any:
    return -native("log", float, 1.0 - _random()) / lambd


@kernel_for(random.gauss)
def _gauss(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Draw by Box and Muller's method, which gives two deviates at a time."""
    if spare("standard")[0]:
        return mu + take_spare("standard") * sigma
    angle = _random() * math.tau
    radius = math.sqrt(-2.0 * native("log", float, 1.0 - _random()))
    spare("standard")[0], spare("standard")[1] = 1, native("sin", float, angle) * radius
    return mu + native("cos", float, angle) * radius * sigma


@kernel_for(random.normalvariate)
def _normalvariate(mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Draw by Kinderman and Monahan's ratio of uniforms."""
    while True:
        u, v = _random(), 1.0 - _random()
        z = _RATIO_BOUND * (u - 0.5) / v
        if z * z / 4.0 <= -native("log", float, v):
            return mu + z * sigma
