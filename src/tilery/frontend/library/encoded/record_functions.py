"""NumPy's functions on structured arrays. They only move, order and compare whole records."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilery.abi.layouts import fields_of, is_time
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Static, Tuple, Value, constant, extent
from tilery.frontend.library.arrays.definitions import known
from tilery.frontend.library.arrays.intrinsics import counting
from tilery.frontend.library.arrays.reshaping import as_dense, is_contiguous, reshaped
from tilery.frontend.library.arrays.shapes import integers
from tilery.frontend.library.arrays.sort_calls import stable_argsort
from tilery.frontend.library.encoded.dispatch import (
    encoded_dtypes,
    for_records,
    leaves,
    map_leaves,
    refuse,
    require_no_objects,
)
from tilery.frontend.library.encoded.record_copies import assign, copy_of, paired_fields
from tilery.frontend.library.encoded.time_functions import sort_key
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.structured import (
    Structured,
    StructuredArray,
    Void,
    is_compiled,
)
from tilery.frontend.objects.times import as_time


def _array(b: Builder, function: object, a: Value, *others: Value) -> StructuredArray:
    """Return the first argument, if it is the only one with records."""
    if not isinstance(a, StructuredArray) or any(any(encoded_dtypes(b, x)) for x in others):
        refuse(b, function, a, *others)
    return a


@for_records(np.transpose, np.ndarray.transpose, np.swapaxes, np.moveaxis, np.squeeze)
@for_records(np.expand_dims, np.flip, np.flipud, np.fliplr, np.atleast_1d, np.atleast_2d)
@for_records(np.array_split, np.split, as_strided)
def _view(b: Builder, function: Any, a: Value, /, *args: Value, **kwargs: Value) -> Value:
    array = _array(b, function, a, *args, *kwargs.values())
    if not array.raw.rank:
        refuse(b, function, a)
    return map_leaves(b, partial(array.viewed, b), call(b, function, array.raw, *args, **kwargs))


def _c_order(array: Structured) -> tuple[int, ...]:
    return tuple(range(array.raw.rank))


@for_records(np.reshape, np.ndarray.reshape)
def _reshape(b: Builder, function: Any, a: Value, /, *shape: Value) -> Value:
    array = _array(b, function, a, *shape)
    wanted = integers(b, shape[0] if len(shape) == 1 else Tuple(shape))

    def copied() -> Value:
        return reshaped(b, copy_of(b, array, order=_c_order(array)).raw, wanted)

    return each(b, partial(array.viewed, b), reshaped(b, array.raw, wanted, copied))


@for_records(np.ravel, np.ndarray.flatten)
def _ravel(b: Builder, function: Any, a: Value, /) -> Value:
    array = _array(b, function, a)

    def flat(dense: Structured) -> Value:
        return dense.viewed(b, as_dense(b, dense.raw, (dense.raw.size,), (0,)))

    def copied() -> Value:
        return flat(copy_of(b, array, order=_c_order(array)))

    if function is not np.ravel:
        return copied()
    return branch(b, is_contiguous(b, array.raw, _c_order(array)), partial(flat, array), copied)


@for_records(np.take, np.delete, np.repeat, np.roll, np.tile)
def _pick(b: Builder, function: Any, a: Value, how: Value, /, axis: Value = NONE) -> Value:
    """Apply the function to the records' positions, and gather those."""
    array = _array(b, function, a, how, axis)
    places = call(b, _positions, Tuple(tuple(map(extent, array.raw.shape))), extent(array.raw.size))
    picked = call(b, function, places, how, *([] if axis == NONE else [axis]))
    flat = array if array.raw.rank == 1 else call(b, np.ravel, array)
    found = call(b, operator.getitem, flat, picked)
    return each(b, lambda x: call(b, np.ndarray.copy, x) if isinstance(x, Void) else x, found)


def _positions(shape: Any, size: Any) -> Any:
    return counting(size).reshape(shape)


@for_records(np.concatenate, np.hstack)
def _concatenate(b: Builder, function: Any, arrays: Value, /) -> Value:
    found = list(leaves(b, arrays))
    first = found[0]
    is_even = isinstance(first, StructuredArray) and all(
        isinstance(x, StructuredArray) and (x.dtype, x.raw.rank) == (first.dtype, 1) for x in found
    )
    if not is_even or not isinstance(first, Structured) or isinstance(arrays, Structured):
        refuse(b, function, arrays)
    # NumPy drops the gaps between the fields.
    dtype = np.concatenate([np.zeros(0, x.dtype) for x in found if isinstance(x, Structured)]).dtype
    return call(b, _joined, arrays, Static(dtype))


def _joined(arrays: Any, dtype: Any) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    joined, start = np.empty(sum(len(a) for a in arrays), dtype), 0
    for a in arrays:
        joined[start : start + len(a)] = a
        start += len(a)
    return joined


