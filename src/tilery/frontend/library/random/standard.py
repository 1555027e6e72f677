"""The functions of Python's `random`. NumPy's Mersenne Twister mirrors their state."""

from __future__ import annotations

import random
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Value
from tilery.frontend.library.random.sources import native, seeds, shared, spare, take_spare
from tilery.frontend.library.random.standard_draws import Draws


class _SharedDraws(Draws):
    def _word(self) -> Any:
        source = shared("standard")
        return native("random_bounded_uint64", int, source, 0, 2**32 - 1, 0, np.int32(0))

    def random(self) -> Any:
        return native("random_standard_uniform", float, shared("standard"))

    def _take_spare(self) -> Any:
        shared("standard")  # Its state must be lent.
        return take_spare("standard") if spare("standard")[0] else None

    def _keep_spare(self, deviate: float) -> None:
        spare("standard")[0], spare("standard")[1] = 1, deviate


def _draw(name: str, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return call(b, getattr(_SharedDraws, name), call(b, _SharedDraws), *args, **kwargs)


seeds(random.seed, "standard")
for _name in vars(Draws):
    if not _name.startswith("_"):
        implements(getattr(random, _name), unions=True)(partial(_draw, _name))
