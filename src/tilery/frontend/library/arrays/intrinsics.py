"""Operations on arrays that NumPy lacks, for the kernels in this package."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, call
from tilery.frontend.core.values import Scalar, Value, constant, extent
from tilery.frontend.library.arrays.definitions import Axes, Ints, native
from tilery.frontend.library.arrays.elementwise import map_elements
from tilery.frontend.library.arrays.nests import copy, result, tabulate, unwrapped
from tilery.frontend.library.arrays.reshaping import flat_view
from tilery.frontend.library.arrays.shapes import axis_index, axis_indices, simple_order
from tilery.frontend.objects.array import Array, DType, product
from tilery.ir.expressions import Expr


def counting(length: Any) -> Any:
    """Return `np.arange(length)`, for a length that is not negative."""


def count_along(a: Any, axis: Any) -> Any:
    """Return how many elements a reduction combines into each result."""


def normal_axis(a: Any, axis: Any) -> Any:
    """Return the axis, counted from the front. Raise AxisError if there is no such axis."""


def flattened(a: Any) -> Any:
    """Return `a.ravel()`, which may only be read."""


def number_or_array(a: Any) -> Any:
    """Return the array's element if it has no axes, and otherwise the array, not a view of it."""


def in_simple_order(a: Any, like: Any) -> Any:
    """Return a copy: in F order if the other array has that, and otherwise in C order."""


def looked_up(function: Any, a: Any, dtype: Any) -> Any:
    """Return a function of each element, in C order; a scalar if there are no axes."""


def mapped(function: Any, dtype: Any, *arrays: Any) -> Any:
    """Apply a function of numbers as a ufunc is applied."""


def peek(a: Any, *indices: Any) -> Any:
    """Return `a[indices]`, for indices that are sure to be in range and not negative."""


def poke(a: Any, *indices_and_value: Any) -> None:
    """Do `a[indices] = value`, for indices that are sure to be in range and not negative."""


def unsupported(what: str) -> Any:
    """Raise a CompileError, unless types and constants rule this path out."""


def may_return_rare_type() -> Any:
    """Return whether this call may give another type for rare input. The answer is a constant."""


@native(may_return_rare_type)
def _may_return_rare_type(b: Builder) -> Value:
    return constant(b.translation.rare_types.admit(b.loc))


@native(counting)
def _counting(b: Builder, length: Expr) -> Array:
    return tabulate(b, np.dtype(np.intp), [length], lambda at: Scalar.numpy(at[0]))


@native(count_along)
def _count_along(b: Builder, a: Array, axis: Axes) -> Value:
    return extent(product(a.shape[i] for i in axis_indices(b, axis, a.rank)))


@native(normal_axis)
def _normal_axis(b: Builder, a: Array, axis: Ints) -> Value:
    return constant(axis_index(b, axis, a.rank))


native(flattened)(flat_view)


@native(in_simple_order)
def _in_simple_order(b: Builder, a: Array, like: Array) -> Value:
    return copy(b, a, order=simple_order(like))


@native(looked_up)
def _looked_up(b: Builder, function: Value, a: Array, dtype: DType) -> Value:
    def element(at: Any) -> Scalar:
        return convert.operand(b, call(b, function, a.load(b, at)), dtype)

    return result(b, dtype, a.shape, element)


@native(mapped)
def _mapped(b: Builder, function: Value, dtype: DType, *arrays: Value) -> Value:
    def element(*numbers: Value) -> Scalar:
        return convert.operand(b, call(b, function, *numbers), dtype)

    return unwrapped(b, map_elements(b, element, arrays, [dtype])[0])


@native(peek)
def _peek(b: Builder, a: Array, *indices: Expr) -> Value:
    return a.load(b, indices)


@native(poke)
def _poke(b: Builder, a: Array, *arguments: Value) -> None:
    *indices, value = arguments
    a.store(b, [convert.index(b, x) for x in indices], convert.operand(b, value, a.dtype))


@native(unsupported)
def _unsupported(b: Builder, what: str) -> None:
    b.refuse(f"{what} cannot be compiled", SEE_DOCS)


def is_inexact(a: Any) -> Any:
    return np.issubdtype(a.dtype, np.inexact)


def is_complex(a: Any) -> Any:
    return np.issubdtype(a.dtype, np.complexfloating)


def weak_or_array(x: Any) -> Any:
    """Return an array, or a Python number as it is, since that gives way to an array's dtype."""
    return x if isinstance(x, (int, float, complex)) else np.asarray(x)


@native(number_or_array)
def _number_or_array(b: Builder, a: Array) -> Value:
    return unwrapped(b, a)
