"""Solves linear systems by LAPACK's methods. The order of the sums is Tilery's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel, operation
from tilery.frontend.library.arrays.intrinsics import is_inexact, peek, poke, unsupported


def _square(a: Any) -> Any:
    """Return a copy in double precision, as NumPy uses. Raise LinAlgError unless it is square."""
    if a.ndim > 2:
        unsupported("np.linalg on a stack of matrices")
    if a.ndim < 2 or a.shape[0] != a.shape[-1]:
        raise np.linalg.LinAlgError("the array must be a square matrix")
    return a.astype(np.result_type(a, np.float64), "C")


def _result_dtype(*arrays: Any) -> Any:
    return np.result_type(*(a if is_inexact(a) else np.float64 for a in arrays))


def _swap_rows(a: Any, i: int, k: int) -> None:
    for j in range(a.shape[1]):
        upper = peek(a, k, j)
        poke(a, k, j, peek(a, i, j))
        poke(a, i, j, upper)


def _subtract_row(a: Any, i: int, k: int, factor: Any, start: int) -> None:
    for j in range(start, a.shape[1]):
        poke(a, i, j, peek(a, i, j) - factor * peek(a, k, j))


def _eliminate(a: Any) -> int:
    """Clear what lies below the diagonal, with partial pivoting.

    Return the sign of the permutation, or 0 if the leading square is singular.
    """
    sign = 1
    for k in range(len(a)):
        pivot = k + int(np.argmax(np.abs(a[k:, k].real) + np.abs(a[k:, k].imag)))
        if a[pivot, k] == 0:
            return 0
        if pivot != k:
            _swap_rows(a, pivot, k)
            sign = -sign
        for i in range(k + 1, len(a)):
            _subtract_row(a, i, k, peek(a, i, k) / peek(a, k, k), k + 1)
    return sign


@operation()
def solve(a: Any, b: Any, x: Any) -> None:
    square = _square(a)
    if b.ndim > 2:
        unsupported("np.linalg on a stack of matrices")
    if not b.ndim or len(b) != len(a):
        raise ValueError("solve: the right side must have a row for each of the matrix")
    n, system = len(a), np.hstack((square, b if b.ndim == 2 else b[:, None])).copy()
    if not _eliminate(system):
        raise np.linalg.LinAlgError("Singular matrix")
    for k in range(n - 1, -1, -1):
        system[k, n:] /= system[k, k]
        for i in range(k):
            _subtract_row(system, i, k, peek(system, i, k), n)
    x[...] = system[:, n:] if b.ndim == 2 else system[:, n]


@operation()
def inv(a: Any, inverse: Any) -> None:
    solve(a, np.eye(a.shape[0] if a.ndim else 0, dtype=inverse.dtype), inverse)


@operation()
def det(a: Any) -> Any:
    square = _square(a)
    sign, pivots = _eliminate(square), np.diagonal(square)
    # Logarithms keep the partial products from overflowing.
    size = np.exp(np.sum(np.log(np.abs(pivots))))
    return _result_dtype(a).type(sign * np.prod(np.sign(pivots)) * size if sign else 0)


@operation()
def cholesky(a: Any, factor: Any) -> None:
    lower = np.tril(_square(a))
    for j in range(len(lower)):
        row = lower[j, :j].conj()
        rest = (lower[j, j] - lower[j, :j] @ row).real
        if rest <= 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        lower[j, j] = np.sqrt(rest)
        lower[j + 1 :, j] = (lower[j + 1 :, j] - lower[j + 1 :, :j] @ row) / np.sqrt(rest)
    factor[...] = lower


@kernel(np.linalg.solve)
def _solve(a: NDArray, b: NDArray) -> Any:
    x = np.empty(b.shape, _result_dtype(a, b))
    solve(a, b, x)
    return x


@kernel(np.linalg.inv)
def _inv(a: NDArray) -> Any:
    inverse = np.empty(a.shape, _result_dtype(a))
    inv(a, inverse)
    return inverse


@kernel(np.linalg.det)
def _det(a: NDArray) -> Any:
    return det(a)


@kernel(np.linalg.cholesky)
def _cholesky(a: NDArray, /) -> Any:
    factor = np.empty(a.shape, _result_dtype(a))
    cholesky(a, factor)
    return factor
