"""Sums, products and moments. Numba takes their terms one by one, in the order of memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import NONE, Scalar, Value, constant, extent
from tilery.frontend.library.arrays.definitions import Axes, native
from tilery.frontend.library.arrays.intrinsics import is_inexact
from tilery.frontend.library.arrays.nests import nest
from tilery.frontend.library.arrays.reductions import (
    Accumulator,
    number,
    reduce_by,
    reduced_axes,
    reduction_dtype,
)
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.objects.array import Array, DType, allocate
from tilery.ir import build
from tilery.numba.rules.arrays.definitions import is_real_array, kernel
from tilery.numba.rules.arrays.expressions import by_loop
from tilery.numba.rules.arrays.operands import is_array, order_among
from tilery.numba.rules.table import RULES

Term = Callable[[Scalar], Value]

_FLOAT64 = np.dtype(np.float64)


def _has_free_order(b: Builder, dtype: DType) -> bool:
    """Return whether the terms may take any order. Under `parallel=True`, Numba's threads do."""
    return dtype.kind not in "fc" or b.mode.fastmath or b.mode.trusts_prange


def _apply(b: Builder, ufunc: np.ufunc, *numbers: Value) -> Scalar:
    return convert.scalar(b.share(ufuncs.apply(b, ufunc, *numbers)))


def _widened(x: Scalar) -> Scalar:
    return convert.cast(x, np.promote_types(x.dtype, _FLOAT64))


def _fold(b: Builder, ufunc: np.ufunc, a: Array, dtype: DType, term: Term = lambda x: x) -> Scalar:
    """Return the sum or the product of a term for each element."""
    total = Accumulator(b, number(ufunc.identity, dtype))
    with nest(b, a.shape, order_among(a.rank, a)) as at:
        x = convert.cast(convert.scalar(term(a.load(b, at))), dtype)
        if _has_free_order(b, dtype):
            total.combine(ufunc, x)
        else:
            total.set(_apply(b, ufunc, total.get(), x))
    return total.get()


def _unless_nan(b: Builder, x: Scalar, term: Scalar, neutral: int) -> Value:
    is_nan = convert.truth(b, _apply(b, np.isnan, x))
    return choose(b, [(is_nan, number(neutral, term.dtype)), (build.TRUE, term)])


