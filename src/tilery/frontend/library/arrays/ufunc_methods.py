"""The methods of a function that was decorated with `vectorize`. All go from first to last."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import call, method
from tilery.frontend.core.values import NONE, Scalar, Static, Tuple, Value, constant
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.nests import Indices
from tilery.frontend.library.arrays.selections import Selection
from tilery.frontend.library.arrays.subscripts import locate
from tilery.frontend.objects.array import NEW_AXIS, Array

_FIRST_AXIS = constant(0)


def _require_inputs(b: Builder, ufunc: Static, count: int, name: str) -> None:
    layout = ufunc.value.layout
    if not layout.is_elementwise:
        b.fail(RuntimeError, f"{name} is not defined for a ufunc that has a layout")
    if len(layout.inputs) != count:
        b.fail(ValueError, f"this use of {name} needs a function of {count} numbers")


def _rows(array: Any, axis: Any, dtype: Any) -> Any:
    """Return the array with the axis first, in any dtype that is asked for."""
    rows = array.ravel() if axis is None else np.moveaxis(array, axis, 0)
    return rows if dtype is None else rows.astype(dtype, copy=False)


def _total_dtype(ufunc: Any, rows: Any, dtype: Any) -> Any:
    return ufunc(rows[:0], rows[:0]).dtype if dtype is None else rows.dtype


def _fold(ufunc: Any, total: Any, rows: Any) -> Any:
    for i in range(len(rows)):
        total[...] = ufunc(total, rows[i])
    return total[()]


def _reduced(ufunc: Any, array: Any, axis: Any, dtype: Any, initial: Any, identity: Any) -> Any:
    rows = _rows(array, axis, dtype)
    total = np.empty(rows.shape[1:], _total_dtype(ufunc, rows, dtype))
    if initial is not None:
        total[...] = initial
    elif len(rows):
        total[...] = rows[0, ...]
    elif identity is None:
        raise ValueError("zero-size array to reduction operation which has no identity")
    else:
        total[...] = identity
    return _fold(ufunc, total, rows[1:] if initial is None else rows)


@method(Static, "ufunc.reduce")
def reduce(
    b: Builder,
    ufunc: Static,
    array: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = NONE,
    *,
    initial: Value = NONE,
) -> Value:
    _require_inputs(b, ufunc, 2, "reduce")
    source = as_array(b, array)
    if isinstance(axis, Tuple):
        source, axis = as_array(b, call(b, _merged, source, axis)), _FIRST_AXIS
    identity = query(b, getattr, ufunc.value, "identity")
    return call(b, _reduced, ufunc, source, axis, dtype, initial, identity)


def _merged(array: Any, axes: Any) -> Any:
    """Return the array with these axes made into one, which is the first."""
    moved, count = np.moveaxis(array, axes, tuple(range(len(axes)))), 1
    for length in moved.shape[: len(axes)]:
        count *= length
    return moved.reshape((count, *moved.shape[len(axes) :]))


def _accumulated(ufunc: Any, array: Any, axis: Any, dtype: Any) -> Any:
    rows = _rows(array, axis, dtype)
    totals = rows.astype(_total_dtype(ufunc, rows, dtype))
    for i in range(1, len(totals)):
        totals[i] = ufunc(totals[i - 1], rows[i])
    return np.moveaxis(totals, 0, axis)


@method(Static, "ufunc.accumulate")
def _accumulate(
    b: Builder, ufunc: Static, array: Value, axis: Value = _FIRST_AXIS, dtype: Value = NONE
) -> Value:
    _require_inputs(b, ufunc, 2, "accumulate")
    return call(b, _accumulated, ufunc, as_array(b, array), axis, dtype)


def _segments(ufunc: Any, array: Any, indices: Any, axis: Any, dtype: Any, out: Any) -> Any:
    rows, starts = _rows(array, axis, dtype), indices.astype(np.intp, casting="safe")
    if starts.ndim != 1:
        raise ValueError("the indices must be one-dimensional")
    for start in starts:
        if not 0 <= start < len(rows):
            raise IndexError(f"index {start} out-of-bounds in reduceat [0, {len(rows)})")
    totals = np.empty_like(
        rows, _total_dtype(ufunc, rows, dtype), shape=(len(starts), *rows.shape[1:])
    )
    for k in range(len(starts)):
        totals[k, ...] = rows[starts[k], ...]
        stop = starts[k + 1] if k + 1 < len(starts) else np.intp(len(rows))
        _fold(ufunc, totals[k, ...], rows[starts[k] + 1 : stop])
    if out is None:
        return np.moveaxis(totals, 0, axis)
    out[...] = np.moveaxis(totals, 0, axis)
    return out


@method(Static, "ufunc.reduceat")
def reduceat(
    b: Builder,
    ufunc: Static,
    array: Value,
    indices: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = NONE,
    out: Value = NONE,
) -> Value:
    _require_inputs(b, ufunc, 2, "reduceat")
    starts = as_array(b, indices, np.dtype(np.intp))
    return call(b, _segments, ufunc, as_array(b, array), starts, axis, dtype, out)


@method(Static, "ufunc.outer")
def _outer(b: Builder, ufunc: Static, first: Value, second: Value, /) -> Value:
    _require_inputs(b, ufunc, 2, "outer")
    x, y = as_array(b, first), as_array(b, second)
    return call(b, operator.call, ufunc, x.view([*x.axes, *[NEW_AXIS] * y.rank]), y)


@method(Static, "ufunc.at")
def _at(b: Builder, ufunc: Static, array: Value, indices: Value, other: Value = NONE, /) -> None:
    _require_inputs(b, ufunc, 1 + (other != NONE), "at")
    if not isinstance(array, Array):
        b.fail(TypeError, "first operand must be array")
    require_writeable(b, array)
    found, _ = locate(b, array, indices.items if isinstance(indices, Tuple) else [indices])
    target = found if isinstance(found, Selection) else Selection.whole(found)

    def change(at: Indices, term: Scalar) -> None:
        operands = target.view.load(b, at), *([] if other == NONE else [term])
        new = convert.scalar(call(b, operator.call, ufunc, *operands))
        target.view.store(b, at, convert.cast(new, array.dtype))

    target.update(b, as_array(b, _FIRST_AXIS if other == NONE else other), change)
