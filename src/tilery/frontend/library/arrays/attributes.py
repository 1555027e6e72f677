"""What can be asked of an array, and arrays that stand for one number."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import ATTRIBUTES, attribute, call, implements, method
from tilery.frontend.core.values import Static, Tuple, Value, boolean, constant, extent, integer
from tilery.frontend.library.arrays.assignment import as_element, as_number, assign
from tilery.frontend.library.arrays.definitions import Axes, native
from tilery.frontend.library.arrays.shapes import axis_indices
from tilery.frontend.library.numpy_traits import SIZE_TAKES_AXES
from tilery.frontend.objects.array import Array, DType, Shape, product
from tilery.frontend.objects.identity import Tracking
from tilery.ir.build import FALSE

attribute(Array, "shape")(lambda b, a: Tuple(tuple(map(extent, a.shape))))
attribute(Array, "strides")(lambda b, a: Tuple(tuple(map(integer, reported_strides(b, a)))))
attribute(Array, "size")(lambda b, a: extent(a.size))
attribute(Array, "nbytes")(lambda b, a: integer(expr_builders.mul(a.size, a.dtype.itemsize)))
attribute(Array, "ndim")(lambda b, a: constant(a.rank))
attribute(Array, "dtype")(lambda b, a: Static(a.dtype))
attribute(Array, "itemsize")(lambda b, a: constant(a.dtype.itemsize))


def reported_strides(b: Builder, a: Array) -> Shape:
    """Return the strides. NumPy gives a new array that is empty zeros, and its views keep them."""
    is_own = a.is_allocated or (a.is_new and a.identity is Tracking.OWN)
    is_empty = b.let(expr_builders.eq(product(a.buffer_shape), 0)) if is_own else FALSE
    return tuple(b.let(expr_builders.select(is_empty, 0, x)) for x in a.strides)


def _as_function(name: str, b: Builder, a: Array) -> Value:
    return ATTRIBUTES[Array, name](b, a)


native(np.shape)(partial(_as_function, "shape"))
native(np.ndim)(partial(_as_function, "ndim"))


@native(np.size)
def _size(b: Builder, a: Array, axis: Axes | None = None) -> Value:
    if isinstance(axis, tuple | Tuple) and not SIZE_TAKES_AXES:
        b.fail(TypeError, "the axis must be an integer")
    return extent(product([a.shape[k] for k in axis_indices(b, axis, a.rank)]))


@native(np.can_cast)
def _can_cast(b: Builder, from_: DType, to: DType, casting: str = "safe") -> bool:
    return np.can_cast(from_, to, casting)  # type: ignore[arg-type]


@implements(len, on=Array)
def _len(b: Builder, array: Array, /) -> Value:
    if not array.rank:
        b.fail(TypeError, "len() of unsized object")
    return extent(array.shape[0])


def _only_element(b: Builder, array: Array, message: str) -> Value:
    b.check(expr_builders.eq(array.size, 1), ValueError, message)
    return array.load(b, [expr_builders.ZERO] * array.rank)


@implements(np.ndarray.item)
def _as_number(b: Builder, array: Array, /) -> Value:
    """Return the array's one element, where Python wants a number."""
    message = "only 0-dimensional arrays can be converted to Python scalars"
    return as_number(b, array, TypeError, message)


@method(Array, "item")
def item(b: Builder, array: Array, /, *indices: Value) -> Value:
    if len(indices) == 1 and not isinstance(indices[0], Tuple):
        found = call(b, np.take, array, indices[0])
    elif indices:
        subscript = indices[0] if len(indices) == 1 else Tuple(indices)
        found = call(b, operator.getitem, array, subscript)
    else:
        found = _only_element(b, array, "can only convert an array of size 1 to a Python scalar")
    if isinstance(found, Array):
        b.fail(ValueError, "incorrect number of indices for array")
    return call(b, type(array.dtype.type().item()), found)


@implements(operator.truth, on=Array)
def _truth(b: Builder, array: Array, /) -> Value:
    message = (
        "The truth value of an array is ambiguous unless it has one element. Use any() or all()"
    )
    return boolean(convert.truth(b, _only_element(b, array, message)))


@implements(operator.contains, on=Array, first=True)
def _contains(b: Builder, array: Array, wanted: Value, /) -> Value:
    return call(b, bool, call(b, np.any, call(b, operator.eq, array, wanted)))


@native("fill")
def _fill(b: Builder, a: Array, value: Value, /) -> None:
    if isinstance(value, Array) and value.rank:
        value = as_element(b, value, a.dtype)
    assign(b, a, value)
