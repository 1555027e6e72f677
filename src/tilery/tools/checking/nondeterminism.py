"""Varies uninitialised memory and the clocks between runs, to expose code that relies on them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np

from tilery.tools.checking.reach import is_library

# `np.empty` is filled with each byte in turn: zero, NaN or -1, and a large number of each sign.
FILLS = (0x00, 0xFF, 0x7E, 0xFE)

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")


class Perturbation:
    """Replaces NumPy's allocators and the clocks, under each name that they have."""

    def __init__(self, values: list[object], fill: int) -> None:
        self.has_filled = False
        self._fill = fill
        replacements = {id(f): self._filling(f) for f in (np.empty, np.empty_like)}
        for name in _CLOCKS:
            for suffix, second in ("", 1), ("_ns", 10**9):
                clock = getattr(time, name + suffix)
                replacements[id(clock)] = _leaping(clock, fill * second)
        functions = (f for f in values if isinstance(f, FunctionType) and not is_library(f))
        self._places = [
            (scope, name, value, replacements[id(value)])
            for scope in (vars(np), vars(time), *(function.__globals__ for function in functions))
            for name, value in scope.items()
            if id(value) in replacements
        ]
        self._install()

    @contextmanager
    def removed(self) -> Iterator[None]:
        for scope, name, original, _ in self._places:
            scope[name] = original
        try:
            yield
        finally:
            self._install()

    def _install(self) -> None:
        for scope, name, _, replacement in self._places:
            scope[name] = replacement

    def _filling(self, allocate: Callable[..., Any]) -> Callable[..., Any]:
        def filling(*args: Any, **keywords: Any) -> Any:
            self.has_filled = True
            array = allocate(*args, **keywords)
            if isinstance(array, np.ndarray) and array.size and not array.dtype.hasobject:
                memory = np.asarray(array).ravel("K").view(np.uint8)
                memory.fill(self._fill % 2 if array.dtype == bool else self._fill)
            return array

        return filling


def _leaping(clock: Callable[[], float], leap: int) -> Callable[..., Any]:
    """Return a clock that leaps ahead at each reading, so that even a rounded duration changes."""
    ahead = count(leap, leap)
    return lambda: clock() + next(ahead)
