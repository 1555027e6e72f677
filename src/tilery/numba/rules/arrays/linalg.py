"""`np.linalg`. Numba rejects what is not finite, and no result's type depends on its values."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Tuple, Value, constant
from tilery.frontend.library.arrays.intrinsics import is_inexact
from tilery.numba.rules.arrays.definitions import kernel
from tilery.numba.rules.arrays.expressions import by_loop
from tilery.numba.rules.arrays.operands import is_array
from tilery.numba.rules.table import RULES

# From this version on, NumPy's eigenvalues are always complex, and so are Numba's.
_EIGENVALUES_ARE_COMPLEX = np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0"
_BY_LAPACK = "cond det eigh eigvalsh inv lstsq matrix_rank pinv qr slogdet solve svd"
_LEAST_SAFE_NORM = 1e-140  # The squares that have underflowed add nothing to such a one.


def _is_matrix(value: Value) -> bool:
    return is_array(value) and value.rank == 2 and value.dtype.kind in "fc"


def _require_finite(a: Any) -> None:
    if not np.all(np.isfinite(a)):
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs.")


def _in_fortran_order(b: Builder, result: Value) -> Value:
    if isinstance(result, Tuple):
        return Tuple(tuple(_in_fortran_order(b, item) for item in result.items))
    return call(b, np.asfortranarray, result) if _is_matrix(result) else result


def _by_lapack(function: object, b: Builder, /, *args: Value, **kwargs: Value) -> Value | None:
    """Check the operands, and return the results as LAPACK lays them out."""
    if not (args and _is_matrix(args[0])):
        return None
    for operand in filter(is_array, args[:2]):
        call(b, _require_finite, operand)
    if function is np.linalg.lstsq and len(args) == 2:
        kwargs.setdefault("rcond", constant(-1.0))
    return each(b, partial(_in_fortran_order, b), call(b, function, *args, **kwargs))


for _name in _BY_LAPACK.split():
    _function = getattr(np.linalg, _name)
    RULES.replaces(_function)(partial(_by_lapack, _function))


@kernel(np.linalg.norm)
def _norm(x: Any) -> Any:
    """BLAS's `nrm2` neither overflows nor underflows unless its result does."""
    if not is_inexact(x):
        return NotImplemented
    wide = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    length = np.linalg.norm(wide)
    if x.real.dtype == np.float32:
        return np.float32(length)
    return length if _LEAST_SAFE_NORM < length < np.inf else _scaled_norm(x, length)


@operation(inlined_up_to=NEVER)
def _scaled_norm(x: Any, estimate: Any) -> Any:
    greatest = total = np.float64(0)
    for element in x.flat:
        greatest = max(greatest, abs(element))
    if not 0 < greatest < np.inf:
        return estimate
    for element in x.flat:
        total += (abs(element) / greatest) ** 2
    return greatest * np.sqrt(total)


@kernel(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return by_loop(np.multiply, a.ravel()[:, None], np.asarray(b).ravel())


def _is_real_matrix(value: Value) -> bool:
    is_real = is_array(value) and value.dtype.kind == "f"
    return is_real and _is_matrix(value) and not _EIGENVALUES_ARE_COMPLEX


@kernel(np.linalg.eigvals, first=_is_real_matrix)
def _eigvals(a: Any) -> Any:
    values = np.linalg.eigvals(a)
    if np.iscomplexobj(values):
        raise ValueError("eigvals() argument must not cause a domain change.")
    return values.copy()


@kernel(np.linalg.eig, first=_is_real_matrix)
def _eig(a: Any) -> Any:
    values, vectors = np.linalg.eig(a)
    if np.iscomplexobj(values):
        raise ValueError("eig() argument must not cause a domain change.")
    return values.real.copy(), np.asfortranarray(vectors.real)
