"""The functions of `np.linalg` that solve, invert and take determinants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core.operations import operation
from tilery.frontend.library.arrays.blas import blas_product
from tilery.frontend.library.arrays.definitions import Ints, NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import is_inexact, may_return_rare_type, unsupported
from tilery.frontend.library.arrays.lapack import (
    lapack,
    real_dtype,
    require_square,
    result_dtype,
)
from tilery.frontend.library.arrays.small_matrices import factorised, in_loop
from tilery.frontend.library.numpy_traits import SlogdetResult


@operation()
def solve(a: Any, b: Any, repeats: bool) -> Any:
    return factorised("solve1" if b.ndim == 1 else "solve", repeats, a, b)


@operation()
def inv(a: Any, repeats: bool) -> Any:
    return factorised("inv", repeats, a)


@operation()
def det(a: Any, repeats: bool) -> Any:
    return factorised("det", repeats, a)


@operation()
def cholesky(a: Any, upper: bool, repeats: bool) -> Any:
    return factorised("cholesky_up" if upper else "cholesky_lo", repeats, a)


def _as_type(x: Any, dtype: Any) -> Any:
    return x.astype(dtype, copy=False) if x.ndim else x.astype(dtype)


@kernel(np.linalg.solve)
def _solve(a: NDArray, b: NDArray) -> Any:
    require_square(a)
    dtype = result_dtype(a, b)
    return solve(a, b, in_loop()).astype(dtype, copy=False)


@kernel(np.linalg.inv)
def _inv(a: NDArray) -> Any:
    require_square(a)
    dtype = result_dtype(a)
    return inv(a, in_loop()).astype(dtype, copy=False)


@kernel(np.linalg.det)
def _det(a: NDArray) -> Any:
    require_square(a)
    return _as_type(det(a, in_loop()), result_dtype(a))


@kernel(np.linalg.cholesky)
def _cholesky(a: NDArray, /, *, upper: bool = False) -> Any:
    require_square(a)
    dtype = result_dtype(a)
    return cholesky(a, upper, in_loop()).astype(dtype, copy=False)


@kernel(np.linalg.slogdet)
def _slogdet(a: NDArray) -> Any:
    require_square(a)
    sign, size = lapack("slogdet", a)
    return SlogdetResult(_as_type(sign, result_dtype(a)), _as_type(size, real_dtype(a)))


@kernel(np.linalg.lstsq)
def _lstsq(a: NDArray, b: NDArray, rcond: Any = None) -> Any:
    right = b[:, None] if b.ndim == 1 else b
    if a.ndim != 2 or right.ndim != 2:
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    (m, n), columns = a.shape, right.shape[1]
    if len(right) != m:
        raise np.linalg.LinAlgError("Incompatible dimensions")
    if rcond is not None and (np.ndim(rcond) or np.iscomplexobj(rcond)):
        unsupported("np.linalg.lstsq with an `rcond` that is not a real number")
    cutoff = np.finfo(np.float64).eps * max(m, n) if rcond is None else rcond
    # LAPACK cannot do without a right side.
    padded = np.zeros((m, max(columns, 1)), np.result_type(right, np.float64))
    padded[:, :columns] = right
    x, residuals, rank, values = lapack("lstsq", a, padded, cutoff)
    if m == 0:
        x[...] = 0
    return (
        (x[:, 0] if b.ndim == 1 else x[:, :columns]).astype(result_dtype(a, b)),
        residuals[: columns if rank == n and m > n else 0].astype(real_dtype(a, b)),
        rank,
        values.astype(real_dtype(a, b), copy=False),
    )


@operation()
def matrix_product(x: Any, y: Any) -> Any:
    return blas_product(x, y)


def _positive_power(a: Any, n: Any) -> Any:
    """Multiply in NumPy's order, on which the last digits depend."""
    if n == 1:
        return a
    square = matrix_product(a, a)
    if n == 2:
        return square
    if n == 3:
        return matrix_product(square, a)
    return higher_power(a, square, n)


@operation()
def higher_power(a: Any, square: Any, n: Any) -> Any:
    result = square.copy()
    if n & 3 == 1:
        result[...] = a
    elif n & 3 == 3:
        result[...] = matrix_product(a, square)
    has_result, rest = n & 3 != 0, n >> 2
    while rest > 0:
        square = matrix_product(square, square)
        if rest & 1:
            result = matrix_product(result, square) if has_result else square
            has_result = True
        rest >>= 1
    return result


@kernel(np.linalg.matrix_power)
def _matrix_power(a: NDArray, n: Any) -> Any:
    require_square(a)
    if not isinstance(n, (int, np.integer)):
        raise TypeError("exponent must be an integer")
    if n == 0:
        identity = np.empty_like(a)
        identity[...] = np.eye(a.shape[-1], dtype=a.dtype)
        return identity
    if n > 0:
        return _positive_power(a, int(n))
    if not (is_inexact(a) or may_return_rare_type()):
        raise UnsupportedValueError("a negative power of a matrix of integers gives floats")
    return _positive_power(lapack("inv", a).astype(result_dtype(a), copy=False), -int(n))


@kernel(np.linalg.tensorsolve)
def _tensorsolve(a: NDArray, b: NDArray, axes: Ints = None) -> Any:
    moved = a if axes is None else np.moveaxis(a, axes, tuple(range(a.ndim - len(axes), a.ndim)))
    shape = moved.shape[-(a.ndim - b.ndim) :]
    side = math.prod(shape)
    if a.size != side * side:
        raise np.linalg.LinAlgError("prod(a.shape[b.ndim:]) must equal prod(a.shape[:b.ndim])")
    x = lapack("solve1", moved.reshape(side, side), b.ravel())
    return x.astype(result_dtype(a, b), copy=False).reshape(shape)


@kernel(np.linalg.tensorinv)
def _tensorinv(a: NDArray, ind: int = 2) -> Any:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    square = a.reshape(math.prod(a.shape[ind:]), -1)
    require_square(square)
    inverse = lapack("inv", square).astype(result_dtype(a), copy=False)
    return inverse.reshape(a.shape[ind:] + a.shape[:ind])
