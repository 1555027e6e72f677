"""The functions of `np.linalg` that are other forms of NumPy's products and norms."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import Axes, Ints, NDArray, Out, kernel
from tilery.frontend.library.arrays.intrinsics import flattened, normal_axis
from tilery.frontend.objects.array import DType


@kernel(np.linalg.diagonal)
def _diagonal(x: NDArray, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@kernel(np.linalg.trace)
def _trace(x: NDArray, /, *, offset: Any = 0, dtype: DType | None = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@kernel(np.linalg.matrix_transpose)
def _matrix_transpose(x: NDArray, /) -> Any:
    return x.mT


@kernel(np.linalg.matmul)
def _matmul(x1: NDArray, x2: NDArray, /) -> Any:
    return x1 @ x2


@kernel(np.linalg.tensordot)
def _tensordot(a: NDArray, b: NDArray, /, *, axes: Ints = 2) -> Any:
    return np.tensordot(a, b, axes)


@kernel(np.linalg.vecdot)
def _vecdot(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> Any:
    if not (x1.ndim and x2.ndim):
        raise ValueError("vecdot: an operand does not have enough dimensions")
    return np.vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@kernel(np.linalg.outer)
def _outer(x1: NDArray, x2: NDArray, /) -> Any:
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(x1, x2)


@kernel(np.linalg.cross)
def _cross(x1: NDArray, x2: NDArray, /, *, axis: int = -1) -> Any:
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.moveaxis(np.cross(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)), -1, axis)


def _chain(arrays: Any) -> Any:
    """Return the product of matrices, from the end at which that takes fewer operations."""
    from_left = len(arrays[0]) * sum(float(x.size) for x in arrays[1:])
    from_right = arrays[-1].shape[1] * sum(float(x.size) for x in arrays[:-1])
    return _from_left(arrays) if from_left < from_right else _from_right(arrays)


def _from_left(arrays: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else np.dot(_from_left(arrays[:-1]), arrays[-1])


def _from_right(arrays: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else np.dot(arrays[0], _from_right(arrays[1:]))


@kernel(np.linalg.multi_dot)
def _multi_dot(arrays: Any, *, out: Out = None) -> Any:
    given = tuple(arrays)
    if len(given) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(given) == 2:
        return np.dot(given[0], given[1])
    first, last = np.asarray(given[0]), np.asarray(given[-1])
    matrices = (
        first[None] if first.ndim == 1 else first,
        *(np.asarray(x) for x in given[1:-1]),
        last[:, None] if last.ndim == 1 else last,
    )
    for matrix in matrices:
        if matrix.ndim != 2:
            raise np.linalg.LinAlgError("Array must be two-dimensional")
    product = _chain(matrices)
    if first.ndim == 1 and last.ndim == 1:
        return product[0, 0]
    return product.ravel() if first.ndim == 1 or last.ndim == 1 else product


@kernel(np.linalg.matrix_norm)
def _matrix_norm(x: NDArray, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@kernel(np.linalg.vector_norm)
def _vector_norm(x: NDArray, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if axis is None:
        norm = np.linalg.norm(flattened(x), ord, 0)
        return np.reshape(norm, (1,) * x.ndim)[()] if keepdims else norm
    if not isinstance(axis, tuple):
        return np.linalg.norm(x, ord, normal_axis(x, axis), keepdims)
    moved = np.moveaxis(x, axis, tuple(range(len(axis))))
    length = 1
    for size in moved.shape[: len(axis)]:
        length *= size
    norm = np.linalg.norm(moved.reshape((length, *moved.shape[len(axis) :])), ord, 0)
    return np.expand_dims(norm, axis) if keepdims else norm
