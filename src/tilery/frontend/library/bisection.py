"""`bisect`, on any sequence."""

from __future__ import annotations

import bisect
import operator
from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for


def _search(a: Any, x: Any, lo: Any, hi: Any, key: Any, after_ties: bool) -> int:
    low, high = np.intp(operator.index(lo)), np.intp(-1 if hi is None else operator.index(hi))
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high == -1:  # CPython's own default is this number.
        high = np.intp(len(a))
    while low < high:
        middle = low + ((high - low) >> 1)
        item = a[int(middle)] if key is None else key(a[int(middle)])
        is_before = not x < item if after_ties else bool(item < x)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return int(low)


@kernel_for(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, False)


@kernel_for(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, True)


@kernel_for(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, False), x)


@kernel_for(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, True), x)
