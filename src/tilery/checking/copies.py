"""Copies arguments so that a kernel cannot tell the copies from the originals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from tilery.overlap import spans_of
from tilery.values import ARRAY_CLASSES, WRITEABLE, OnDevice

Array = np.ndarray[Any, Any]
_ALIGNMENT = 64


def arrays_in(value: object) -> Iterator[Array]:
    if isinstance(value, tuple):
        for item in value:
            yield from arrays_in(item)
    elif isinstance(value, np.ndarray) and type(value) in ARRAY_CLASSES:
        yield from [] if value.dtype.hasobject else [value]


def map_leaves(change: Callable[[Any], object], value: Any) -> Any:
    """Changes all that is not a tuple, however deep in tuples it lies."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (map_leaves(change, item) for item in value))
    return change(value)


def on_host(value: Any) -> Any:
    fetch = cache(np.asarray)  # one that is given twice stays one
    return map_leaves(lambda x: fetch(x) if isinstance(x, OnDevice) else x, value)


def is_writeable(array: Array) -> bool:
    return bool(array.flags.num & WRITEABLE)


def copy_arguments(
    args: Iterable[object], other: Callable[[Any], object] = lambda value: value
) -> tuple[Any, ...]:
    """Keeps strides, alignment, writeability, identity and overlap. `other` copies the rest."""
    args = tuple(args)
    arrays = list(arrays_in(args))
    copies = {id(array): np.empty_like(array) for array in arrays if not array.size}
    for span in spans_of(arrays):
        memory = np.zeros(span.high - span.low + _ALIGNMENT, np.uint8)
        shift = (span.low - memory.ctypes.data) % _ALIGNMENT
        copies.update(zip(map(id, span.arrays), span.copy_into(memory, shift), strict=True))
    for array in arrays:
        copies[id(array)].flags.writeable = is_writeable(array)
    return tuple(map_leaves(lambda x: copies[id(x)] if id(x) in copies else other(x), args))
