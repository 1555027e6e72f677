"""Makes a call as plain Python. This changes the process for good, so it is for a child."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from tilery.checking.comparison import Tolerance
from tilery.checking.findings import Finding, Kind
from tilery.checking.isolation import Fence
from tilery.checking.leeway import tolerance_for
from tilery.checking.outcome import Call, Outcome, outcome_of
from tilery.checking.reach import is_library, reachable
from tilery.kernel import Kernel

# Bytes for what `np.empty` leaves: zero, NaN or -1, and a large number of each sign.
FILLS = (0x00, 0xFF, 0x7E, 0xFE)

_SLOT = vars(Kernel)["__call__"]


@dataclass(frozen=True)
class Reference:
    outcome: Outcome
    tolerance: Tolerance
    was_filled: bool


def interpret(call: Call, fill: int) -> Reference | Finding:
    values, fence = call.reach(), Fence()
    allocators = _FillingAllocators(values, fill)
    called: set[Kernel] = set()

    def target(kernel: Kernel) -> Any:
        if is_library(kernel.py_func):  # the loop of a ufunc exists only compiled
            return fence.opened()(allocators.removed()(_SLOT.__get__(kernel)))
        called.add(kernel)
        return kernel.py_func

    # Every kernel is interpreted, however it is reached.
    Kernel.__call__ = property(target, _SLOT.__set__)  # type: ignore[assignment]
    outcome = outcome_of(call, call.kernel.py_func)
    if fence.attempt:
        return Finding(Kind.UNDECIDED, f"it {fence.attempt}, which must not happen twice")
    tolerance = tolerance_for(values + reachable(*called), call.kernel.options)
    return Reference(outcome, tolerance, allocators.were_used)


class _FillingAllocators:
    """Take the place of `np.empty` and `np.empty_like`, under each name that they have."""

    def __init__(self, values: list[object], fill: int) -> None:
        self.were_used = False
        self._fill = fill
        functions = (f for f in values if isinstance(f, FunctionType) and not is_library(f))
        self._places = [
            (scope, name, value)
            for scope in (vars(np), *(function.__globals__ for function in functions))
            for name, value in scope.items()
            if value is np.empty or value is np.empty_like
        ]
        self._install()

    @contextmanager
    def removed(self) -> Iterator[None]:
        for scope, name, allocate in self._places:
            scope[name] = allocate
        try:
            yield
        finally:
            self._install()

    def _install(self) -> None:
        for scope, name, allocate in self._places:
            scope[name] = self._filling(allocate)

    def _filling(self, allocate: Callable[..., Any]) -> Callable[..., Any]:
        def filling(*args: Any, **keywords: Any) -> Any:
            self.were_used = True
            array = allocate(*args, **keywords)
            if isinstance(array, np.ndarray) and array.size and not array.dtype.hasobject:
                memory = np.asarray(array).ravel("K").view(np.uint8)
                memory.fill(self._fill % 2 if array.dtype == bool else self._fill)
            return array

        return filling
