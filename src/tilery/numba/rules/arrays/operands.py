"""The numbers and arrays that Numba has types for, and the layouts that it gives arrays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeGuard

import numpy as np

from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core.expr_builders import ONE
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.objects.array import Array, Order
from tilery.ir.expressions import Const
from tilery.numba.rules.conversions import as_number

Operand = Array | Scalar
Layout = Literal["C", "F", "A"]


def is_numeric(value: Value) -> TypeGuard[Operand]:
    """Return whether it is a number, or an array of numbers, of a dtype that Numba has."""
    if not isinstance(value, Array | Scalar):
        return False
    return value.dtype.kind in "biufc" and value.dtype.type is not np.float16


def is_array(value: Value) -> TypeGuard[Array]:
    return isinstance(value, Array) and is_numeric(value)


def strong(value: Value) -> Value:
    """Return a Python number as NumPy's, which gives way to no array's dtype."""
    number = as_number(value)
    return replace(number, kind=ScalarSig(number.dtype)) if number else value


def numeric_operands(*values: Value) -> list[Operand] | None:
    """Return the values with strong types, or None unless all are numbers or arrays of them."""
    operands = [x for x in map(strong, values) if is_numeric(x)]
    return operands if len(operands) == len(values) else None


def layout_of(a: Array) -> Layout:
    """Return the layout in an array's type. Of the slices, only those of rows keep theirs.

    Code is not specialised on an argument's outer strides, so gaps between its rows go unseen.
    """
    axes = tuple(range(a.rank))
    if not axes:
        return "C"
    if a.order not in (axes, axes[::-1]):
        return "A"
    long = [i for i in a.order if a.shape[i] != ONE]
    for i in long:
        moves = a.axes[i].moves
        if len(moves) != 1 or moves[0][1] != ONE:
            return "A"
        if a.shape[i] != a.buffer_shape[moves[0][0]] and (i != long[0] or a.order != axes):
            return "A"
    if long and a.strides[long[-1]] != Const(a.dtype.itemsize):
        return "A"
    return "C" if a.order == axes else "F"


def order_among(rank: int, *operands: Value) -> Order:
    """Return the order of a new array: Fortran's if some operand has it, and none has C's."""
    layouts = {layout_of(x) for x in operands if isinstance(x, Array)}
    axes = tuple(range(rank))
    return axes[::-1] if "F" in layouts and "C" not in layouts else axes


def walking_order(rank: int, arrays: Iterable[Array]) -> Order:
    """Return the order of the loops over several arrays: Fortran's if more have it than C's."""
    layouts, axes = [layout_of(a) for a in arrays if a.rank], tuple(range(rank))
    return axes[::-1] if layouts.count("F") > layouts.count("C") else axes
