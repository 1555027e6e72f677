"""New arrays of times or records, and conversions to and from them."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.abi.layouts import is_encoded, is_time
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import NONE, Scalar, Static, Tuple, Value, constant
from tilery.frontend.library.arrays.creation import require_room
from tilery.frontend.library.arrays.definitions import known
from tilery.frontend.library.arrays.nests import copy as copy_numbers
from tilery.frontend.library.arrays.nests import tabulate
from tilery.frontend.library.arrays.reshaping import view_as
from tilery.frontend.library.arrays.shapes import order_of, shape_of
from tilery.frontend.library.encoded.dispatch import (
    any_dtype,
    description,
    for_both,
    for_records,
    leaves,
    refuse,
    require_no_objects,
    tried,
)
from tilery.frontend.library.encoded.record_copies import copy_of, from_items, new_records
from tilery.frontend.library.encoded.time_conversion import as_ticks, new_times, with_unit
from tilery.frontend.library.encoded.time_units import check_range, is_generic
from tilery.frontend.library.scalars.dtypes import supported
from tilery.frontend.objects.array import Array, DType, Order, Shape, allocate
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.structured import (
    RecArray,
    Structured,
    StructuredArray,
    Void,
    as_item,
)
from tilery.frontend.objects.times import NAT, TICKS, Time, TimeArray, as_time, ticks_dtype
from tilery.ir import build
from tilery.ir.types import FLOAT64, INT64

_TRUE, _C, _K = constant(True), Static("C"), Static("K")
_FILLS = {np.ones: constant(1), np.ones_like: constant(1)}


@implements(np.dtype, on=Tuple)
def _dtype(b: Builder, fields: Value, /, align: Value = constant(False)) -> Value:  # noqa: B008
    return Static(tried(b, np.dtype, description(b, fields), bool(known(b, align, "align"))))


def _new(
    b: Builder, function: Any, dtype: DType, shape: Shape, order: Order, like: Value = NONE
) -> Value:
    require_room(b, dtype, shape)
    mark, zeroed = b.mark(), function in (np.zeros, np.zeros_like)
    if dtype.names is not None:
        model = like if isinstance(like, Structured) else None
        return new_records(b, dtype, shape, order, like=model, zeroed=zeroed)
    if not is_time(dtype):
        return allocate(b, supported(b, dtype), shape, order, zeroed=zeroed)
    return new_times(b, dtype, allocate(b, ticks_dtype(dtype), shape, order, zeroed=zeroed), mark)


def _filled(b: Builder, array: Value, value: Value | None) -> Value:
    if value:
        if isinstance(array, Structured) and isinstance(value, Tuple):
            refuse(b, np.full, array, value)  # NumPy would take it for an array of numbers.
        call(b, operator.setitem, array, Static(...), value)
    return array


@for_both(np.zeros, np.empty, np.ones)
def _zeros(
    b: Builder, function: Any, shape: Value, dtype: Value = NONE, order: Value = _C
) -> Value:
    extents = shape_of(b, shape)
    axes = order_of(b, known(b, order, "order"), len(extents))
    return _filled(b, _new(b, function, any_dtype(b, dtype), extents, axes), _FILLS.get(function))


@for_both(np.full)
def _full(b: Builder, function: Any, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    if dtype == NONE and not isinstance(fill_value, Encoded):
        refuse(b, function, shape, fill_value)
    if dtype == NONE and isinstance(fill_value, Encoded):
        dtype = Static(fill_value.dtype)
    return _filled(b, _zeros(b, function, shape, dtype), fill_value)


@for_both(np.zeros_like, np.empty_like, np.ones_like)
def _like(
    b: Builder, function: Any, a: Value, dtype: Value = NONE, *, shape: Value = NONE
) -> Value:
    array = call(b, np.asanyarray, a)
    raw = array.raw if isinstance(array, Encoded) else array
    if not isinstance(array, Encoded | Array) or not isinstance(raw, Array) or raw.is_memmap:
        refuse(b, function, a)
    wanted = array.dtype if dtype == NONE else any_dtype(b, dtype)
    if isinstance(array, RecArray) and dtype != NONE:
        refuse(b, function, a, dtype)
    extents = raw.shape if shape == NONE else shape_of(b, shape)
    new = _new(b, function, wanted, extents, order_of(b, "K", len(extents), raw), array)
    return _filled(b, new, _FILLS.get(function))


@for_both(np.full_like)
def _full_like(
    b: Builder, function: Any, a: Value, fill_value: Value, dtype: Value = NONE
) -> Value:
    return _filled(b, _like(b, function, a, dtype), fill_value)


@for_records(np.recarray)
def _recarray(b: Builder, function: Any, shape: Value, dtype: Value) -> Value:
    return _view(b, function, _zeros(b, np.empty, shape, dtype), Static(np.recarray))


@for_both(np.array, np.asarray, np.asanyarray)
def _array(
    b: Builder,
    function: Any,
    value: Value,
    /,
    dtype: Value = NONE,
    *,
    copy: Value | None = None,
    ndmin: Value = NONE,
) -> Value:
    if copy not in (None, NONE, _TRUE) or ndmin not in (NONE, constant(1)):
        refuse(b, function, value, copy or ndmin)
    copies = copy == _TRUE if copy else function is np.array
    array = _as_array(b, function, value, dtype, copies)
    return array if ndmin == NONE else call(b, np.atleast_1d, array)


def _as_array(b: Builder, function: Any, value: Value, dtype: Value, copies: bool) -> Value:
    wanted = None if dtype == NONE else any_dtype(b, dtype)
    if value.cls is np.memmap:
        refuse(b, function, value)
    if isinstance(value, StructuredArray | Void) and function is not np.asanyarray:
        raw = value.raw if value.cls is np.ndarray else value.raw.view(value.raw.axes)
        value = StructuredArray(value.dtype, raw, columns=value.columns)
    if isinstance(value, StructuredArray | TimeArray | Array):
        return _astype(b, function, value, Static(wanted or value.dtype), copy=constant(copies))
    found = [x for x in leaves(b, value) if isinstance(x, Structured)]
    if found and wanted is None:
        if len({x.dtype for x in found}) > 1 or len(found) < len(list(leaves(b, value))):
            refuse(b, function, value)
        wanted = found[0].dtype
        if isinstance(value, Tuple):
            value = replace(value, is_display=True)
    if wanted is not None and wanted.names is not None:
        return from_items(b, value, wanted)
    if found or (wanted is not None and not is_time(wanted)):
        refuse(b, function, value, dtype)
    if wanted is None and not all(isinstance(x, Time | TimeArray) for x in leaves(b, value)):
        refuse(b, function, value)
    if (wanted is None or is_generic(wanted)) and value.cls is list:  # Only items have a unit.
        message = "an empty list gives an array of another dtype"
        b.check(convert.truth(b, value), UnsupportedValueError, message)
    unit, mark = with_unit(b, wanted, value), b.mark()
    ticks = call(b, np.array, as_ticks(b, value, unit), Static(ticks_dtype(unit)))
    return new_times(b, unit, ticks, mark)


@for_records(np.copy, np.ndarray.copy)
def _copy(b: Builder, function: Any, a: Value, /) -> Value:
    if not isinstance(a, Structured):
        refuse(b, function, a)
    if function is np.copy:
        return call(b, np.array, a)
    copy = copy_of(b, a, order=tuple(range(a.raw.rank)))
    return as_item(b, copy) if a.is_element else copy


@for_both(np.astype)
def _astype(b: Builder, function: Any, x: Value, /, dtype: Value, *, copy: Value = _TRUE) -> Value:
    wanted, mark = any_dtype(b, dtype), b.mark()
    if not isinstance(x, Encoded | Array | Scalar) or isinstance(x, Void):
        refuse(b, function, x, dtype)
    if is_time(wanted) and is_generic(wanted) and wanted.kind == x.dtype.kind:
        wanted = x.dtype
    if wanted == x.dtype and not known(b, copy, "copy"):
        return x
    if isinstance(x, Structured) and wanted.names is not None:
        return copy_of(b, x, np.dtype((np.record, wanted)) if x.cls is np.recarray else wanted)
    if isinstance(x, Structured) or wanted.names is not None:
        refuse(b, function, x, dtype)
    if not is_encoded(wanted):
        assert isinstance(x, Encoded)
        return call(b, np.astype, x.raw, dtype)
    if isinstance(x, Array | Scalar) and x.dtype.kind in "buf":
        x = _counts(b, x)
    ticks = as_ticks(b, x, wanted)
    if isinstance(ticks, Array) and (ticks.declared <= mark or ticks.dtype != ticks_dtype(wanted)):
        ticks = copy_numbers(b, ticks, ticks_dtype(wanted))
    return new_times(
        b, wanted, convert.cast(ticks, TICKS) if isinstance(ticks, Scalar) else ticks, mark
    )


def _counts(b: Builder, numbers: Array | Scalar) -> Array | Scalar:
    """Return numbers as signed integers. NaN becomes NaT."""

    def count(number: Scalar) -> Scalar:
        if number.is_integral:
            return convert.cast(number, TICKS)
        real = b.let(expr_builders.cast(number.expr, FLOAT64))
        missing = b.let(convert.is_nan(real))
        check_range(b, expr_builders.or_(missing, build.lt(build.abs_(real), 2.0**63)))
        whole = expr_builders.cast(expr_builders.select(missing, 0.0, real), INT64)
        return Scalar.numpy(expr_builders.select(missing, NAT, whole))

    if isinstance(numbers, Scalar):
        return count(numbers)
    return tabulate(b, TICKS, numbers.shape, lambda at: count(numbers.load(b, at)), numbers.order)


@for_both(np.ndarray.view)
def _view(b: Builder, function: Any, a: Value, /, dtype: Value = NONE) -> Value:
    raw = a.raw if isinstance(a, Encoded) else a
    if isinstance(a, Time) and dtype != NONE and any_dtype(b, dtype) == TICKS:
        return a.raw
    if not isinstance(a, StructuredArray | TimeArray | Array) or not isinstance(raw, Array):
        refuse(b, function, a, dtype)
    view = raw.view(raw.axes)
    if isinstance(a, StructuredArray) and dtype in (Static(np.recarray), Static(np.ndarray)):
        if dtype == Static(np.ndarray):
            return StructuredArray(a.dtype, replace(view, is_memmap=False), columns=a.columns)
        records = np.dtype((np.record, a.dtype))
        return RecArray(records, replace(view, dtype=records, is_memmap=False), columns=a.columns)
    if dtype == NONE:
        return replace(a, raw=view) if isinstance(a, Encoded) else view
    wanted = any_dtype(b, dtype)
    require_no_objects(b, a.dtype)
    require_no_objects(b, wanted)
    if isinstance(a, RecArray) or (isinstance(dtype, Static) and dtype.value is np.recarray):
        refuse(b, function, a, dtype)
    if wanted.names is not None:
        return StructuredArray.over(b, wanted, view_as(b, raw, wanted))
    if is_time(wanted):
        return as_time(wanted, view_as(b, raw, ticks_dtype(wanted)))
    return view_as(b, raw, supported(b, wanted))
