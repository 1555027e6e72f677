"""The functions of `random`. Most draw as Python's do, from another state."""

from __future__ import annotations

import random
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Value
from tilery.frontend.library.random.legacy_samplers import legacy_draw
from tilery.frontend.library.random.sources import native, next_double
from tilery.frontend.library.random.standard_draws import Draws
from tilery.numba.rules.random import twister
from tilery.numba.rules.table import RULES


class ThreadDraws(Draws):
    def __init__(self, rng: Any) -> None:
        self._rng = rng

    def _word(self) -> int:
        return int(twister.next_word(self._rng))

    def seed(self, a: Any) -> None:
        twister.seed(self._rng, a)

    def random(self) -> float:
        return float(next_double(self._rng))

    def getrandbits(self, k: int, /) -> Any:
        if not 0 < k <= 64:
            raise OverflowError("getrandbits() limited to 64 bits")
        if k <= 32:
            return np.uint64(self._bits(int(k)))
        low = np.uint64(self._word())
        return low | np.uint64(self._bits(int(k) - 32)) << np.uint64(32)

    def shuffle(self, x: Any) -> None:
        for i in range(len(x) - 1, 0, -1):
            j = self._below(i + 1)
            if isinstance(x, np.ndarray) and x.ndim > 1:
                x[i], x[j] = x[j], x[i].copy()
            else:
                x[i], x[j] = x[j], x[i]

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return legacy_draw(self._rng, "normal", float, mu, sigma)

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return self.gauss(mu, sigma)

    def paretovariate(self, alpha: Any) -> Any:
        return 1.0 / native("pow", float, 1.0 - self.random(), 1.0 / alpha)


_WHOLE = ("seed", "getrandbits", "randrange", "randint", "choice", "shuffle", "sample", "choices")


def _draw(name: str, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    if name not in _WHOLE:  # A narrower parameter must not narrow the result.
        args = tuple(call(b, float, x) for x in args)
        kwargs = {key: call(b, float, x) for key, x in kwargs.items()}
    draws = call(b, ThreadDraws, twister.thread_source(b, "of_standard"))
    return call(b, getattr(ThreadDraws, name), draws, *args, **kwargs)


for _name in dir(ThreadDraws):
    if not _name.startswith("_"):
        RULES.replaces(getattr(random, _name))(partial(_draw, _name))
