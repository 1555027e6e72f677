"""The methods of a function that was decorated with `vectorize`, as compiled code has them."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.values import NONE, Static, Value, constant
from tilery.frontend.library.arrays import ufunc_methods
from tilery.frontend.objects.array import Array
from tilery.numba.rules.table import RULES

_FIRST_AXIS = constant(0)


def _own_dtype(array: Value, dtype: Value) -> Value:
    return Static(array.kind.dtype) if dtype == NONE and isinstance(array, Array) else dtype


@RULES.replaces(ufunc_methods.reduce)
def _reduce(
    b: Builder,
    ufunc: Static,
    array: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = NONE,
    initial: Value = NONE,
) -> Value:
    """Start from the identity, and keep the array's dtype."""
    start = query(b, getattr, ufunc.value, "identity") if initial == NONE else initial
    return ufunc_methods.reduce(b, ufunc, array, axis, _own_dtype(array, dtype), initial=start)


@RULES.replaces(ufunc_methods.reduceat)
def _reduceat(
    b: Builder,
    ufunc: Static,
    array: Value,
    indices: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = NONE,
    out: Value = NONE,
) -> Value:
    return ufunc_methods.reduceat(b, ufunc, array, indices, axis, _own_dtype(array, dtype), out)
