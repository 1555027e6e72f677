"""Evaluates a loop's test of values that would otherwise be compiled in, as in `mode == "run"`."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType

import numpy as np


def holds(function: FunctionType, test: str) -> np.bool:
    """Return the truth of an expression of the function's globals and cells.

    It is NumPy's bool because a query's `bool` would be compiled in.
    """
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            cells[name] = cell.cell_contents
    return np.True_ if eval(_compiled(test), function.__globals__, cells) else np.False_


@lru_cache(256)
def _compiled(test: str) -> CodeType:
    return compile(test, "<test>", "eval")
