"""Lets an operator on arrays read the unconverted elements of the one that is its operand.

The inner operator computes an array of the wider type, and returns a converted copy. One that
takes that copy straight from it reads the wider array instead, and the copy is then dead code.
"""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Value
from tilery.frontend.library.arrays.nests import copy
from tilery.frontend.objects.array import Array, DType
from tilery.ir.expressions import Buffer
from tilery.location import Location
from tilery.numba.rules.arrays.operands import Operand


class _Unconverted(NamedTuple):
    array: Array
    origin: Location  # This is the operator or the call that made it.


# Each builder has these by the buffer of the converted copy.
_UNCONVERTED: WeakKeyDictionary[Builder, dict[Buffer, _Unconverted]] = WeakKeyDictionary()


def end_expression(b: Builder, value: Value) -> None:
    """Stop the fusion of an array that has come from anything but its operator, such as a name."""
    if isinstance(value, Array):
        found = _UNCONVERTED.get(b, {}).get(value.buffer)
        if found and found.origin != b.loc:
            del _UNCONVERTED[b][value.buffer]


def unconverted(b: Builder, operand: Operand) -> Operand:
    """Return what an operator reads for this operand."""
    if not isinstance(operand, Array):
        return operand
    found = _UNCONVERTED.get(b, {}).pop(operand.buffer, None)
    return found.array if found else operand


def converted(b: Builder, array: Array, dtype: DType) -> Array:
    """Return an operator's result, given the array that it has computed."""
    if array.dtype == dtype:
        return array
    result = copy(b, array, dtype)
    _UNCONVERTED.setdefault(b, {})[result.buffer] = _Unconverted(array, b.loc)
    return result
