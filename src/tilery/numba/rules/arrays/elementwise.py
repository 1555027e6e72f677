"""The functions of single elements that are not ufuncs."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import NONE, Scalar, Value, constant
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.attributes import item
from tilery.frontend.library.arrays.conversion import is_sequence
from tilery.frontend.library.arrays.elementwise import map_elements
from tilery.frontend.library.arrays.shapes import require_shape
from tilery.frontend.objects.array import Array
from tilery.ir.build import TRUE
from tilery.numba.rules.arrays.definitions import kernel
from tilery.numba.rules.arrays.expressions import by_loop, on_elements
from tilery.numba.rules.arrays.operands import (
    Operand,
    is_array,
    is_numeric,
    layout_of,
    numeric_operands,
    order_among,
    strong,
)
from tilery.numba.rules.table import RULES

_MAX_EXACT_DIGITS = 22  # No greater power of ten is a float.


def _with_strong_numbers(function: object, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return call(b, function, *map(strong, args), **{k: strong(x) for k, x in kwargs.items()})


for _function in (np.isclose, np.allclose):
    RULES.replaces(_function)(partial(_with_strong_numbers, _function))


@kernel(np.select, first=is_sequence)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    one = np.asarray(choicelist[0]).dtype.type(1)
    return np.select(condlist, choicelist, by_loop(np.multiply, default, one))


@kernel(np.sinc, first=is_numeric)
def _sinc(x: Any) -> Any:
    given = np.asarray(x)
    found = np.sinc(given.astype(np.promote_types(given.dtype, np.float64)))
    return found.astype(given.dtype) if isinstance(x, np.ndarray) else found


@RULES.replaces(item)
def _item(b: Builder, a: Value, /) -> Value | None:
    """The number keeps its dtype."""
    return convert.cast(convert.scalar(call(b, item, a)), a.dtype) if is_array(a) else None


@RULES.replaces(np.where)
def _where(b: Builder, condition: Value, x: Value, y: Value, /) -> Value | None:
    if not (operands := numeric_operands(condition, x, y)):
        return None
    dtype = np.promote_types(*(choice.kind.dtype for choice in operands[1:]))
    rank = max(x.rank if isinstance(x, Array) else 0 for x in operands)
    leaders = operands if all(isinstance(x, Array) for x in operands) else operands[:1]
    is_fortran = all(isinstance(x, Array) and layout_of(x) == "F" for x in leaders)

    def pick(test: Scalar, *choices: Scalar) -> Value:
        first, second = (convert.cast(choice, dtype) for choice in choices)
        return choose(b, [(convert.truth(b, test), first), (TRUE, second)])

    order = tuple(range(rank))[:: -1 if is_fortran else 1]
    return map_elements(b, pick, operands, [dtype], order=order)[0]


def _mapped(b: Builder, element: Any, operands: list[Operand], out: Value, name: str) -> Array:
    """Return a function of each element, in `out` or else in an array like the first operand."""
    a = operands[0]
    assert isinstance(a, Array)
    if not isinstance(out, Array):
        rank = max(x.rank if isinstance(x, Array) else 0 for x in operands)
        return map_elements(b, element, operands, [a.kind.dtype], order=order_among(rank, a))[0]
    require_writeable(b, out)
    if not any(isinstance(x, Array) for x in operands[1:]):
        require_shape(b, a.shape, out.shape, f"{name}: the result has shape %s, but `out` has %s")
    return map_elements(b, element, operands, [out])[0]


@RULES.replaces(np.clip)
def _clip(
    b: Builder, a: Value, a_min: Value = NONE, a_max: Value = NONE, out: Value = NONE
) -> Value | None:
    """The result has the array's dtype, whatever the bounds have."""
    steps = [(f, bound) for f, bound in ((max, a_min), (min, a_max)) if bound != NONE]
    operands = numeric_operands(a, *(bound for _, bound in steps))
    if not (is_array(a) and operands and (out == NONE or is_array(out))):
        return None
    if any(x.dtype.kind == "c" for x in operands):
        return None
    if not steps:
        b.fail(ValueError, "array_clip: must set either max or min")
    if any(isinstance(x, Array) for x in operands[1:]):
        operands = [x if isinstance(x, Array) else convert.cast(x, a.dtype) for x in operands]

    def clipped(x: Value, *bounds: Value) -> Value:
        for (function, _), bound in zip(steps, bounds, strict=True):
            x = on_elements(b, function, x, bound)
        return x

    return _mapped(b, clipped, operands, out, "clip")


def _rounded_float(x: Any, decimals: Any) -> Any:
    """Round in double precision. A number that is too large to scale stays as it is."""
    digits, wide = abs(int(decimals)), np.float64(x)
    if decimals < 0:
        scale = _power_of_ten(digits)
        return np.rint(wide / scale) * scale if np.isfinite(wide) else wide
    first = _power_of_ten(digits - _MAX_EXACT_DIGITS if digits > _MAX_EXACT_DIGITS else digits)
    second = 1e22 if digits > _MAX_EXACT_DIGITS else 1.0
    scaled = wide * first * second
    return np.rint(scaled) / second / first if np.isfinite(scaled) else wide


def _power_of_ten(digits: Any) -> Any:
    return np.float64(10) ** digits


def _rounded(x: Any, decimals: Any) -> Any:
    if isinstance(x, np.complexfloating):
        return complex(_rounded_float(x.real, decimals), _rounded_float(x.imag, decimals))
    if isinstance(x, np.floating):
        return _rounded_float(x, decimals)
    return np.int64(x) if decimals == 0 else np.int64(_rounded_float(x, decimals))


@RULES.replaces(np.round, np.around)
def _round(b: Builder, a: Value, decimals: Value | None = None, out: Value = NONE) -> Value | None:
    a, digits = strong(a), decimals or constant(0)
    if not (is_numeric(a) and a.dtype.kind != "b" and isinstance(digits, Scalar)):
        return None

    def rounded(x: Scalar) -> Value:
        if digits.constant != 0:
            return call(b, _rounded, x, digits)
        return x if x.is_integral else call(b, np.rint, x)

    if isinstance(a, Scalar):
        wide = np.promote_types(a.dtype, np.int64)
        return convert.cast(convert.scalar(rounded(a)), wide) if out == NONE else None
    return _mapped(b, rounded, [a], out, "round") if out == NONE or is_array(out) else None
