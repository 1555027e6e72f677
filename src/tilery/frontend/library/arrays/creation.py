"""New arrays: filled, counted out, or copied."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Value, constant
from tilery.frontend.library.arrays.assignment import assign
from tilery.frontend.library.arrays.conversion import as_array, exact_array
from tilery.frontend.library.arrays.definitions import NDArray, Operand, Sizes, kernel, native
from tilery.frontend.library.arrays.inner_loops import on_arrays
from tilery.frontend.library.arrays.intrinsics import counting, mapped, unsupported, weak_or_array
from tilery.frontend.library.arrays.nests import copy, tabulate
from tilery.frontend.library.arrays.reshaping import as_dense, is_contiguous
from tilery.frontend.library.arrays.shapes import order_of, shape_of, spelled
from tilery.frontend.library.arrays.views import with_rank
from tilery.frontend.library.numpy_traits import ARANGE_FUSES
from tilery.frontend.library.scalars.inner_loops import loop_for
from tilery.frontend.library.scalars.intrinsics import fma
from tilery.frontend.objects.array import Array, DType, Order, Shape, allocate
from tilery.frontend.objects.run_time_failures import check_memory
from tilery.ir import build
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import FLOAT64, INDEX

_FLOAT64 = np.dtype(np.float64)
_ADDRESSABLE_BYTES = 1 << 47


def require_room(b: Builder, dtype: DType, shape: Shape) -> None:
    """Fail here for an array that no machine could hold, since passes move and drop allocations."""
    unknown = [extent for extent in shape if not isinstance(extent, Const)]
    step = dtype.itemsize * math.prod(int(x.value) for x in shape if isinstance(x, Const))
    if not step or (unknown and all(extent in b.extents for extent in unknown)):
        return
    # A single extent stays an integer, so that a guard can take its check over.
    factors = [build.cast(x, FLOAT64) for x in unknown] if unknown[1:] else unknown
    count = reduce(build.mul, factors) if factors else Const(1)
    message = "cannot allocate an array of shape " + spelled(shape).replace(",{", ", {")
    for limit, error, text in (
        (INDEX.limits[1], ValueError, f"array is too big; {message}"),
        (_ADDRESSABLE_BYTES, MemoryError, message),
    ):
        if unknown or step > limit:
            b.check(build.le(count, limit // step), error, text, *shape)
    check_memory(b, count, step, message, *shape)


def _filled(b: Builder, dtype: DType, shape: Shape, order: Order, value: Value | None) -> Array:
    require_room(b, dtype, shape)
    is_zero = value in (constant(0), constant(0.0), constant(False))
    array = allocate(b, dtype, shape, order, zeroed=is_zero)
    if value and not is_zero:
        assign(b, array, convert.operand(b, value, dtype) if isinstance(value, Scalar) else value)
    return array


def _new(
    value: Value | None, b: Builder, shape: Sizes, dtype: DType = _FLOAT64, order: str | None = "C"
) -> Array:
    extents = shape_of(b, shape)
    return _filled(b, dtype, extents, order_of(b, order, len(extents)), value)


def _like(
    value: Value | None,
    b: Builder,
    a: Array,
    dtype: DType | None = None,
    order: str | None = "K",
    *,
    shape: Sizes | None = None,
) -> Array:
    extents = shape_of(b, shape) if shape else a.shape
    axes = order_of(b, order, len(extents), a)
    return _filled(b, dtype or a.dtype, extents, axes, value).of_class(a)


for _value, _function, _function_like in (
    (None, np.empty, np.empty_like),
    (constant(0), np.zeros, np.zeros_like),
    (constant(1), np.ones, np.ones_like),
):
    native(_function)(partial(_new, _value))
    native(_function_like)(partial(_like, _value))


@native(np.ndarray)
def _ndarray(
    b: Builder, shape: Sizes, dtype: DType = _FLOAT64, *, order: str | None = "C"
) -> Array:
    is_free = order in ("K", "k", "A", "a")  # Unlike `np.empty`, it takes these for C order.
    return _new(None, b, shape, dtype, "C" if is_free else order)


@native(np.full)
def _full(
    b: Builder, shape: Sizes, fill_value: Operand, dtype: DType | None = None, order: str = "C"
) -> Array:
    return _new(fill_value, b, shape, dtype or as_array(b, fill_value).dtype, order)


@native(np.full_like)
def _full_like(
    b: Builder,
    a: Array,
    fill_value: Operand,
    dtype: DType | None = None,
    order: str | None = "K",
    *,
    shape: Sizes | None = None,
) -> Array:
    return _like(fill_value, b, a, dtype, order, shape=shape)


def _converted(
    b: Builder, a: Array, dtype: DType | None, order: str | None, always: bool | None
) -> Value:
    """Return the array in this dtype and order.

    It is a copy if `always` is true, or if one is needed and `always` is None.
    """
    axes = order_of(b, order, a.rank, a)

    def copied() -> Array:
        if always is False:
            b.fail(ValueError, "Unable to avoid copy while creating an array as requested.")
        return b.share(copy(b, a, dtype, axes).of_class(a))

    if always or (dtype and dtype != a.dtype):
        return copied()
    if (order or "K").upper() == "K":
        return a

    def itself() -> Array:
        return replace(as_dense(b, a, a.shape, axes), identity=a.identity)

    return branch(b, is_contiguous(b, a, axes), itself, copied)


@native(np.array)
def _array(
    b: Builder,
    object: Value,
    dtype: DType | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Value:
    if isinstance(object, Array):
        found = _converted(b, b.share(object.as_ndarray()), dtype, order, copy)
    elif copy is False:
        b.fail(ValueError, "Unable to avoid copy while creating an array as requested.")
    else:
        found = exact_array(b, object, dtype, order)
    return each(b, lambda array: with_rank(array, ndmin), found) if ndmin else found


@native(np.asarray)
def _asarray(
    b: Builder,
    a: Value,
    dtype: DType | None = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
) -> Value:
    return _array(b, a, dtype, copy=copy, order=order)


@native(np.asanyarray)
def _asanyarray(
    b: Builder,
    a: Value,
    dtype: DType | None = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
) -> Value:
    if isinstance(a, Array):
        return _converted(b, a, dtype, order, copy)
    return _asarray(b, a, dtype, order, copy=copy)


@kernel(np.asarray_chkfinite)
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    array = np.asarray(a, dtype, order)
    if not np.isfinite(array).all():
        raise ValueError("array must not contain infs or NaNs")
    return array


def _as_contiguous(order: str, b: Builder, a: Value, dtype: DType | None = None) -> Value:
    return _array(b, a, dtype, copy=None, order=order, ndmin=1)


native(np.ascontiguousarray)(partial(_as_contiguous, "C"))
native(np.asfortranarray)(partial(_as_contiguous, "F"))


@native(np.copy)
def _copy(b: Builder, a: Array, order: str | None = "K") -> Value:
    return _converted(b, a.as_ndarray(), None, order, True)


@native("copy")
def _copy_method(b: Builder, a: Operand, /, order: str | None = "C") -> Value:
    return _converted(b, a, None, order or "C", True) if isinstance(a, Array) else a


@native(np.astype, "astype")
def _astype(
    b: Builder,
    x: Operand,
    /,
    dtype: DType,
    order: str | None = "K",
    casting: str = "unsafe",
    *,
    copy: bool = True,
) -> Value:
    a = as_array(b, x)
    if casting != "unsafe" and not np.can_cast(a.dtype, dtype, casting):  # type: ignore[arg-type]
        b.fail(TypeError, f"cannot cast {a.dtype} to {dtype} by the rule {casting!r}")
    if isinstance(x, Scalar):
        return convert.cast(x, dtype)
    return _converted(b, a, dtype, order, copy or None)


@kernel(np.arange)
def _arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: DType | None = None
) -> Any:
    if stop is None:
        start, stop = 0, start
    first, step = 0 if start is None else start, 1 if step is None else step
    kind = np.result_type(np.intp, type(first), type(stop), type(step)) if dtype is None else dtype
    are_integers = np.result_type(np.intp, first, stop, step) == np.intp
    if are_integers and step == 1:
        length = int(stop - first)
    else:
        steps = (stop - first) / step
        if not abs(steps) < 2.0**63:
            raise ValueError("arange: cannot compute length")
        is_tiny = steps == 0 and stop != first and not np.signbit(steps)
        length = 1 if is_tiny else int(np.ceil(steps))
    if are_integers and np.dtype(kind) == np.intp:
        return first + counting(max(length, 0)) * step
    # NumPy converts the first two values, and goes on by their difference.
    ends = np.zeros(2, kind)
    if length > 0:
        ends[0] = first
    if length > 1:
        ends[1] = first + step
    counts = counting(max(length, 0))
    if np.dtype(kind) == np.bool:
        if length > 2:
            raise TypeError("arange() gives at most 2 booleans")
        return ends[counts]
    if np.dtype(kind) == np.float16:
        values = (ends[0] + counts.astype("f4") * (np.float32(ends[1]) - ends[0])).astype(kind)
    elif ARANGE_FUSES and np.dtype(kind).kind == "f":
        values = mapped(fma, kind, counts.astype(kind), np.asarray(ends[1] - ends[0]), ends[:1])
    else:
        values = ends[0] + counts.astype(kind) * (ends[1] - ends[0])
    return np.where(counts == 0, ends[0], np.where(counts == 1, ends[1], values))


@kernel(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
) -> Any:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = weak_or_array(start), weak_or_array(stop)
    kind, gaps = np.result_type(start, stop, 1.0), num - 1 if endpoint else num
    span = np.asarray(stop, kind) - np.asarray(start, kind)
    counts = counting(num).reshape((-1,) + (1,) * np.ndim(span))
    step = span / gaps if gaps > 0 else span * np.nan
    underflows = gaps > 0 and bool(np.any(step == 0))
    scaled = np.where(underflows, counts.astype(kind) / max(gaps, 1), counts.astype(kind))
    values = scaled * np.where(gaps > 0 and not underflows, step, span) + np.asarray(start, kind)
    values = np.where((counts == gaps) & (gaps > 0), np.asarray(stop, kind), values)
    if dtype is not None:
        values = (np.floor(values) if np.issubdtype(dtype, np.integer) else values).astype(dtype)
    return (values, step) if retstep else values


@kernel(np.logspace)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):  # The samples' axis comes before those of the base.
        leading = (None,) * max(np.ndim(start), np.ndim(stop), np.ndim(base))
        start, stop = np.asarray(start)[leading[np.ndim(start) :]], np.asarray(stop)
    return np.power(base, np.linspace(start, stop, num, endpoint))


def _numpys_log10(a: Any) -> Any:
    """Return `np.log10(a)` with NumPy's own bits, since a power of it multiplies any difference."""


