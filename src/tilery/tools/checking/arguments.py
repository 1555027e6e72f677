"""Finds and replaces the arrays in a call's arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from tilery.abi.models.arrays import ARRAY_CLASSES, WRITEABLE
from tilery.abi.models.device_arrays import OnDevice

Array = np.ndarray[Any, Any]


def arrays_in(value: object) -> Iterator[Array]:
    if isinstance(value, tuple) or type(value) is list:
        for item in value:
            yield from arrays_in(item)
    elif isinstance(value, np.ndarray) and type(value) in ARRAY_CLASSES:
        yield from [] if value.dtype.hasobject else [value]


def map_leaves(change: Callable[[Any], object], value: Any) -> Any:
    """Apply `change` to every value that is not a tuple, however deep in tuples it lies."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (map_leaves(change, item) for item in value))
    return change(value)


def on_host(value: Any) -> Any:
    """Return the value with each device array replaced by a NumPy copy."""
    fetch = cache(np.asarray)  # An array that is passed twice is copied once.
    return map_leaves(lambda x: fetch(x) if isinstance(x, OnDevice) else x, value)


def is_writeable(array: Array) -> bool:
    return bool(array.flags.num & WRITEABLE)
