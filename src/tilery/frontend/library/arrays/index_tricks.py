"""The objects that NumPy subscripts to make arrays, such as `np.mgrid`, and grids of indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.models.constants import INDEX_TRICKS
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SUBSCRIPTED, call
from tilery.frontend.core.values import Static, Tuple, Value, constant
from tilery.frontend.library.arrays.definitions import NDArray, Sizes, kernel
from tilery.frontend.library.arrays.intrinsics import counting
from tilery.frontend.library.scalars.inner_loops import OUTSIDE


def _is_count(step: Any) -> bool:
    """Return whether a slice's step is imaginary, and so is the number of points."""
    return isinstance(step, (complex, np.complexfloating))


def _start(cut: Any) -> Any:
    return 0 if cut.start is None else cut.start


def _step(cut: Any) -> Any:
    return 1 if cut.step is None else abs(cut.step) if _is_count(cut.step) else cut.step


def _length(cut: Any) -> Any:
    if _is_count(cut.step):
        return int(abs(cut.step))
    span = cut.stop - _start(cut)
    is_whole = cut.step is None and isinstance(span, (int, np.integer))
    return int(span) if is_whole else math.ceil(span / _step(cut))


def _points(cut: Any, length: Any, dtype: Any) -> Any:
    counts = counting(max(length, 0)).astype(dtype)
    if not _is_count(cut.step):
        return counts * _step(cut) + _start(cut)
    step = (cut.stop - _start(cut)) / float(length - 1) if length != 1 else 1.0
    return counts * step + _start(cut)


def _grid(is_sparse: bool, key: Any) -> Any:
    cuts = key if isinstance(key, tuple) else (key,)
    if not isinstance(key, tuple) and not _is_count(key.step):
        return np.arange(_start(key), key.stop, key.step)
    for cut in cuts:
        if cut.stop is None and isinstance(key, tuple):
            raise AttributeError("each slice of a grid needs a stop")
    lengths = tuple(_length(cut) for cut in cuts)
    dtype = np.result_type(0, *(x for cut in cuts for x in (_start(cut), cut.stop, _step(cut))))
    axes = tuple(_points(cut, lengths[k], dtype) for k, cut in enumerate(cuts))
    if not isinstance(key, tuple):
        return axes[0]
    if is_sparse:
        return np.ix_(*axes)
    if min(lengths) < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.stack(np.meshgrid(*(x.astype(dtype, copy=False) for x in axes), indexing="ij"))


def _piece(item: Any, rank: int, last: int) -> Any:
    """Return a number as it is, or else an array of the rank, whose own axes end at `last`."""
    if isinstance(item, slice):
        if _is_count(item.step):
            points = np.linspace(_start(item), item.stop, int(abs(item.step)))
        else:
            points = np.arange(_start(item), item.stop, _step(item))
        return np.swapaxes(np.array(points, copy=None, ndmin=rank), -1, last)
    if np.isscalar(item):
        return item
    array = np.asarray(item)
    if array.ndim >= rank:
        return array
    axes, added = tuple(range(rank)), rank - array.ndim
    first = last + added + 1 if last < 0 else last
    return array[(None,) * added].transpose(axes[:first] + axes[added:] + axes[first:added])


def _joined(items: Any, axis: int, rank: int, last: int) -> Any:
    pieces = tuple(_piece(item, rank, last) for item in items)
    dtype = np.result_type(*pieces) if pieces else np.float64
    return np.concatenate(tuple(np.array(x, dtype, copy=None, ndmin=rank) for x in pieces), axis)


def _concatenator(defaults: tuple[int, int, int], b: Builder, key: Value) -> Value:
    """Return `np.r_[key]`. A leading string overrides the axis, the rank and the last axis."""
    items, settings = key.items if isinstance(key, Tuple) else (key,), list(defaults)
    if items and isinstance(items[0], Static) and isinstance(text := items[0].value, str):
        if text in ("r", "c") or not isinstance(key, Tuple):
            b.refuse("np.matrix cannot be compiled", OUTSIDE)
        try:
            given = [int(part) for part in text.split(",")[: 3 if text.count(",") == 2 else 2]]
        except ValueError:
            b.fail(ValueError, f"unknown special directive {text!r}")
        items, settings[: len(given)] = items[1:], given
    return call(b, _joined, Tuple(items), *map(constant, settings))


def _gridded(is_sparse: bool, b: Builder, key: Value) -> Value:
    return call(b, _grid, constant(is_sparse), key)


_SUBSCRIPTS: dict[str, Callable[[Builder, Value], Value]] = {
    "mgrid": partial(_gridded, False),
    "ogrid": partial(_gridded, True),
    "r_": partial(_concatenator, (0, 1, -1)),
    "c_": partial(_concatenator, (-1, 2, 0)),
    "s_": lambda b, key: key,
    "index_exp": lambda b, key: key if isinstance(key, Tuple) else Tuple((key,)),
}
SUBSCRIPTED.update({Static(INDEX_TRICKS[x]): f for x, f in _SUBSCRIPTS.items()})


@kernel(np.fromfunction)
def _fromfunction(function: Any, shape: Sizes, *, dtype: Any = float) -> Any:
    lengths = np.empty(tuple(shape), bool).shape
    return function(*np.meshgrid(*(counting(n).astype(dtype) for n in lengths), indexing="ij"))


@kernel(np.diag_indices)
def _diag_indices(n: Any, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


@kernel(np.diag_indices_from)
def _diag_indices_from(arr: NDArray) -> Any:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("the array must have at least two dimensions, all of one length")
    return np.diag_indices(len(arr), arr.ndim)


def _matrix_shape(arr: Any) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@kernel(np.tril_indices_from)
def _tril_indices_from(arr: NDArray, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.tril_indices(rows, k, columns)


@kernel(np.triu_indices_from)
def _triu_indices_from(arr: NDArray, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.triu_indices(rows, k, columns)


@kernel(np.mask_indices)
def _mask_indices(n: Any, mask_func: Any, k: Any = 0) -> Any:
    return np.nonzero(mask_func(np.ones((n, n), int), k) != 0)
