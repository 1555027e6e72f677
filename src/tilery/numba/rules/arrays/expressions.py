"""Operators and ufuncs on arrays, which Numba fuses into one loop for each expression.

The ufuncs' loops give the result's dtype, but each element is worked out by the rules for numbers,
and is converted only at the end. With arrays of bytes:

    (a + b) // 2    ->    out[i] = int64((uint64(a[i]) + uint64(b[i])) // 2)
    t = a + b       ->    t[i] = uint8(uint64(a[i]) + uint64(b[i]))
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ZERO
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value
from tilery.frontend.library.arrays.elementwise import ALL_UFUNCS, map_elements
from tilery.frontend.library.scalars.operators import UFUNCS
from tilery.frontend.objects.array import Array, DType
from tilery.numba.rules.arrays import fusion
from tilery.numba.rules.arrays.loops import apply_loop, into, loop_for, on_numbers
from tilery.numba.rules.arrays.operands import Operand, numeric_operands, order_among, strong
from tilery.numba.rules.table import RULES


def on_elements(b: Builder, function: Callable[..., Any], *numbers: Value) -> Scalar:
    """Apply a function to numbers as the user's source would, but with no error for a zero."""
    outer, b.mode = b.mode, b.mode._replace(in_library=False, numpy_errors=True)
    try:
        return convert.scalar(strong(call(b, function, *numbers)))
    finally:
        b.mode = outer


def _element_dtype(b: Builder, function: Callable[..., Any], operands: Sequence[Operand]) -> DType:
    with b.inside() as draft:
        samples = (x.load(b, [ZERO] * x.rank) if isinstance(x, Array) else x for x in operands)
        dtype = on_elements(b, function, *samples).dtype
    draft.abandoned = True
    return dtype


def _apply(
    b: Builder, function: Callable[..., Any], ufunc: np.ufunc, operands: Sequence[Operand]
) -> Value | None:
    rank = max(x.rank if isinstance(x, Array) else 0 for x in operands)
    if not rank:
        return on_numbers(b, ufunc, operands)
    if not (loop := loop_for(ufunc, operands)):
        return None
    order = order_among(rank, *operands)
    if ufunc.nout > 1:
        results = map_elements(
            b, partial(apply_loop, b, ufunc, loop), operands, loop[ufunc.nin :], order=order
        )
        return Tuple(tuple(results))
    operands = [fusion.unconverted(b, x) for x in operands]
    dtype = _element_dtype(b, function, operands)
    (array,) = map_elements(b, partial(on_elements, b, function), operands, [dtype], order=order)
    return fusion.converted(b, array, loop[-1])


def _operate(function: Callable[..., Any], b: Builder, /, *given: Value) -> Value | None:
    operands = numeric_operands(*given) if any(isinstance(x, Array) for x in given) else None
    return _apply(b, function, UFUNCS[function], operands) if operands else None


def _call_ufunc(ufunc: np.ufunc, b: Builder, /, *given: Value, out: Value = NONE) -> Value | None:
    inputs, outs = given[: ufunc.nin], [x for x in (*given[ufunc.nin :], out) if x != NONE]
    if len(inputs) < ufunc.nin or len(outs) > ufunc.nout:
        return None
    if outs:
        return into(b, ufunc, inputs, outs)
    operands = numeric_operands(*inputs)
    return _apply(b, ufunc, ufunc, operands) if operands else None


def by_loop(ufunc: Any, *operands: Any) -> Any:
    """Apply a ufunc by Numba's rules, in a kernel that otherwise has NumPy's."""


implements(by_loop)(lambda b, ufunc, *operands: _call_ufunc(ufunc.value, b, *operands))
for _operator in UFUNCS:
    if _operator not in (abs, operator.abs):
        RULES.replaces(_operator)(partial(_operate, _operator))
for _ufunc in ALL_UFUNCS:
    if _ufunc not in (np.frexp, np.modf):
        RULES.replaces(_ufunc)(partial(_call_ufunc, _ufunc))
