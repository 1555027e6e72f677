"""The functions of `statistics` that work in exact fractions, and so are left to CPython.

The others, such as `fmean` and `median`, are compiled from their source.
"""

from __future__ import annotations

import statistics
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Static, Value
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.text.pure_calls import in_python
from tilery.runtime.callbacks import as_float


def _exactly(function: Any, data: Any) -> Any:
    items = list(data)
    if not items:  # CPython raises its own error.
        return in_python(0.0, as_float, function, (), float)
    first = items[0]
    if function is statistics.stdev or function is statistics.pstdev:
        return in_python(0.0, as_float, function, items, float)
    if isinstance(first, np.float64):
        return np.float64(in_python(0.0, as_float, function, items, np.float64))
    if not isinstance(first, (int, float)):
        unsupported("a statistic of numbers of this type")
    if (
        function is statistics.mean
        and isinstance(first, int)
        and all(isinstance(x, int) for x in items)
    ):
        whole, rest = divmod(total := sum(items), len(items))
        return total / len(items) if rest else whole
    return in_python(0.0, as_float, function, items, float)


def _statistic(function: Any, b: Builder, data: Value) -> Value:
    return call(b, _exactly, Static(function), data)


for _name in ("mean", "pstdev", "pvariance", "stdev", "variance"):
    implements(getattr(statistics, _name))(partial(_statistic, getattr(statistics, _name)))
