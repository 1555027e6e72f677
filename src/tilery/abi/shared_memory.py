"""Groups arrays by the memory that they share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


@dataclass
class AddressRange:
    """A stretch of memory, and the arrays that overlap in it."""

    low: int
    high: int
    arrays: list[Array]

    def copy_into(self, memory: Array, shift: int = 0) -> Iterator[Array]:
        """Yield each array's counterpart in `memory`, whose byte `shift` stands for `low`."""
        for array in self.arrays:
            offset = array.ctypes.data - self.low + shift
            copy: Array = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            raw = f"V{array.itemsize}"
            np.copyto(copy.view(raw), np.asarray(array).view(raw))
            yield copy


def spans_of(arrays: Iterable[Array]) -> list[AddressRange]:
    """Return the spans of those of the arrays that have elements."""
    bounds = np.lib.array_utils.byte_bounds
    spans: list[AddressRange] = []
    for array in sorted({id(a): a for a in arrays if a.size}.values(), key=bounds):
        low, high = bounds(array)
        if not spans or low >= spans[-1].high:
            spans.append(AddressRange(low, high, []))
        spans[-1].high = max(spans[-1].high, high)
        spans[-1].arrays.append(array)
    return spans
