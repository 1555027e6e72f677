"""Medians and quantiles, written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.arrays.definitions import Axes, NDArray, Out, kernel
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    may_return_rare_type,
    normal_axis,
    number_or_array,
    unsupported,
)
from tilery.frontend.library.arrays.partitioning import ranked
from tilery.frontend.library.numpy_traits import NAN_LANE_KEEPS_DTYPE, QUANTILE_TAKES_DTYPE


def _length_along(a: Any, axis: Any) -> Any:
    if isinstance(axis, tuple):
        unsupported("a median or quantile over several axes")
    return a.size if axis is None else a.shape[normal_axis(a, axis)]


def _ranked_first(a: Any, axis: Any, ranks: Any) -> Any:
    """Return the elements of these ranks along the axis, with that axis first."""
    if axis is None:
        return ranked(flattened(a), 0, ranks)
    return np.moveaxis(ranked(a, normal_axis(a, axis), ranks), axis, 0)


def _finished(found: Any, ordered: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Return the statistic in its final shape. A lane that holds a NaN gives NaN."""
    if is_inexact(a) and len(ordered):
        found = number_or_array(np.where(np.isnan(ordered[-1]), ordered[-1], found))
    if not keepdims:
        return found
    extra = np.ndim(found) - ordered.ndim + 1
    if axis is None:
        return np.asarray(found).reshape(np.shape(found) + (1,) * a.ndim)
    return np.expand_dims(found, extra + normal_axis(a, axis))


@kernel(np.median)
def _median(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    length = np.intp(_length_along(a, axis))
    middle = _ranked_first(a, axis, ((length - 1) >> 1, length >> 1))
    middle = middle[: min(2 - (length & 1), length)]
    return _finished(np.mean(middle, 0), middle, a, axis, keepdims)


def _skipping_nan(statistic: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """Return a statistic of each lane in turn, since each has its own count of numbers."""
    _length_along(a, axis)
    lanes = flattened(a) if axis is None else np.moveaxis(a, axis, -1)
    sample = np.asarray(statistic(np.zeros(1, a.dtype)))
    found = np.empty(lanes.shape[:-1] + sample.shape, sample.dtype)
    for at in np.ndindex(lanes.shape[:-1]):
        numbers = lanes[at][~np.isnan(lanes[at])]
        found[at] = statistic(numbers) if len(numbers) else np.nan
    found = np.moveaxis(found, tuple(range(-sample.ndim, 0)), tuple(range(sample.ndim)))
    if not keepdims:
        return number_or_array(found)
    if axis is None:
        return found.reshape(sample.shape + (1,) * a.ndim)
    return np.expand_dims(found, sample.ndim + normal_axis(a, axis))


@kernel(np.nanmedian)
def _nanmedian(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    return _skipping_nan(np.median, a, axis, keepdims)


@kernel(np.quantile)
def _quantile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    if is_complex(a):
        raise TypeError("a must be an array of real numbers")
    if QUANTILE_TAKES_DTYPE and is_inexact(a) and isinstance(q, (int, float)):
        q = a.dtype.type(q)
    fractions = np.asarray(q)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    length = _length_along(a, axis)
    position = (length - 1) * fractions
    below = np.floor(position).astype(np.intp)
    # A narrow float may round a position past the end, or overflow.
    ranks = np.concatenate((np.ravel(below), np.ravel(below) + 1))
    ranks = np.maximum(np.minimum(ranks, length - 1), 0)
    ordered = _ranked_first(a, axis, ranks)[: len(ranks) if length else 0]
    lows = np.arange(fractions.size).reshape(fractions.shape)
    low = np.take(ordered, lows, 0)
    if not is_inexact(fractions):
        return _finished(low, ordered, a, axis, keepdims)
    high = np.take(ordered, lows + fractions.size, 0)
    weight = (position - below).astype(position.dtype)
    if isinstance(q, float) and not isinstance(q, np.generic):
        weight = float(weight)
    else:
        weight = np.reshape(weight, np.shape(weight) + (1,) * (ordered.ndim - 1))
    gap = high - low
    found = number_or_array(np.where(weight >= 0.5, high - gap * (1 - weight), low + gap * weight))
    return _finished(found, ordered, a, axis, keepdims)


def _fractions(a: Any, percentages: Any) -> Any:
    hundred = a.dtype.type(100) if QUANTILE_TAKES_DTYPE and a.dtype.kind == "f" else 100
    fractions = (np.asarray(percentages) if np.ndim(percentages) else percentages) / hundred
    return np.asarray(fractions) if QUANTILE_TAKES_DTYPE else fractions


@kernel(np.percentile)
def _percentile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return np.quantile(a, _fractions(a, q), axis, keepdims=keepdims)


@kernel(np.nanquantile)
def _nanquantile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    if not a.size:
        return a.mean(axis, keepdims=keepdims)
    found = _skipping_nan(lambda numbers: np.quantile(numbers, q), a, axis, keepdims)
    may_narrow = is_inexact(a) and (NAN_LANE_KEEPS_DTYPE or not np.ndim(q))
    if may_narrow and np.asarray(found).dtype != a.dtype and _starts_without_numbers(a, axis):
        if not may_return_rare_type():
            raise UnsupportedValueError("a first lane of NaNs gives quantiles the array's dtype")
        return found.astype(a.dtype)
    return found


def _starts_without_numbers(a: Any, axis: Any) -> Any:
    """Return whether the first lane, from whose result NumPy takes the dtype, has only NaNs."""
    lanes = flattened(a) if axis is None else np.moveaxis(a, axis, -1)
    return np.all(np.isnan(lanes[(0,) * (lanes.ndim - 1)]))


@kernel(np.nanpercentile)
def _nanpercentile(
    a: NDArray, q: Any, axis: Axes = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return np.nanquantile(a, _fractions(a, q), axis, keepdims=keepdims)
