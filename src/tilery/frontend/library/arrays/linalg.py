"""Defines norms and the smaller products, in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.arrays.definitions import Axes, NDArray, Out, kernel
from tilery.frontend.library.arrays.intrinsics import (
    flattened,
    is_complex,
    is_inexact,
    normal_axis,
    number_or_array,
    unsupported,
)
from tilery.frontend.library.arrays.statistics import squared_magnitude
from tilery.frontend.objects.array import DType


@kernel(np.outer)
def _outer(a: NDArray, b: NDArray, out: Any = None) -> Any:
    return np.multiply(flattened(a)[:, None], flattened(b), out)


@kernel(np.vdot)
def _vdot(a: NDArray, b: NDArray, /) -> Any:
    return np.dot(flattened(a).conj(), flattened(b))


@kernel(np.trace, "trace")
def _trace(
    a: NDArray,
    offset: Any = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType | None = None,
    out: Out = None,
) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@kernel(np.kron)
def _kron(a: NDArray, b: NDArray) -> Any:
    rank = max(a.ndim, b.ndim)
    x, y = a[(None,) * (rank - a.ndim) + (...,)], b[(None,) * (rank - b.ndim) + (...,)]
    blocks = x[(slice(None), None) * rank] * y[(None, slice(None)) * rank]
    return number_or_array(
        blocks.reshape(tuple(n * m for n, m in zip(x.shape, y.shape, strict=True)))
    )


@kernel(np.cross)
def _cross(a: NDArray, b: NDArray) -> Any:
    if not (a.ndim and b.ndim) or a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    if a.shape[-1] == 2 or b.shape[-1] == 2:
        raise UnsupportedValueError("np.cross of 2-vectors is deprecated, and is not compiled")
    product = np.empty((*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), 3), np.result_type(a, b))
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        product[..., i] = a[..., j] * b[..., k] - a[..., k] * b[..., j]
    return product


def _vector_norm(x: Any, order: Any, axis: Any, keepdims: bool) -> Any:
    if isinstance(order, str):
        raise ValueError("Invalid norm order for vectors")
    if order is None or order == 2:
        return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))
    if order == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if order == 0:
        return np.sum(x != 0, axis, x.real.dtype, keepdims=keepdims)
    if order == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    total = np.sum(np.abs(x) ** x.real.dtype.type(order), axis, keepdims=keepdims)
    return total ** (1 / total.dtype.type(order))


def _matrix_norm(x: Any, order: Any, rows: int, columns: int, keepdims: bool) -> Any:
    if order is None or order in ("fro", "f"):
        return _vector_norm(x, None, (rows, columns), keepdims)
    if order in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, (rows, columns), (-2, -1)))
        if isinstance(order, str):
            norm = values.sum(-1)
        else:
            norm = values.max(-1, initial=0) if order > 0 else values.min(-1)
        return np.expand_dims(norm, (rows, columns)) if keepdims else norm
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = np.sum(np.abs(x), rows if order in (1, -1) else columns, keepdims=True)
    if order > 0:
        return np.max(sums, (rows, columns), keepdims=keepdims, initial=0)
    return np.min(sums, (rows, columns), keepdims=keepdims)


@kernel(np.linalg.norm)
def _norm(x: NDArray, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    values = x if is_inexact(x) else x.astype(np.float64)
    if axis is None and ord is None:
        return _vector_norm(values, None, None, keepdims)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) == 1:
        return _vector_norm(values, ord, normal_axis(x, axes[0]), keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _matrix_norm(values, ord, normal_axis(x, axes[0]), normal_axis(x, axes[1]), keepdims)


def _sliding_sums(a: Any, weights: Any, mode: str, is_flipped: bool) -> Any:
    """Return the correlation of a vector with weights that are no longer than it."""
    count = len(weights)
    if mode == "valid":
        return sliding_window_view(a, count) @ weights
    if mode not in ("same", "full"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    before = count - 1 if mode == "full" else (count - is_flipped) // 2
    after = count - 1 if mode == "full" else count - 1 - before
    sums = np.empty(before + len(a) - count + 1 + after, np.result_type(a, weights))
    for i in range(before):
        sums[i] = a[: count - before + i] @ weights[before - i :]
    sums[before : len(sums) - after] = sliding_window_view(a, count) @ weights
    for i in range(after):
        sums[len(sums) - after + i] = a[len(a) - count + 1 + i :] @ weights[: count - 1 - i]
    return sums


def _require_vectors(a: Any, v: Any) -> None:
    if a.ndim != 1 or v.ndim != 1 or not (len(a) and len(v)):
        raise ValueError("both arrays must have one dimension, and must not be empty")


@kernel(np.convolve)
def _convolve(a: NDArray, v: NDArray, mode: str = "full") -> Any:
    x, y = np.atleast_1d(a), np.atleast_1d(v)
    _require_vectors(x, y)
    common = np.result_type(x, y)
    x, y = np.ascontiguousarray(x, common), np.ascontiguousarray(y, common)
    longer, shorter = (y, x) if len(y) > len(x) else (x, y)
    return _sliding_sums(longer, shorter[::-1].copy(), mode, False)


@kernel(np.correlate)
def _correlate(a: NDArray, v: NDArray, mode: str = "valid") -> Any:
    _require_vectors(a, v)
    common, is_flipped = np.result_type(a, v), len(v) > len(a)
    x, y = np.ascontiguousarray(a, common), np.ascontiguousarray(v.conj(), common)
    longer, shorter = (y[::-1].copy(), x[::-1].copy()) if is_flipped else (x, y)
    return _sliding_sums(longer, shorter, mode, is_flipped)


@kernel(np.cov)
def _cov(
    m: NDArray, y: NDArray | None = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Any:
    def variables(table: Any, are_rows: bool) -> Any:
        rows = np.atleast_2d(table) if are_rows or table.ndim < 2 else table.T
        return rows.astype(np.result_type(table, np.float64))

    if m.ndim > 2 or (y is not None and y.ndim > 2):
        raise ValueError("an array has more than 2 dimensions")
    data = variables(m, rowvar)
    if not len(data):
        return np.empty((0, 0))
    if y is not None:
        data = np.concatenate((data, variables(y, rowvar or y.ndim < 2 or len(y) == 1)))
    freedom = data.shape[1] - (int(not bias) if ddof is None else ddof)
    centred = data - data.mean(axis=1, keepdims=True)
    products = (centred @ centred.conj().T) * (1 / np.float64(max(freedom, 0)))
    return products[0, 0, ...] if len(products) == 1 else products


@kernel(np.corrcoef)
def _corrcoef(x: NDArray, y: NDArray | None = None, rowvar: bool = True) -> Any:
    if is_complex(x) or (y is not None and is_complex(y)):
        unsupported("np.corrcoef() of complex values")
    c = np.atleast_2d(np.cov(x, y, rowvar))
    deviations = np.sqrt(np.diagonal(c))
    return (
        c[0, 0] / c[0, 0] if len(c) == 1 else np.clip(c / deviations[:, None] / deviations, -1, 1)
    )


@kernel(np.vecdot)
def _vecdot(x1: NDArray, x2: NDArray, /) -> Any:
    if not (x1.ndim and x2.ndim) or x1.shape[-1] != x2.shape[-1]:
        raise ValueError("vecdot: the last axes must have the same length")
    return np.einsum("...i,...i", x1.conj(), x2)


@kernel(np.vander)
def _vander(x: NDArray, N: Any = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    table = np.ones((len(x), len(x) if N is None else N), np.result_type(x, np.intp))
    powers = table if increasing else table[:, ::-1]
    powers[:, 1:] = x[:, None]
    powers[:, 1:] = np.cumprod(powers[:, 1:], 1)
    return table