@native(_numpys_log10)
def _emit_log10(b: Builder, a: Array) -> Value:
    return on_arrays(b, loop_for(b, np.log10, [a.dtype] * 2), [a])[0]


@kernel(np.geomspace)
def _geomspace(
    start: NDArray, stop: NDArray, num: Any = 50, endpoint: bool = True, dtype: DType | None = None
) -> Any:
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    kind = np.result_type(start, stop, np.float64 if dtype is None else dtype, 1.0)
    sign = np.sign(start.astype(kind))
    first, last = start.astype(kind) / sign, stop.astype(kind) / sign
    powers = np.linspace(_numpys_log10(first), _numpys_log10(last), num, endpoint)
    values = np.power(10.0, powers)
    values[:1] = first
    if endpoint and num > 1:
        values[-1] = last
    return (values * sign).astype(kind if dtype is None else dtype)


def _diagonals(
    relation: Any,
    b: Builder,
    N: Expr,
    M: Expr | None = None,
    k: Expr = expr_builders.ZERO,
    dtype: DType = _FLOAT64,
) -> Array:
    shape = [N, M or N]
    if relation is expr_builders.eq:
        b.check(
            expr_builders.le(0, expr_builders.min_(*shape)),
            ValueError,
            "negative dimensions are not allowed",
        )
    else:
        shape = [expr_builders.max_(extent, 0) for extent in shape]
    return tabulate(
        b, dtype, shape, lambda at: Scalar.numpy(relation(expr_builders.sub(at[1], at[0]), k))
    )


