"""Finds and replaces the arrays in a call's arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tilery.abi.models.arrays import ARRAY_CLASSES, WRITEABLE
from tilery.runtime.foreign_arrays import target_of
from tilery.targets.gpu import GpuTarget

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


def host_copies(arrays: Iterable[Any]) -> dict[int, Array]:
    """Return a NumPy copy for the `id` of each array that is on a GPU."""
    copies = {}
    for array in arrays:
        if id(array) not in copies and isinstance(target := target_of([array]), GpuTarget):
            from tilery.runtime.device.imports import view_of

            view = view_of(array, target)
            copies[id(array)] = copy = np.asarray(view)
            copy.flags.writeable = view._layout.is_writeable
    return copies


def is_writeable(array: Array) -> bool:
    return bool(array.flags.num & WRITEABLE)
