"""The functions of `np.linalg` that find eigenvalues, singular values and orthogonal factors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.arrays.blas import blas_product
from tilery.frontend.library.arrays.definitions import NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import (
    is_complex,
    is_inexact,
    may_return_rare_type,
    unsupported,
)
from tilery.frontend.library.arrays.lapack import (
    lapack,
    lapack_or_nan,
    real_dtype,
    require_matrices,
    require_square,
    result_dtype,
)
from tilery.frontend.library.numpy_traits import (
    COND_MAY_BE_COMPLEX,
    COND_TAKES_NAN,
    EIGENVALUES_MAY_BE_REAL,
    PINV_OF_INTEGERS_IS_FLOAT,
    RANK_TAKES_EMPTY,
    SVD_GIVES_ZERO_A_SIGN,
    EighResult,
    EigResult,
    QRResult,
    SVDResult,
)

_NOT_GIVEN = ...


def _is_lower(triangle: str) -> bool:
    if triangle not in ("L", "l", "U", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle in ("L", "l")


@kernel(np.linalg.eigh)
def _eigh(a: NDArray, UPLO: str = "L") -> Any:
    name = "eigh_lo" if _is_lower(UPLO) else "eigh_up"
    require_square(a)
    values, vectors = lapack(name, a)
    return EighResult(
        values.astype(real_dtype(a), copy=False), vectors.astype(result_dtype(a), copy=False)
    )


@kernel(np.linalg.eigvalsh)
def _eigvalsh(a: NDArray, UPLO: str = "L") -> Any:
    name = "eigvalsh_lo" if _is_lower(UPLO) else "eigvalsh_up"
    require_square(a)
    return lapack(name, a).astype(real_dtype(a), copy=False)


def _require_finite(a: Any) -> None:
    require_square(a)
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")


def _stay_complex(a: Any, values: Any) -> Any:
    """Return whether NumPy gives these eigenvalues of a matrix as complex numbers."""
    if is_complex(a) or not EIGENVALUES_MAY_BE_REAL:
        return True
    are_real = (values.imag == 0).all()
    if may_return_rare_type():
        return not are_real
    if not are_real:
        raise UnsupportedValueError("the eigenvalues are complex, and only real ones were compiled")
    return False


@kernel(np.linalg.eig)
def _eig(a: NDArray) -> Any:
    _require_finite(a)
    values, vectors = lapack("eig", a)
    if _stay_complex(a, values):
        dtype = np.result_type(result_dtype(a), np.complex64)
        return EigResult(values.astype(dtype, copy=False), vectors.astype(dtype, copy=False))
    real = real_dtype(a)
    return EigResult(values.real.astype(real, copy=False), vectors.real.astype(real, copy=False))


@kernel(np.linalg.eigvals)
def _eigvals(a: NDArray) -> Any:
    _require_finite(a)
    values = lapack("eigvals", a)
    if _stay_complex(a, values):
        return values.astype(np.result_type(result_dtype(a), np.complex64), copy=False)
    return values.real.astype(real_dtype(a), copy=False)


def _hermitian_svd(a: Any) -> Any:
    values, vectors = np.linalg.eigh(a)
    signs = np.copysign(1.0, values) if SVD_GIVES_ZERO_A_SIGN else np.sign(values)
    order = np.argsort(np.abs(values))[..., ::-1]
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    vh = (u * np.take_along_axis(signs, order, -1)[..., None, :]).mT.conjugate()
    return SVDResult(u, np.take_along_axis(np.abs(values), order, -1), vh)


@kernel(np.linalg.svd)
def _svd(
    a: NDArray, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        return _hermitian_svd(a) if compute_uv else np.sort(abs(np.linalg.eigvalsh(a)))[..., ::-1]
    require_matrices(a)
    if not compute_uv:
        return lapack("svd", a).astype(real_dtype(a), copy=False)
    u, values, vh = lapack("svd_f" if full_matrices else "svd_s", a)
    return SVDResult(
        u.astype(result_dtype(a), copy=False),
        values.astype(real_dtype(a), copy=False),
        vh.astype(result_dtype(a), copy=False),
    )


@kernel(np.linalg.svdvals)
def _svdvals(x: NDArray, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


@kernel(np.linalg.qr)
def _qr(a: NDArray, mode: str = "reduced") -> Any:
    if mode in ("f", "full", "e", "economic"):
        unsupported("a deprecated mode of np.linalg.qr")
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError("Unrecognized mode")
    require_matrices(a)
    (m, n), dtype = a.shape[-2:], result_dtype(a)
    packed = a.astype(np.result_type(dtype, np.float64))
    scales = lapack("qr_r_raw", packed)
    if mode == "raw":
        return packed.mT.astype(dtype, copy=False), scales.astype(dtype, copy=False)
    is_complete = mode == "complete" and m > n
    r = np.triu(packed[..., : m if is_complete else min(m, n), :]).astype(dtype, copy=False)
    if mode == "r":
        return r
    if is_complete:
        return QRResult(lapack("qr_complete", packed, scales).astype(dtype, copy=False), r)
    return QRResult(lapack("qr_reduced", packed, scales).astype(dtype, copy=False), r)


@kernel(np.linalg.pinv)
def _pinv(a: NDArray, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    has_float_dtype = is_inexact(a) or PINV_OF_INTEGERS_IS_FLOAT
    if rcond is None and rtol is None:
        if not has_float_dtype:
            raise ValueError("the data type is not inexact")
        require_matrices(a)
        rcond = max(a.shape[-2:]) * np.finfo(result_dtype(a)).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    if a.ndim < 2 and a.size == 0:
        raise ValueError("not enough values to unpack")
    require_matrices(a)
    if a.shape[-2] == 0 or a.shape[-1] == 0:
        if not (has_float_dtype or may_return_rare_type()):
            raise UnsupportedValueError("np.linalg.pinv of no integers gives integers, not floats")
        return np.empty(a.mT.shape, result_dtype(a) if has_float_dtype else a.dtype)
    u, values, vh = np.linalg.svd(a.conjugate(), False, True, hermitian)
    is_large = values > np.asarray(rcond)[..., None] * values.max(-1, keepdims=True)
    inverses = np.zeros_like(values)
    np.divide(1, values, out=inverses, where=is_large)
    return blas_product(vh.mT, inverses[..., None] * u.mT)


@kernel(np.linalg.matrix_rank)
def _matrix_rank(A: NDArray, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if A.ndim < 2:
        return int((A != 0).any())
    values = np.linalg.svd(A, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.count_nonzero(values > np.asarray(tol)[..., None], -1)
    if not RANK_TAKES_EMPTY and values.shape[-1] == 0:
        raise ValueError("zero-size array to reduction operation maximum which has no identity")
    largest = values.max(-1, keepdims=True, initial=0)
    if rtol is None:
        rounding = max(A.shape[-2:]) * np.finfo(values.dtype).eps
        return np.count_nonzero(values > largest * rounding, -1)
    return np.count_nonzero(values > largest * np.asarray(rtol)[..., None], -1)


def _singular_values(x: Any) -> Any:
    values = lapack_or_nan("svd", x) if COND_TAKES_NAN else lapack("svd", x)
    return values.astype(real_dtype(x), copy=False)


def _condition(x: Any, p: Any) -> Any:
    if p is None or p in (2, -2):
        require_matrices(x)
        values = _singular_values(x)
        with np.errstate(all="ignore"):
            return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    require_square(x)
    inverse = lapack_or_nan("inv", x)
    with np.errstate(all="ignore"):
        if p == "nuc":
            found = _singular_values(x).sum(-1) * _singular_values(inverse).sum(-1)
        else:
            found = np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
    return found.astype(result_dtype(x) if COND_MAY_BE_COMPLEX else real_dtype(x))


@kernel(np.linalg.cond)
def _cond(x: NDArray, p: Any = None) -> Any:
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    found = _condition(x, p)
    return np.where(np.isnan(found) & ~np.isnan(x).any((-2, -1)), np.inf, found)[()]