def _sum_along(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    """Return `np.sum` with each total's terms in order."""


@native(_sum_along)
def _sum_in_order(b: Builder, a: Array, axis: Axes = None, dtype: DType | None = None) -> Value:
    axes, dtype = reduced_axes(b, a, axis), reduction_dtype(b, np.add, a.kind.dtype, dtype)
    kept = [i for i in range(a.rank) if i not in axes]
    if not kept:
        return _fold(b, np.add, a, dtype)
    if _has_free_order(b, dtype) and a.order == tuple(range(a.rank)):
        return reduce_by(b, np.add, a, axes, dtype)
    totals = allocate(b, dtype, [a.shape[i] for i in kept], zeroed=True)
    with nest(b, a.shape, order_among(a.rank, a)) as at:
        place, term = [at[i] for i in kept], convert.cast(a.load(b, at), dtype)
        totals.store(b, place, _apply(b, np.add, totals.load(b, place), term))
    return totals


@RULES.replaces(np.sum)
def _sum(b: Builder, a: Value, axis: Value = NONE, dtype: Value = NONE) -> Value | None:
    return call(b, _sum_along, a, axis, dtype) if is_array(a) else None


def _of_arrays(*functions: object) -> Callable[[Callable[[Builder, Array], Value]], Any]:
    def register(reduce: Callable[[Builder, Array], Value]) -> Any:
        RULES.replaces(*functions)(lambda b, a: reduce(b, a) if is_array(a) else None)
        return reduce

    return register


def _total_dtype(b: Builder, a: Array) -> DType:
    return reduction_dtype(b, np.add, a.kind.dtype, None)


@_of_arrays(np.prod)
def _prod(b: Builder, a: Array) -> Scalar:
    return _fold(b, np.multiply, a, _total_dtype(b, a))


def _without_nans(ufunc: np.ufunc, b: Builder, a: Array) -> Scalar:
    return _fold(b, ufunc, a, _total_dtype(b, a), lambda x: _unless_nan(b, x, x, ufunc.identity))


_of_arrays(np.nansum)(partial(_without_nans, np.add))
_of_arrays(np.nanprod)(partial(_without_nans, np.multiply))


def _quotient(b: Builder, total: Scalar, count: Value) -> Scalar:
    """Divide in double precision. Each part of a complex total is divided by itself."""
    divisor = convert.cast(convert.scalar(count), _FLOAT64)
    parts = (_apply(b, np.divide, Scalar.numpy(x), divisor).expr for x in _widened(total).exprs)
    return Scalar.numpy(*parts)


@_of_arrays(np.mean, np.average)
def _mean(b: Builder, a: Array) -> Scalar:
    dtype = a.kind.dtype if a.dtype.kind in "fc" else _FLOAT64
    return b.share(convert.cast(_quotient(b, _fold(b, np.add, a, dtype), extent(a.size)), dtype))


def _squared_distance(b: Builder, x: Scalar, mean: Scalar) -> Scalar:
    parts = map(Scalar.numpy, _apply(b, np.subtract, x, mean).exprs)
    real, *imaginary = (_apply(b, np.multiply, part, part) for part in parts)
    return _apply(b, np.add, real, *imaginary) if imaginary else real


@_of_arrays(np.var)
def _var(b: Builder, a: Array) -> Scalar:
    b.check_math(expr_builders.lt(0, a.size), ZeroDivisionError, "division by zero")
    term = partial(_squared_distance, b, mean=_mean(b, a))
    return _quotient(b, _fold(b, np.add, a, _FLOAT64, term), extent(a.size))


@_of_arrays(np.std)
def _std(b: Builder, a: Array) -> Scalar:
    return _apply(b, np.sqrt, _var(b, a))


def _count_numbers(b: Builder, a: Array) -> Scalar:
    dtype = np.dtype(np.intp)
    return _fold(b, np.add, a, dtype, lambda x: _unless_nan(b, x, number(1, dtype), 0))


@_of_arrays(np.nanmean)
def _nanmean(b: Builder, a: Array) -> Scalar:
    dtype = np.promote_types(a.dtype, _FLOAT64)
    total = _fold(b, np.add, a, dtype, lambda x: _unless_nan(b, x, x, 0))
    return _quotient(b, total, _count_numbers(b, a))


@RULES.replaces(np.nanvar)
def _nanvar(b: Builder, a: Value, *, ddof: Value | None = None) -> Value | None:
    ddof = ddof or constant(0)
    if not (is_array(a) and isinstance(ddof, Scalar) and ddof.is_integral):
        return None
    mean = _nanmean(b, a)
    total = _fold(
        b, np.add, a, _FLOAT64, lambda x: _unless_nan(b, x, _squared_distance(b, x, mean), 0)
    )
    count = b.let(expr_builders.sub(_count_numbers(b, a).expr, convert.index(b, ddof)))
    variance = _quotient(b, total, Scalar.numpy(count)).expr
    return Scalar.numpy(build.select(build.lt(0, count), variance, math.nan))


@RULES.replaces(np.nanstd)
def _nanstd(b: Builder, a: Value, *, ddof: Value | None = None) -> Value | None:
    variance = _nanvar(b, a, ddof=ddof)
    return variance and _apply(b, np.sqrt, variance)


@kernel(np.average)
def _weighted_average(a: Any, axis: Any = None, *, weights: Any) -> Any:
    if axis is not None or not isinstance(weights, np.ndarray) or weights.ndim != a.ndim:
        return NotImplemented
    if a.ndim > 1 and a.shape != weights.shape:
        raise TypeError("1D weights expected when shapes of a and weights differ.")
    scale = _sum_along(weights)
    if scale == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized.")
    return _sum_along(by_loop(np.multiply, a, weights)) / scale


@kernel(np.cumsum)
def _cumsum(a: Any, axis: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.cumsum(a, axis, dtype))


@kernel(np.trace)
def _trace(a: Any, offset: Any = 0) -> Any:
    if a.ndim != 2:
        return NotImplemented
    return _sum_along(np.diagonal(a, offset), None, np.promote_types(a.dtype, np.int64))


@kernel(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    terms = y if is_inexact(y) else y.astype(np.int64)
    heights = by_loop(np.divide, terms[..., 1:] + terms[..., :-1], 2.0)
    return _sum_along(heights * (dx if x is None else np.diff(np.asarray(x))), -1)


@kernel(np.ptp, first=is_real_array)
def _ptp(a: Any) -> Any:
    if np.issubdtype(a.dtype, np.signedinteger):
        return np.int64(a.max()) - np.int64(a.min())
    return np.float64(a.max() - a.min())
