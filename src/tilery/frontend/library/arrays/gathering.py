"""Functions that find, take and put elements by their indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ZERO, add, sub
from tilery.frontend.core.values import Scalar, Tuple, Value
from tilery.frontend.library.arrays.assignment import assign_where, require_writeable
from tilery.frontend.library.arrays.definitions import (
    Axes,
    Integers,
    NDArray,
    Operand,
    Out,
    kernel,
    native,
)
from tilery.frontend.library.arrays.elementwise import apply_ufunc
from tilery.frontend.library.arrays.intrinsics import (
    counting,
    flattened,
    in_simple_order,
    is_inexact,
    normal_axis,
    unsupported,
)
from tilery.frontend.library.arrays.joining import cut
from tilery.frontend.library.arrays.nests import Indices, fill
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS
from tilery.frontend.library.arrays.selections import Selection, columns, true_indices
from tilery.frontend.library.arrays.shapes import simple_order
from tilery.frontend.library.arrays.subscripts import locate
from tilery.frontend.library.arrays.views import part
from tilery.frontend.library.numpy_traits import PUT_TAKES_UINT64
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.objects.array import NEW_AXIS, Array, allocate
from tilery.ir.expressions import Expr


@native(np.nonzero, "nonzero")
def _nonzero(b: Builder, a: Array) -> Value:
    if not a.rank:
        b.fail(ValueError, "Calling nonzero on 0d arrays is not allowed.")
    return Tuple(tuple(columns(true_indices(b, a), a.rank)))


@kernel(np.flatnonzero)
def _flatnonzero(a: NDArray) -> Any:
    return np.nonzero(flattened(a))[0]


@kernel(np.argwhere)
def _argwhere(a: NDArray) -> Any:
    return np.stack(np.nonzero(a)).T if a.ndim else np.empty((int(bool(a)), 0), np.intp)


def _as_indices(indices: Any) -> Any:
    if is_inexact(indices) and indices.size:
        raise TypeError("indices must be integers")
    return indices.astype(np.intp, copy=False)


@kernel(np.take, "take")
def _take(
    a: NDArray, indices: Integers, axis: Axes = None, out: Out = None, mode: str = "raise"
) -> Any:
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    along, places = normal_axis(a, axis), _as_indices(indices)
    if mode == "wrap":
        places = places % a.shape[along]
    elif mode == "clip":
        places = np.minimum(np.maximum(places, 0), a.shape[along] - 1)
    elif mode != "raise":
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    taken = a[(slice(None),) * along + (places,)]
    return taken.copy() if np.ndim(taken) > 1 else taken


def _along(a: Any, indices: Any, axis: int) -> Any:
    """Return a subscript that takes the indices on one axis, and every place on the others."""
    if not np.issubdtype(indices.dtype, np.integer):
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if i == axis else counting(a.shape[i])[(slice(None),) + (None,) * (a.ndim - 1 - i)]
        for i in tuple(range(a.ndim))
    )


@kernel(np.take_along_axis)
def _take_along_axis(arr: NDArray, indices: NDArray, axis: Axes = -1) -> Any:
    if axis is None:
        arr, axis = flattened(arr), 0
    return arr[_along(arr, indices, normal_axis(arr, axis))]


@kernel(np.put_along_axis)
def _put_along_axis(arr: NDArray, indices: NDArray, values: Any, axis: int | None) -> None:
    if axis is None:  # NumPy 2.4 then writes to a copy.
        unsupported("np.put_along_axis() with axis=None")
    arr[_along(arr, indices, normal_axis(arr, axis))] = values


@kernel(np.compress)
def _compress(condition: NDArray, a: NDArray, axis: int | None = None) -> Any:
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@kernel("compress")
def _compress_method(a: NDArray, /, condition: NDArray, axis: int | None = None) -> Any:
    return np.compress(condition, a, axis)


@kernel(np.extract)
def _extract(condition: NDArray, arr: NDArray) -> Any:
    return np.take(arr, np.flatnonzero(condition))


def _without(a: Any, axis: int, index: Any) -> Any:
    """Return a copy that lacks one place along an axis. The place is in range and not negative."""


@native(_without)
def _emit_without(b: Builder, a: Array, axis: int, index: Expr) -> Array:
    length = b.let(sub(a.shape[axis], 1))
    rest = allocate(b, a.dtype, part(a, axis, ZERO, length).shape, simple_order(a))
    for start, source, count in (ZERO, ZERO, index), (index, add(index, 1), sub(length, index)):
        fill(
            b, part(rest, axis, start, b.let(count)), partial(part(a, axis, source, count).load, b)
        )
    return rest


@kernel(np.delete)
def _delete(arr: NDArray, obj: Any, axis: int | None = None) -> Any:
    if axis is None:
        arr, axis = flattened(arr), 0
    along = normal_axis(arr, axis)
    if isinstance(obj, (int, np.signedinteger)) and not isinstance(obj, bool):
        index, length = int(obj), arr.shape[along]
        if not -length <= index < length:
            raise IndexError(f"index {index} is out of bounds for size {length}")
        return _without(arr, along, index + length if index < 0 else index)
    keeps = np.ones(arr.shape[along], bool)
    if (
        not isinstance(obj, slice)
        and np.asarray(obj).dtype == np.bool_
        and np.shape(obj) != keeps.shape
    ):
        raise ValueError("a boolean array must have one element for each along the axis")
    keeps[obj,] = False
    kept = arr[(slice(None),) * along + (keeps,)]
    return kept if not isinstance(obj, slice) and np.ndim(obj) else in_simple_order(kept, arr)


def _copy_where(target: Any, source: Any, mask: Any) -> None:
    """Copy the elements that a mask picks, and touch no others."""


@native(_copy_where)
def _emit_copy_where(b: Builder, target: Array, source: Array, mask: Array) -> None:
    assign_where(b, target, source, mask)


@kernel(np.copyto)
def _copyto(dst: NDArray, src: Operand, *, where: NDArray | None = None) -> None:
    source: Any = src
    is_typed = isinstance(source, (np.ndarray, np.generic))
    kind = source.dtype if is_typed else np.result_type(source, dst)
    if not np.can_cast(kind, dst.dtype, "same_kind"):
        raise TypeError("the source cannot be cast to the destination by the rule 'same_kind'")
    if where is not None and where.dtype != np.bool_:
        raise TypeError("'where' must be an array of bool")
    if where is None:
        dst[...] = source
    else:
        _copy_where(dst, np.asarray(source, dst.dtype), where)


@kernel(np.fill_diagonal)
def _fill_diagonal(a: NDArray, val: NDArray, wrap: Any = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("the array must have two dimensions, or more of one length")
    values = flattened(val).astype(a.dtype)
    for i in range(min(a.shape) if len(values) else 0):
        a[(i,) * a.ndim] = values[i % len(values)]
    if a.ndim == 2 and wrap and len(values):  # It starts again below, after a row's gap.
        columns = a.shape[1]
        for k in range(columns, (a.size + columns) // (columns + 1)):
            a[k + k // columns, k % columns] = values[k % len(values)]


@kernel(np.unravel_index)
def _unravel_index(indices: NDArray, shape: Any) -> Any:
    lengths = tuple(shape) if np.ndim(shape) else (shape,)
    rest = _as_indices(indices)[()]
    found: Any = ()
    if np.any((rest < 0) | (rest >= np.prod(lengths))):
        raise ValueError("an index is out of bounds for the shape")
    for length in lengths[::-1]:
        rest, found = rest // int(length), (rest % int(length), *found)
    return found


@kernel(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    if len(multi_index) != len(dims):
        raise ValueError("there must be one index for each dimension")
    flat, is_invalid, size = np.intp(0), np.False_, 1
    for axis, length in enumerate(tuple(dims)):
        index = _as_indices(np.asarray(multi_index[axis]))
        if length > 0 and size > np.iinfo(np.intp).max // int(length):
            raise ValueError("invalid dims: the array would be too large")
        is_invalid = is_invalid | (index < 0) | (index >= length)
        flat, size = flat * int(length) + index, size * max(int(length), 0)
    if np.any(is_invalid):
        raise ValueError("invalid entry in coordinates array")
    return flat


@kernel(np.tril_indices)
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return tuple(x.copy() for x in np.nonzero(np.tri(n, m, k, bool)))


@kernel(np.triu_indices)
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return tuple(x.copy() for x in np.nonzero(~np.tri(n, m, k - 1, bool)))


def _at(ufunc: np.ufunc, b: Builder, a: Array, indices: Value, other: Array, /) -> None:
    require_writeable(b, a)
    dtypes = ufuncs.loop_dtypes(b, ufunc, [a.kind, other.kind])
    found, _ = locate(b, a, indices.items if isinstance(indices, Tuple) else [indices])
    target = found if isinstance(found, Selection) else Selection.whole(found)

    def change(at: Indices, term: Scalar) -> None:
        new = ufuncs.apply(b, ufunc, target.view.load(b, at), term, dtypes=dtypes)
        target.view.store(b, at, convert.cast(convert.scalar(new), a.dtype))

    target.update(b, other, change)


def _outer(ufunc: np.ufunc, b: Builder, x: Array, y: Array, /) -> Value:
    return apply_ufunc(b, ufunc, [x.view([*x.axes, *[NEW_AXIS] * y.rank]), y])


for _ufunc in BINARY_UFUNCS:
    native(_ufunc.at)(partial(_at, _ufunc))
    native(_ufunc.outer)(partial(_outer, _ufunc))


@kernel(np.put, "put")
def _put(a: NDArray, ind: Integers, v: NDArray, mode: str = "raise") -> None:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    if not np.can_cast(ind.dtype, np.intp, "same_kind" if PUT_TAKES_UINT64 else "safe"):
        raise TypeError("the indices cannot be cast to intp by the rule 'safe'")
    places, values = flattened(ind).astype(np.intp), flattened(v).astype(a.dtype)
    if len(places) and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    if mode != "raise":
        places = places % a.size if mode == "wrap" else np.clip(places, 0, a.size - 1)
    a.flat[places] = values


@kernel(np.putmask)
def _putmask(a: NDArray, /, mask: NDArray, values: Any) -> None:
    if mask.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise TypeError("the values cannot be safely cast to the array's dtype")
    places, new = np.flatnonzero(mask), flattened(np.array(values, a.dtype))
    for place in places[: len(places) if len(new) else 0]:
        a.flat[place] = new[place % len(new)]


@kernel(np.insert)
def _insert(arr: NDArray, obj: NDArray, values: Any, axis: int | None = None) -> Any:
    if obj.ndim or not np.issubdtype(obj.dtype, np.integer):
        unsupported("np.insert() at anything but one integer")
    if axis is None:
        arr, axis = flattened(arr), 0
    along, index = normal_axis(arr, axis), int(obj)
    if not -arr.shape[along] <= index <= arr.shape[along]:
        raise IndexError(f"index {index} is out of bounds for size {arr.shape[along]}")
    new = np.moveaxis(np.array(values, arr.dtype, ndmin=arr.ndim), 0, along)
    shape = (*arr.shape[:along], new.shape[along], *arr.shape[along + 1 :])
    before, after = cut(arr, along, None, index), cut(arr, along, index, None)
    return in_simple_order(np.concatenate((before, np.broadcast_to(new, shape), after), along), arr)


@kernel(np.ix_)
def _ix(*args: NDArray) -> Any:
    def spread(k: int, indices: Any) -> Any:
        if indices.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        places = np.flatnonzero(indices) if indices.dtype == np.bool_ else indices
        return places[(None,) * k + (slice(None),) + (None,) * (len(args) - 1 - k)]

    return tuple(spread(k, indices) for k, indices in enumerate(args))