native(np.eye)(partial(_diagonals, expr_builders.eq))
native(np.tri)(partial(_diagonals, expr_builders.le))


@kernel(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


def _lower_mask(m: Any, k: Any) -> Any:
    if not m.ndim:
        raise TypeError("a triangle needs at least one dimension")
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


@kernel(np.tril)
def _tril(m: NDArray, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k), m, m.dtype.type(0))


@kernel(np.triu)
def _triu(m: NDArray, k: Any = 0) -> Any:
    return np.where(_lower_mask(m, k - 1), m.dtype.type(0), m)


@kernel(np.indices)
def _indices(dimensions: Sizes, dtype: Any = int) -> Any:
    ranges = tuple(counting(n).astype(dtype) for n in np.empty(dimensions, bool).shape)
    return np.stack(np.meshgrid(*ranges, indexing="ij")) if ranges else np.empty(0, dtype)


@kernel(np.fromiter)
def _fromiter(iter: Any, dtype: DType, count: Any = -1) -> Any:
    items = np.array(list(islice(iter, count if count >= 0 else None)), dtype)
    if len(items) < count:
        raise ValueError("iterator too short")
    if items.ndim > 1:
        unsupported("np.fromiter() of items that are not numbers")
    return items


def _window_phases(length: Any) -> Any:
    return np.pi * np.arange(1 - length, length, 2.0) / (length - 1)


@kernel(np.hanning)
def _hanning(M: Any) -> Any:
    return np.where(M == 1, 1.0, 0.5 + 0.5 * np.cos(_window_phases(M)))


@kernel(np.hamming)
def _hamming(M: Any) -> Any:
    return np.where(M == 1, 1.0, 0.54 + 0.46 * np.cos(_window_phases(M)))
