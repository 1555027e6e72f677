"""Lets Python arrange a partition as compiled code does, where that arrangement is valid."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.api.decorators import njit
from tilery.errors import CompileError


def _partition(a: Any, kth: Any, axis: int) -> Any:
    return np.partition(a, kth, axis)


def _argpartition(a: Any, kth: Any, axis: int) -> Any:
    return np.argpartition(a, kth, axis)


_KERNELS = {np.partition: njit(_partition), np.argpartition: njit(_argpartition)}


def partitioned(
    function: Any, on_device: bool, a: Any, kth: Any, axis: Any = -1, *args: Any, **options: Any
) -> Any:
    """Return Tilery's result of `np.partition` or `np.argpartition` if it is valid, or NumPy's."""
    numpys = function(a, kth, axis, *args, **options)
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    if not (a.ndim and a.size):
        return numpys
    if on_device and a.dtype != np.float16:  # A GPU sorts each lane.
        return (np.sort if function is np.partition else np.argsort)(a, axis, stable=True)
    try:
        own = _KERNELS[function](a, np.ravel(kth), axis)
    except CompileError:
        return numpys
    pair = own, numpys
    if function is np.argpartition:
        if not np.array_equal(np.sort(own, axis), np.sort(numpys, axis)):
            return numpys
        pair = np.take_along_axis(a, own, axis), np.take_along_axis(a, numpys, axis)
    ranks = np.ravel(kth).astype(np.intp) % a.shape[axis]
    groups = (np.split(x, np.union1d(ranks, ranks + 1), axis) for x in pair)
    is_valid = all(
        np.array_equal(np.sort(x, axis), np.sort(y, axis), equal_nan=True)
        for x, y in zip(*groups, strict=True)
    )
    return own if is_valid else numpys
