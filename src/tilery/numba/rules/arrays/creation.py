"""New arrays. A fill value is cast without a check, and the only layouts are C and F."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import NONE, Scalar, Static, Value
from tilery.frontend.library.arrays.conversion import (
    as_array,
    has_open_dtype,
    holds_numbers,
    is_sequence,
    may_not_fit,
)
from tilery.frontend.library.arrays.intrinsics import counting
from tilery.frontend.library.arrays.nests import copy
from tilery.frontend.library.scalars.dtypes import DType, dtype_of
from tilery.numba.rules.arrays.definitions import kernel
from tilery.numba.rules.arrays.operands import is_array, is_numeric, layout_of, strong
from tilery.numba.rules.table import RULES


def _is_number(value: Value) -> bool:
    return isinstance(value, Scalar) and is_numeric(value)


def _is_real(value: Value) -> bool:
    return isinstance(value, Scalar) and not value.is_complex and is_numeric(value)


def _order_like(a: Value) -> Value:
    return Static("F" if is_array(a) and layout_of(a) == "F" else "C")


def _like(function: object, b: Builder, a: Value, dtype: Value = NONE) -> Value | None:
    return call(b, function, a, dtype, order=_order_like(a)) if is_array(a) else None


for _function in (np.empty_like, np.zeros_like, np.ones_like, np.astype):
    RULES.replaces(_function)(partial(_like, _function))


@RULES.replaces(np.copy)
def _copy(b: Builder, a: Value) -> Value | None:
    return call(b, np.copy, a, order=_order_like(a)) if is_array(a) else None


def _of_sequence(b: Builder, object: Value, dtype: Value = NONE) -> Value | None:
    """The items' type decides the dtype, even if there are none, and any may be cast."""
    object = strong(object)
    if not (_is_number(object) or holds_numbers(b, object)) or has_open_dtype(b, object):
        return None
    if dtype == NONE:
        return as_array(b, object)
    if (wanted := _numeric_dtype(b, dtype)) is None:
        return None
    if isinstance(object, Scalar) or may_not_fit(b, object, wanted):
        return copy(b, as_array(b, object), wanted)
    return as_array(b, object, wanted)


def _numeric_dtype(b: Builder, dtype: Value) -> DType | None:
    found = dtype.value if isinstance(dtype, Static) else None
    if isinstance(found, np.dtype):
        found = found.type
    is_plain = found in (*NUMPY_SCALARS, *PYTHON_SCALARS)
    return dtype_of(b, dtype) if is_plain else None


RULES.replaces(np.array, np.asarray)(_of_sequence)


@RULES.replaces(operator.setitem)
def _set_items(b: Builder, a: Value, subscript: Value, items: Value, /) -> Value | None:
    if not (is_array(a) and is_sequence(items) and may_not_fit(b, items, a.dtype)):
        return None
    return call(b, operator.setitem, a, subscript, as_array(b, items))


def _fill_value(b: Builder, value: Value) -> Value | None:
    """Return a number as an array, whose element NumPy casts as Numba does."""
    return call(b, np.asarray, strong(value)) if _is_number(strong(value)) else None


@RULES.replaces(np.full)
def _full(b: Builder, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value | None:
    value = _fill_value(b, fill_value)
    return value and call(b, np.full, shape, value, dtype)


@RULES.replaces(np.full_like)
def _full_like(b: Builder, a: Value, fill_value: Value, dtype: Value = NONE) -> Value | None:
    value = _fill_value(b, fill_value) if is_array(a) else None
    return value and call(b, np.full_like, a, value, dtype, order=_order_like(a))


@RULES.replaces(np.ndarray.fill)
def _fill(b: Builder, a: Value, value: Value, /) -> Value | None:
    element = _fill_value(b, value) if is_array(a) else None
    return element and call(b, np.ndarray.fill, a, element)


@kernel(np.arange, first=_is_real)
def _arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    """Each element is `start + i * step`, where NumPy would round the step first."""
    if isinstance(stop, (complex, np.complex64)) or isinstance(step, (complex, np.complex64)):
        return NotImplemented
    first, end = (0, start) if stop is None else (start, stop)
    stride = 1 if step is None else step
    if stride == 0:
        raise ValueError("Maximum allowed size exceeded")
    if _is_float(first) or _is_float(end) or _is_float(stride):
        count = math.ceil(np.float64(_difference(end, first)) / np.float64(stride))
        values = np.float64(first) + counting(max(count, 0)) * np.float64(stride)
    elif isinstance(first, np.uint64) or isinstance(end, np.uint64):
        values = np.arange(int(first), int(end), int(stride)).astype(np.uint64)
    else:
        values = np.arange(int(first), int(end), int(stride))
    return values if dtype is None else values.astype(dtype)


def _is_float(x: Any) -> Any:
    return isinstance(x, (float, np.floating))


def _difference(x: Any, y: Any) -> Any:
    if isinstance(x, np.float32) and isinstance(y, np.float32):
        return x - y
    return np.float64(x) - np.float64(y)


@kernel(np.linspace, first=_is_real)
def evenly_spaced(start: Any, stop: Any, num: Any = 50) -> Any:
    if not isinstance(stop, (int, float, np.integer, np.floating)):
        return NotImplemented
    if num < 0:
        raise ValueError("negative dimensions not allowed")
    first, last = np.float64(start), np.float64(stop)
    step = (last - first) / (int(num) - 1) if num > 1 else np.float64(0)
    values = first + counting(num) * step
    if num > 1:
        values[-1] = last
    return values


@kernel(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    """A matrix's diagonal is a copy, which may be written."""
    return np.diagonal(v, k).copy() if v.ndim == 2 else NotImplemented
