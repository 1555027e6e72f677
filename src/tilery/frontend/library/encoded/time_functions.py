"""NumPy's functions on times, which the same functions on their ticks compute.

NaT is the least integer, but sorts last. So whatever depends on the order works on the ticks less
one, of which NaT's wraps around to the greatest.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Tuple, Value, constant
from tilery.frontend.library.arrays.intrinsics import count_along, counting, unsupported
from tilery.frontend.library.encoded.dispatch import (
    any_dtype,
    encoded_dtypes,
    for_both,
    for_times,
    leaves,
    map_leaves,
    refuse,
    rule_out_none,
)
from tilery.frontend.library.encoded.time_conversion import as_ticks, new_times, with_unit
from tilery.frontend.library.encoded.time_units import is_generic
from tilery.frontend.objects.array import DType
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.times import Time, TimeArray

_ONE = constant(np.int64(1))
_NAT = np.iinfo(np.int64).min


@dataclass(frozen=True)
class _Use:
    """How a function uses times."""

    inputs: tuple[int, ...] = (0,)  # These are the positions of the arguments that are times.
    most: int = 2  # A later positional argument may be `out` or `dtype`.
    gives_times: bool = True  # Of a tuple, only the first item does.
    is_ordered: bool = False


_USES = {
    _Use(most=4): """
        reshape ravel transpose swapaxes moveaxis squeeze expand_dims flip flipud fliplr roll
        repeat tile delete broadcast_to atleast_1d atleast_2d diagonal array_split split copy
        ndarray.reshape ndarray.transpose ndarray.flatten ndarray.copy""",
    _Use(most=3): "take take_along_axis",
    _Use(): "concatenate stack vstack hstack column_stack min amin minimum.accumulate",
    _Use((0, 1), 3): "append",
    _Use((1,), 3): "compress extract",
    _Use((1, 2), 3): "where",
    _Use(gives_times=False): "argmin",
    _Use(most=4, is_ordered=True): "sort unique partition",
    _Use(is_ordered=True): "max amax maximum.accumulate",
    _Use((0, 1), is_ordered=True): "union1d",
    _Use(gives_times=False, is_ordered=True): "argmax argsort",
    _Use(most=3, gives_times=False, is_ordered=True): "argpartition",
    _Use((0, 1), 4, gives_times=False, is_ordered=True): "searchsorted",
}


def sort_key(b: Builder, ticks: Value) -> Value:
    return call(b, np.subtract, ticks, _ONE)


def _through_ticks(use: _Use, b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    inputs = [x for n, x in enumerate(args) if n in use.inputs]
    others = [x for n, x in enumerate(args) if n not in use.inputs] + list(kwargs.values())
    if (
        len(inputs) < len(use.inputs)
        or len(args) > use.most
        or kwargs.keys() & {"out", "dtype", "initial", "equal_nan", "casting"}
        or (function is np.unique and "axis" in kwargs)
        or any(any(encoded_dtypes(b, x)) for x in others)
    ):
        refuse(b, function, *args, *kwargs.values())
    rule_out_none(b, *inputs)
    dtype, mark = _common_dtype(b, function, inputs), b.mark()
    is_swapped = not all(x.isnative for value in inputs for x in encoded_dtypes(b, value))
    if is_swapped and use.is_ordered and use.gives_times:
        refuse(b, function, *inputs)

    def prepared(value: Value) -> Value:
        ticks = as_ticks(b, value, dtype)
        return sort_key(b, call(b, np.asarray, ticks)) if use.is_ordered else ticks

    def restored(ticks: Value) -> Value:
        if isinstance(ticks, Tuple):
            return Tuple((restored(ticks.items[0]), *ticks.items[1:]))
        if ticks.cls is list:
            return map_leaves(b, restored, ticks)
        return new_times(b, dtype, call(b, np.add, ticks, _ONE) if use.is_ordered else ticks, mark)

    plain = (prepared(x) if n in use.inputs else x for n, x in enumerate(args))
    result = call(b, function, *plain, **kwargs)
    return each(b, restored, result) if use.gives_times else result


def _common_dtype(b: Builder, function: Any, inputs: list[Value]) -> DType:
    """Return the dtype to which NumPy promotes the values. A Python int joins only spans."""
    found = [leaf for value in inputs for leaf in leaves(b, value)]
    times = [x for x in found if isinstance(x, Time | TimeArray)]
    if not times:
        refuse(b, function, *inputs)
    dtype = with_unit(b, None, *inputs)
    if not all(x in times or (x.cls is int and dtype.kind == "m") for x in found):
        refuse(b, function, *inputs)
    return dtype


for _use, _names in _USES.items():
    for_times(*(attrgetter(name)(np) for name in _names.split()))(partial(_through_ticks, _use))


def _in_subset(*functions: object) -> Callable[[Any], Any]:
    """Register a definition that is written in the compiled subset."""

    def register(kernel: Any) -> Any:
        for_times(*functions)(lambda b, function, /, *args, **kw: call(b, kernel, *args, **kw))
        return kernel

    return register


def _ticks(a: Any) -> Any:
    return a.astype(np.int64)


def _spans(a: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "m":
        raise TypeError("dates cannot be added together")
    return a


@_in_subset(np.sum)
def _sum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = _spans(a)
    total = np.sum(_ticks(a), axis, keepdims=keepdims)
    ticks = np.where(np.any(np.isnat(a), axis, keepdims=keepdims), _NAT, total)
    return _item_or_array(ticks.view(np.result_type(a)))


def _item_or_array(a: Any) -> Any:
    return a if a.ndim else a[()]


@_in_subset(np.cumsum)
def _cumsum(a: Any, axis: Any = None) -> Any:
    a = _spans(a)
    ticks = np.where(np.cumsum(np.isnat(a), axis) > 0, _NAT, np.cumsum(_ticks(a), axis))
    return ticks.view(np.result_type(a))


@_in_subset(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _sum(a, axis, keepdims=keepdims) / count_along(np.asarray(a), axis)


@_in_subset(np.ptp)
def _ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


@_in_subset(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.asarray(a)
    if n != 1 or a.ndim == 0 or (a.ndim > 1 and not (prepend is None and append is None)):
        unsupported("np.diff() of times with these arguments")
    if prepend is not None:
        a = np.concatenate((np.atleast_1d(prepend), a))
    if append is not None:
        a = np.concatenate((a, np.atleast_1d(append)))
    lanes = np.moveaxis(a, axis, -1)
    return np.moveaxis(lanes[..., 1:] - lanes[..., :-1], -1, axis)


@_in_subset(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = a if a_min is None else np.maximum(a, a_min)
    if a_max is None:
        return raised.copy() if a_min is None else raised
    return np.minimum(raised, a_max)


@_in_subset(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: Any = False) -> Any:
    x, wanted = np.asarray(element), np.asarray(test_elements)
    dtype = np.result_type(x, wanted)
    if x.dtype.kind != wanted.dtype.kind or x.ndim == 0:
        unsupported("np.isin() of these types")
    found = np.isin(_ticks(x.astype(dtype)), _ticks(wanted.astype(dtype))) & ~np.isnat(x)
    return found != invert


@for_both(np.array_equal)
def _array_equal(b: Builder, function: Any, a1: Value, a2: Value) -> Value:
    return call(b, _are_equal, a1, a2)


def _are_equal(x: Any, y: Any) -> bool:
    x, y = np.asarray(x), np.asarray(y)
    return x.shape == y.shape and bool(np.all(x == y))


@_in_subset(np.ndarray.sort)
def _sort_in_place(a: Any, /, axis: Any = -1, kind: Any = None) -> None:
    a[...] = np.sort(a, axis, kind)


@for_times(np.lexsort)
def _lexsort(b: Builder, function: Any, keys: Value) -> Value:
    def key(x: Value) -> Value:
        return sort_key(b, x.raw) if isinstance(x, TimeArray) else x

    if not isinstance(keys, Tuple) or not any(isinstance(x, TimeArray) for x in keys.items):
        refuse(b, function, keys)
    return call(b, function, Tuple(tuple(map(key, keys.items))))


@for_times(np.arange)
def _arange(
    b: Builder,
    function: Any,
    start: Value,
    stop: Value = NONE,
    step: Value = NONE,
    dtype: Value = NONE,
) -> Value:
    given, mark = [x for x in (start, stop, step) if x != NONE], b.mark()
    if any(isinstance(x, Encoded) and not isinstance(x, Time) for x in given):
        refuse(b, function, *given)
    times = [x for x in given if isinstance(x, Time)]
    wanted = None if dtype == NONE else any_dtype(b, dtype)
    if wanted is None or is_generic(wanted):
        kind = wanted.kind if wanted else "M" if any(x.dtype.kind == "M" for x in times) else "m"
        if len({np.datetime_data(x.dtype)[0] in "YM" for x in times if x.dtype.kind == "m"}) > 1:
            refuse(b, function, *given)
        # Only the units count, so each time stands in for one of the result's kind.
        alike = (Time(_of_kind(x.dtype, kind), x.raw) if isinstance(x, Time) else x for x in given)
        wanted = with_unit(b, np.dtype(kind), *alike)
    if wanted.kind not in "mM" or (stop == NONE and wanted.kind == "M"):
        refuse(b, function, *given)
    start, stop = (constant(0), start) if stop == NONE else (start, stop)
    span = _of_kind(wanted, "m")
    is_offset = wanted.kind == "M" and stop.cls not in (np.datetime64, str)
    first = as_ticks(b, start, wanted)
    last = as_ticks(b, stop, span if is_offset else wanted)
    stride = as_ticks(b, constant(1) if step == NONE else step, span)
    return new_times(b, wanted, call(b, _count, first, last, stride, constant(is_offset)), mark)


def _of_kind(dtype: DType, kind: str) -> DType:
    return np.dtype(kind + dtype.str[2:])


def _count(first: Any, last: Any, step: Any, is_offset: bool) -> Any:
    if first == _NAT or last == _NAT or step == _NAT:
        raise ValueError("arange: cannot use NaT (not-a-time) datetime values")
    if step == 0:
        raise ValueError("arange: step cannot be zero")
    return first + counting(len(range(first, first + last if is_offset else last, step))) * step


@implements(operator.getitem, on=TimeArray, first=True, unions=True)
def _get(b: Builder, array: TimeArray, subscript: Value, /) -> Value:
    mark = b.mark()
    return new_times(b, array.dtype, call(b, operator.getitem, array.raw, subscript), mark)


@implements(operator.setitem, on=TimeArray, first=True)
def set_times(b: Builder, array: TimeArray, subscript: Value, value: Value, /) -> None:
    call(b, operator.setitem, array.raw, subscript, as_ticks(b, value, array.dtype))


@for_times(np.ndarray.fill)
def _fill(b: Builder, function: Any, a: Value, value: Value, /) -> None:
    if not isinstance(a, TimeArray):
        refuse(b, function, a, value)
    call(b, function, a.raw, as_ticks(b, value, a.dtype))
