"""Ufuncs. Numba takes the first loop that fits, and lets any integer join any float.

np.sqrt(int16)  ->  float32        float32 * int64  ->  float32        uint8 + 1  ->  int64
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Tuple, Value
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.elementwise import map_elements
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.library.scalars.comparison import RELATIONS
from tilery.frontend.library.scalars.operators import IN_PLACE, UFUNCS
from tilery.frontend.objects.array import Array, DType, Order
from tilery.ir import build
from tilery.numba.rules.arrays.operands import Operand, is_array, numeric_operands, walking_order
from tilery.numba.rules.table import RULES

Loop = tuple[DType, ...]  # These are the dtypes of the operands, and then of the results.

_CODES = frozenset("?bBhHiIlLqQfdFD")


def loop_for(ufunc: np.ufunc, operands: Sequence[Operand]) -> Loop | None:
    return _first_loop(ufunc, tuple(x.kind.dtype for x in operands))


@cache
def _first_loop(ufunc: np.ufunc, given: tuple[DType, ...]) -> Loop | None:
    has_inexact = any(dtype.kind in "fc" for dtype in given)

    def fits(dtype: DType, wanted: DType) -> bool:
        gives_way = has_inexact and dtype.kind in "iu" and wanted.kind in "fc"
        return gives_way or np.can_cast(dtype, wanted)

    for codes in (spelling.replace("->", "") for spelling in ufunc.types):
        if _CODES.issuperset(codes):
            loop = tuple(np.dtype(np.dtype(code).str) for code in codes)
            if all(map(fits, given, loop)):
                return loop
    return None


def apply_loop(b: Builder, ufunc: np.ufunc, loop: Loop, *numbers: Scalar) -> Value:
    """Return one element's result."""
    numbers = tuple(b.share(convert.cast(x, t)) for x, t in zip(numbers, loop, strict=False))
    if ufunc in RELATIONS and loop[0] != loop[1]:
        return ufuncs.apply(b, ufunc, *numbers)
    own = _OWN_ELEMENTS.get((ufunc, loop[0].kind))
    return own(b, *numbers) if own else ufuncs.apply(b, ufunc, *numbers, dtypes=loop)


def _floor_of_quotient(b: Builder, x: Scalar, y: Scalar) -> Value:
    """So `1.0 // 0.1` is 10, where NumPy corrects for the rounding and has 9."""
    return ufuncs.apply(b, np.floor, ufuncs.apply(b, np.divide, x, y))


def _remainder(b: Builder, x: Scalar, y: Scalar) -> Value:
    """A zero has no sign."""
    found = convert.scalar(ufuncs.apply(b, np.remainder, x, y))
    return Scalar.numpy(build.select(build.eq(found.expr, 0), 0, found.expr))


def _sign(b: Builder, x: Scalar) -> Value:
    """A zero keeps its sign."""
    found = convert.scalar(ufuncs.apply(b, np.sign, x))
    return Scalar.numpy(build.select(build.eq(x.expr, 0), x.expr, found.expr))


def _signed_power(b: Builder, x: Scalar, y: Scalar) -> Value:
    """A negative power is truncated, and that of zero is the least integer."""
    is_negative = b.let(build.lt(y.expr, 0))
    exponent = Scalar.numpy(build.select(is_negative, build.and_(y.expr, 1), y.expr))
    power = convert.scalar(ufuncs.apply(b, np.power, x, exponent)).expr
    is_unit = build.or_(build.eq(x.expr, 1), build.eq(x.expr, -1))
    least, zero = (build.const(n, x.type) for n in (x.type.limits[0], 0))
    inverse = build.select(is_unit, power, build.select(build.eq(x.expr, 0), least, zero))
    return Scalar.numpy(build.select(is_negative, inverse, power))


def _unsigned_fmod(b: Builder, x: Scalar, y: Scalar) -> Value:
    """The bits of a negative integer are read as unsigned."""
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    found = ufuncs.apply(b, np.fmod, convert.cast(x, unsigned), convert.cast(y, unsigned))
    return convert.cast(convert.scalar(found), x.dtype)


_OWN_ELEMENTS: dict[tuple[np.ufunc, str], Callable[..., Value]] = {
    (np.floor_divide, "f"): _floor_of_quotient,
    (np.remainder, "f"): _remainder,
    (np.sign, "f"): _sign,
    (np.power, "i"): _signed_power,
    (np.fmod, "i"): _unsigned_fmod,
}


def on_numbers(b: Builder, ufunc: np.ufunc, operands: Sequence[Operand]) -> Value | None:
    """Apply a ufunc to operands that have no axes."""
    loop = loop_for(ufunc, operands)
    numbers = (x.load(b, ()) if isinstance(x, Array) else x for x in operands)
    return apply_loop(b, ufunc, loop, *numbers) if loop else None


def _order_of_stores(target: Array, operands: Sequence[Operand]) -> Order:
    """Return Numba's order of loops where it shows, as in `a += a.T`, and else the target's."""
    arrays = [x for x in operands if isinstance(x, Array)]
    if not any(x.buffer is target.buffer and x.axes != target.axes for x in arrays):
        return target.order
    return walking_order(target.rank, arrays)


def into(
    b: Builder, ufunc: np.ufunc, given: Sequence[Value], outs: Sequence[Value]
) -> Value | None:
    """Apply a ufunc, and store its results in these arrays. No operand is copied first."""
    operands, targets = numeric_operands(*given), [out for out in outs if is_array(out)]
    loop = operands and loop_for(ufunc, operands)
    if not operands or not loop or len(targets) != ufunc.nout:
        return None
    for target, dtype in zip(targets, loop[ufunc.nin :], strict=True):
        if dtype.kind in "fc" and not np.can_cast(dtype, target.dtype, "same_kind"):
            b.refuse(
                f"np.{ufunc.__name__}() cannot put its {dtype} into an array of {target.dtype}",
                "Assign the result instead: out[:] = ...",
            )
        require_writeable(b, target)
    element, order = partial(apply_loop, b, ufunc, loop), _order_of_stores(targets[0], operands)
    map_elements(b, element, operands, targets, order=order, reads_first=False)
    return targets[0] if ufunc.nout == 1 else Tuple(tuple(targets))


def _in_place(ufunc: np.ufunc, b: Builder, target: Value, other: Value, /) -> Value | None:
    return into(b, ufunc, (target, other), (target,))


for _operator, _plain in IN_PLACE.items():
    if _plain in UFUNCS:
        RULES.replaces(_operator)(partial(_in_place, UFUNCS[_plain]))
