"""`np.emath`, whose functions give complex results for real numbers outside their real domains."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import is_complex, unsupported


def _applied(ufunc: Any, x: Any, is_outside: Any) -> Any:
    if is_complex(x):
        return ufunc(x)
    if x.dtype.kind not in "if" or x.itemsize < 4:
        unsupported("np.emath of bools, unsigned integers or narrow numbers")
    if np.any(is_outside(x)):
        return ufunc(x.astype(np.complex64 if x.dtype.type is np.float32 else np.complex128))
    return ufunc(x)


def _is_negative(x: Any) -> Any:
    return x < 0


def _is_beyond_one(x: Any) -> Any:
    return abs(x) > 1


@kernel(np.emath.sqrt)
def _sqrt(x: NDArray) -> Any:
    return _applied(np.sqrt, x, _is_negative)


@kernel(np.emath.log)
def _log(x: NDArray) -> Any:
    return _applied(np.log, x, _is_negative)


@kernel(np.emath.arccos)
def _arccos(x: NDArray) -> Any:
    return _applied(np.arccos, x, _is_beyond_one)


@kernel(np.emath.arcsin)
def _arcsin(x: NDArray) -> Any:
    return _applied(np.arcsin, x, _is_beyond_one)