@for_records(np.append)
def _append(b: Builder, function: Any, arr: Value, values: Value) -> Value:
    flat = (call(b, np.ravel, call(b, np.asarray, x)) for x in (arr, values))
    return each(b, lambda *parts: _concatenate(b, function, Tuple(parts)), *flat)


@for_records(np.ndarray.fill)
def _fill(b: Builder, function: Any, a: Value, value: Value, /) -> None:
    if issubclass(value.cls, list | np.ndarray):
        refuse(b, function, a, value)
    assign(b, _array(b, function, a), value)


def _compare(function: Any, b: Builder, x: Value, y: Value, /) -> Value:
    if not (isinstance(x, Structured) and isinstance(y, Structured) and x.dtype == y.dtype):
        refuse(b, function, x, y)

    def agree(dtype: Any, p: Array, _: Any, q: Array) -> Value:
        sides = (as_time(dtype, z) if is_time(dtype) else z for z in (p, q))
        inner = constant(tuple(range(x.raw.rank - p.rank, 0)))
        return call(b, np.all, call(b, operator.eq, *sides), inner)

    answers = (agree(*pair) for pair in paired_fields(b, x, y))
    equal = reduce(partial(call, b, np.logical_and), answers, constant(np.True_))
    return equal if function is operator.eq else call(b, np.logical_not, equal)


for _function in (operator.eq, operator.ne):
    implements(_function, on=Structured)(partial(_compare, _function))


# Sorting


def _keys(b: Builder, array: Structured, names: list[str]) -> list[Value]:
    """Return matrices, whose columns in turn decide the order of the records."""
    keys: list[Value] = []
    for name in names:
        field = fields_of(array.dtype)[name]
        if field.dtype.names is not None:
            inner = array.field_array(b, name)
            assert isinstance(inner, Structured)
            keys += _keys(b, inner, list(fields_of(inner.dtype)))
        elif is_compiled(field.dtype):
            column = call(b, np.expand_dims, array.column(field), constant(1))
            keys.append(sort_key(b, column) if is_time(field.dtype) else column)
        else:
            keys.append(array.characters(b, field))
    return keys


def _sorted_by(places: Any, column: Any) -> Any:
    order = counting(len(places))
    stable_argsort(column[places].astype(np.result_type(column), copy=False), order)
    return places[order]


def _ordering(keys: Any) -> Any:
    places = _sorted_by(counting(len(keys[0])), keys[0][:, 0])
    first = keys[0][:, 0][places]
    if not np.all(first[:-1] < first[1:]):  # Only ties need the other keys.
        places = counting(len(places))
        for key in keys[::-1]:
            for k in range(key.shape[1] - 1, -1, -1):
                places = _sorted_by(places, key[:, k])
    return places


@for_records(np.argsort, np.sort, np.ndarray.sort)
def _sort(
    b: Builder,
    function: Any,
    a: Value,
    axis: Value = NONE,
    kind: Value = NONE,
    order: Value = NONE,
    *,
    stable: Value = NONE,
) -> Value | None:
    array, names = _array(b, function, a), known(b, order, "order") or ()
    require_no_objects(b, array)
    is_valid = known(b, kind, "kind") in (None, "stable", "mergesort", "quicksort", "heapsort")
    if array.raw.rank != 1 or known(b, axis, "axis") not in (None, 0, -1) or not is_valid:
        refuse(b, function, a, axis, kind)
    first, fields = [names] if isinstance(names, str) else list(names), fields_of(array.dtype)
    if len(set(first) & set(fields)) < len(first):
        b.fail(ValueError, f"unknown or repeated field name in {names!r}")
    keys = _keys(b, array, first + [name for name in fields if name not in first])
    places = call(b, _ordering, Tuple(tuple(keys)))
    if function is np.argsort:
        return places
    ordered = call(b, operator.getitem, array, places)
    if function is np.sort:
        return ordered
    assign(b, array, ordered)
    return None


@for_records(np.unique)
def _unique(
    b: Builder,
    function: Any,
    ar: Value,
    return_index: Value = NONE,
    return_inverse: Value = NONE,
    return_counts: Value = NONE,
) -> Value:
    flags = (bool(known(b, x, "return_")) for x in (return_index, return_inverse, return_counts))
    return call(b, _distinct, _array(b, function, ar), *map(constant, flags))


def _distinct(records: Any, has_index: bool, has_inverse: bool, has_counts: bool) -> Any:
    flat = records if records.ndim == 1 else records.ravel()
    places = np.argsort(flat)
    ordered, is_first = flat[places], np.ones(len(flat), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    found: Any = (ordered[is_first],)
    if has_index:
        found += (places[is_first],)
    if has_inverse:
        inverse = np.empty(len(flat), np.intp)
        inverse[places] = np.cumsum(is_first) - 1
        found += (inverse.reshape(records.shape),)
    if has_counts:
        found += (np.diff(np.append(np.flatnonzero(is_first), len(flat))),)
    return found if len(found) > 1 else found[0]
