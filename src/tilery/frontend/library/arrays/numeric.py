"""Elementwise functions that are not ufuncs, written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import call
from tilery.frontend.library.arrays.conversion import row
from tilery.frontend.library.arrays.definitions import NDArray, Out, kernel
from tilery.frontend.library.arrays.intrinsics import (
    is_complex,
    is_inexact,
    mapped,
    number_or_array,
    unsupported,
    weak_or_array,
)
from tilery.frontend.library.arrays.nests import copy
from tilery.frontend.library.numpy_traits import ROUND_RETURNS_INTEGERS
from tilery.frontend.objects.array import Array


def _round_real(x: Any, decimals: Any) -> Any:
    scale = 1.0
    # NumPy does this, which from 1e23 on differs from `**`.
    for _ in range(min(abs(decimals), 309)):
        scale *= 10.0
    if is_inexact(x):
        return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
    return x if decimals >= 0 else (np.rint(x / scale) * scale).astype(x.dtype)


@kernel(np.round, np.around, "round")
def _round(a: NDArray, decimals: Any = 0, out: Out = None) -> Any:
    if a.dtype == np.bool_:
        unsupported("np.round() of bool")
    if ROUND_RETURNS_INTEGERS and a.ndim and not is_inexact(a) and decimals >= 0:
        return a
    if not is_complex(a):
        return number_or_array(np.array(_round_real(a, decimals), a.dtype))
    rounded = np.empty_like(a)
    rounded.real[...], rounded.imag[...] = (
        _round_real(a.real, decimals),
        _round_real(a.imag, decimals),
    )
    return number_or_array(rounded)


@kernel("conj", "conjugate")
def _conjugate(a: NDArray, /) -> Any:
    return np.conjugate(a) if is_complex(a) else a


@kernel(np.angle)
def _angle(z: NDArray, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag if is_complex(z) else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@kernel(np.sinc)
def _sinc(x: NDArray) -> Any:
    angle = np.pi * x
    safe = np.where(angle, angle, np.finfo(angle.dtype).eps)
    return np.sin(safe) / safe


@kernel(np.isposinf)
def _isposinf(x: NDArray, out: Any = None) -> Any:
    return np.logical_and(np.isinf(x), ~np.signbit(x) if is_inexact(x) else True, out=out)


@kernel(np.isneginf)
def _isneginf(x: NDArray, out: Any = None) -> Any:
    return np.logical_and(np.isinf(x), np.signbit(x) if is_inexact(x) else True, out=out)


@kernel(np.iscomplexobj)
def _iscomplexobj(x: NDArray) -> Any:
    return is_complex(x)


@kernel(np.isrealobj)
def _isrealobj(x: NDArray) -> Any:
    return not is_complex(x)


@kernel(np.isscalar)
def _isscalar(element: Any) -> bool:
    return isinstance(element, (int, float, complex, str, np.generic))


@kernel(np.nan_to_num)
def _nan_to_num(
    x: NDArray, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    clean = x.copy("K") if copy else x
    if is_inexact(x):
        kind, limits = x.real.dtype.type, np.finfo(x.dtype)
        high = kind(limits.max if posinf is None else posinf)
        low = kind(limits.min if neginf is None else neginf)

        def finite(y: Any) -> Any:
            return kind(nan) if y != y else high if y == np.inf else low if y == -np.inf else y

        for half in (clean.real, clean.imag) if is_complex(x) else (clean,):
            half[...] = mapped(finite, kind, half)
    return number_or_array(clean)


@kernel(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    x, y = weak_or_array(a), weak_or_array(b)
    y = y if np.issubdtype(np.result_type(y), np.inexact) else y * 1.0
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@kernel(np.allclose)
def _allclose(
    a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@kernel(np.array_equal)
def _array_equal(a1: NDArray, a2: NDArray, equal_nan: bool = False) -> bool:
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2))


@kernel(np.array_equiv)
def _array_equiv(a1: NDArray, a2: NDArray) -> bool:
    for n, m in zip(a1.shape[::-1], a2.shape[::-1], strict=False):
        if n != m and 1 not in (n, m):
            return False
    return bool(np.all(a1 == a2))


@kernel(np.fix)
def _fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out=out)


@kernel(np.real_if_close)
def _real_if_close(a: NDArray, tol: Any = 100) -> Any:
    if not is_complex(a):
        return a
    return a.real if np.all(abs(a.imag) < (np.finfo(a.dtype).eps * tol if tol > 1 else tol)) else a


@kernel(np.polyval)
def _polyval(p: NDArray, x: NDArray) -> Any:
    if p.ndim != 1:
        unsupported("np.polyval() with coefficients that are not a vector")
    common = np.result_type(p, x)

    def horner(at: Any) -> Any:
        y = common.type(0)
        for coefficient in p:
            y = y * at + coefficient
        return y

    return mapped(horner, common, x)


@kernel(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not isinstance(condlist, tuple) or not isinstance(choicelist, tuple):
        unsupported("np.select() of lists that are not written in the call")
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError("there must be as many choices as conditions, and at least one")
    operands = tuple(weak_or_array(choice) for choice in (*choicelist, default))
    chosen = np.asarray(default).astype(np.result_type(*operands))
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if np.asarray(condition).dtype != np.bool_:
            raise TypeError("each condition should be a boolean array")
        chosen = np.where(condition, choice, chosen)
    return chosen


@kernel(np.iscomplex)
def _iscomplex(x: NDArray) -> Any:
    return x.imag != 0


@kernel(np.isreal)
def _isreal(x: Any) -> Any:
    number: Any = x if np.isscalar(x) else np.asarray(x)  # Python's number gives Python's bool.
    return number.imag == 0


@kernel("tolist")
def _tolist(a: NDArray, /) -> Any:
    return [a[i, ...].tolist() for i in range(len(a))] if a.ndim else a.item()


def listed_rows(b: Builder, array: Array) -> Indexed:
    """Return `iter(array.tolist())`, which makes each row only when it is reached."""
    rows = copy(b, array)  # The loop may write to the array.
    return Indexed(rows.shape[0], lambda k: call(b, _tolist, row(rows, k)))
