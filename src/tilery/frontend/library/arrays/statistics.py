"""Means, deviations and the reductions that skip NaN, written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import Axes, NDArray, Out, kernel
from tilery.frontend.library.arrays.intrinsics import (
    count_along,
    is_complex,
    is_inexact,
    normal_axis,
    unsupported,
)
from tilery.frontend.objects.array import DType


def _mean_dtype(a: Any, dtype: Any) -> Any:
    return np.float64 if dtype is None and not is_inexact(a) else dtype


def _divided(total: Any, count: Any) -> Any:
    """Divide as NumPy does, in double precision, and keep the total's dtype."""
    return (total / (count * np.float64(1))).astype(total.dtype)


def _plain_mean(a: Any, axis: Any, dtype: Any, keepdims: bool) -> Any:
    """Return a mean as `var` takes it, from a sum that is rounded even to float16."""
    total = np.sum(a, axis, _mean_dtype(a, dtype), keepdims=keepdims)
    return _divided(total, count_along(a, axis))


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if is_complex(x) else x * x


@kernel(np.count_nonzero)
def _count_nonzero(a: NDArray, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool, copy=False), axis, np.intp, keepdims=keepdims)


@kernel(np.mean, "mean")
def _mean(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Any = None,
) -> Any:
    if where is None:
        count = count_along(a, axis)
    else:
        count = np.broadcast_to(where, a.shape).sum(axis, keepdims=keepdims)
    if dtype is None and a.dtype.type is np.float16:
        total = np.sum(a, axis, np.float32, keepdims=keepdims, where=where)
        mean = _divided(total, count) if total.ndim else total / np.float64(count)
        return mean.astype(np.float16)
    return _divided(np.sum(a, axis, _mean_dtype(a, dtype), keepdims=keepdims, where=where), count)


@kernel(np.var, "var")
def _var(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    squares = squared_magnitude(a - _plain_mean(a, axis, dtype, axis is not None))
    total = np.sum(squares, axis, _mean_dtype(a, dtype), keepdims=keepdims)
    return _divided(total, np.maximum(count_along(a, axis) - ddof, 0))


@kernel(np.ptp)
def _ptp(a: NDArray, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def without_nan(a: Any, stand_in: Any) -> Any:
    return np.where(np.isnan(a), stand_in, a) if is_inexact(a) else a


def _define_total(function: object, plain: Any, neutral: int) -> None:
    @kernel(function)
    def total(
        a: NDArray,
        axis: Axes = None,
        dtype: DType | None = None,
        out: Out = None,
        keepdims: bool = False,
    ) -> Any:
        return plain(without_nan(a, neutral), axis, dtype, keepdims=keepdims)


def _define_scan(function: object, plain: Any, neutral: int) -> None:
    @kernel(function)
    def scan(a: NDArray, axis: Axes = None, dtype: DType | None = None, out: Out = None) -> Any:
        return plain(without_nan(a, neutral), axis, dtype)


_define_total(np.nansum, np.sum, 0)
_define_total(np.nanprod, np.prod, 1)
_define_scan(np.nancumsum, np.cumsum, 0)
_define_scan(np.nancumprod, np.cumprod, 1)


@kernel(np.nanmean)
def _nanmean(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Any:
    if not is_inexact(a):
        return np.mean(a, axis, dtype, keepdims=keepdims)
    if dtype is not None and not np.issubdtype(dtype, np.inexact):
        raise TypeError("If a is inexact, then dtype must be inexact")
    count = np.count_nonzero(~np.isnan(a), axis, keepdims=keepdims)
    return _divided(np.nansum(a, axis, dtype, keepdims=keepdims), count)


@kernel(np.nanvar)
def _nanvar(
    a: NDArray,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    if not is_inexact(a):
        return np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    deviations = (a - np.nanmean(a, axis, dtype, keepdims=axis is not None)).astype(a.dtype)
    squares = squared_magnitude(np.where(np.isnan(a), 0, deviations))
    freedom = np.count_nonzero(~np.isnan(a), axis, keepdims=keepdims) - ddof
    total = np.sum(squares, axis, dtype, keepdims=keepdims)
    return _divided(total, np.where(freedom > 0, freedom, np.nan))


def _define_deviation(variance: Any, *names: object) -> None:
    @kernel(*names)
    def deviation(
        a: NDArray,
        axis: Axes = None,
        dtype: DType | None = None,
        out: Out = None,
        ddof: Any = 0,
        keepdims: bool = False,
    ) -> Any:
        spread = variance(a, axis, dtype, ddof=ddof, keepdims=keepdims)
        if not is_inexact(spread):
            unsupported("a standard deviation with an integer dtype")
        return np.sqrt(spread)


_define_deviation(np.var, np.std, "std")
_define_deviation(np.nanvar, np.nanstd)


def _some_number(a: Any, axis: Any, stand_in: Any) -> Any:
    if is_inexact(a) and a.size and np.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return without_nan(a, stand_in)


@kernel(np.nanargmin)
def _nanargmin(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    return np.argmin(_some_number(a, axis, np.inf), axis, keepdims=keepdims)


@kernel(np.nanargmax)
def _nanargmax(a: NDArray, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> Any:
    return np.argmax(_some_number(a, axis, -np.inf), axis, keepdims=keepdims)


@kernel(np.average)
def _average(
    a: NDArray, axis: Axes = None, weights: NDArray | None = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        means = np.mean(a, axis, keepdims=keepdims)
        if not means.size:  # NumPy divides by it, to find the weight of each mean.
            raise ZeroDivisionError("division by zero")
        return means
    if isinstance(axis, tuple):
        unsupported("a weighted average over several axes")
    if weights.shape != a.shape and axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != a.shape and weights.shape != (a.shape[normal_axis(a, axis)],):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    if weights.ndim != a.ndim:
        along = normal_axis(a, axis)
        weights = weights[(None,) * along + (slice(None),) + (None,) * (a.ndim - 1 - along)]
    common = np.result_type(a, weights) if is_inexact(a) else np.result_type(a, weights, "f8")
    scale = weights.sum(axis, common, keepdims=keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.multiply(a, weights, dtype=common).sum(axis, keepdims=keepdims) / scale
