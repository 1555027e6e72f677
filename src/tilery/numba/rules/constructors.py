"""The builtins that make, round and choose numbers, and casts such as `np.int32(x)`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import METHODS, call, implements
from tilery.frontend.core.values import (
    Scalar,
    Static,
    Tuple,
    Value,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.objects.times import Time
from tilery.ir.expressions import Unary, UnaryOp
from tilery.numba.core import casting
from tilery.numba.core.casting import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, INT64, REALS, DType
from tilery.numba.rules.conversions import (
    as_number,
    as_numbers,
    assignable,
    cast,
    matched,
    number,
    operand,
)
from tilery.numba.rules.operators import operate, singles
from tilery.numba.rules.powers import power
from tilery.numba.rules.table import RULES
from tilery.numba.rules.variables import with_one_number

_ZERO = constant(0)


def _numpy_scalar(dtype: DType, b: Builder, value: Value, /) -> Value | None:
    if isinstance(value, Time) and dtype == INT64:
        return cast(value.raw, INT64)
    return (x := as_number(value)) and assignable(b, x, dtype)


for _class, _dtype in NUMPY_SCALARS.items():
    RULES.replaces(_class)(partial(_numpy_scalar, _dtype))


@RULES.replaces(int)
def _int(b: Builder, value: Value, /) -> Value | None:
    """An integer keeps its type."""
    x = as_number(value)
    return x and assignable(b, x, x.dtype if x.dtype.kind in "iu" else INT64)


@RULES.replaces(float)
def _float(b: Builder, value: Value, /) -> Value | None:
    """A float keeps its type."""
    x = as_number(value)
    return x and assignable(b, x, x.dtype if x.dtype.kind == "f" else FLOAT64)


@RULES.replaces(complex)
def _complex(b: Builder, /, *values: Value) -> Value | None:
    given = as_numbers(values)
    dtype = COMPLEX64 if all(x.dtype == FLOAT32 for x in given) else COMPLEX128
    if len(given) == 2:
        return number(*(assignable(b, x, np.finfo(dtype).dtype).expr for x in given))
    return cast(given[0], dtype) if len(given) == 1 else None


@RULES.replaces(METHODS[Scalar, "item"])
def _item(b: Builder, x: Scalar, /) -> Value:
    return x


@RULES.replaces(type)
def _type(b: Builder, value: Value, /) -> Value | None:
    return Static(value.dtype.type) if isinstance(value, Scalar) else None


@RULES.replaces(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value, /) -> Value | None:
    """Each of Python's classes of numbers stands for one dtype."""
    if not (isinstance(value, Scalar) and is_constant(classes)):
        return None
    wanted = python_object(classes)
    options = wanted if isinstance(wanted, tuple) else (wanted,)
    if not all(
        isinstance(cls, type) and (cls in PYTHON_SCALARS or issubclass(cls, np.generic))
        for cls in options
    ):
        return None
    own = value.dtype.type
    return constant(
        any(issubclass(own, PYTHON_SCALARS[x].type if x in PYTHON_SCALARS else x) for x in options)
    )


@RULES.replaces(round)
def _round(b: Builder, /, *values: Value) -> Value | None:
    if len(given := as_numbers(values)) not in (1, 2):
        return None
    cases = singles(*REALS) + tuple((dtype, INT64) for dtype in REALS)
    case = matched(b, "round", cases, given)
    x = operand(b, given[0], case[0])
    if len(given) == 1:
        return cast(number(Unary(UnaryOp.RINT, x.expr)), INT64)
    digits = operand(b, given[1], INT64)
    return cast(convert.scalar(call(b, _round_to_digits, x, digits)), x.dtype)


def _round_to_digits(x: Any, digits: Any) -> Any:
    """Scale by a power of ten, in two steps if that is not exact, and round in the type of x."""
    wide = np.float64(x)
    if not np.isfinite(x):
        return wide
    if digits < 0:
        scale = _power_of_ten(-digits)
        return np.rint(type(x)(wide / scale)) * scale
    first = _power_of_ten(digits - 22 if digits > 22 else digits)
    second = np.float64(1e22 if digits > 22 else 1.0)
    scaled = wide * first * second
    return wide if np.isinf(scaled) else np.rint(type(x)(scaled)) / second / first


def _power_of_ten(exponent: Any) -> Any:
    """Return Numba's `10.0 ** exponent`, as NumPy's number."""


@implements(_power_of_ten)
def _emit_power_of_ten(b: Builder, exponent: Scalar) -> Value:
    return operand(b, power(b, convert.scalar(constant(10.0)), exponent), FLOAT64)


def _extreme(beats: Callable[..., Any], b: Builder, /, *values: Value) -> Value | None:
    def better(best: Scalar, other: Scalar) -> Scalar:
        dtype = casting.unified([best.dtype, other.dtype])
        old, new = (b.share(cast(x, dtype)) for x in (best, other))
        if dtype.kind == "c":
            b.refuse("complex numbers have no order", "Compare their parts, or their `abs`.")
        operands = (new.expr, old.expr) if beats is operator.lt else (old.expr, new.expr)
        wins = number(expr_builders.lt(*operands)).expr
        return number(expr_builders.select(wins, new.expr, old.expr))

    is_tuple = len(values) == 1 and isinstance(values[0], Tuple)
    given = as_numbers(values[0].contents or () if is_tuple else values)
    return reduce(better, given) if len(given) > (not is_tuple) else None


RULES.replaces(min)(partial(_extreme, operator.lt))
RULES.replaces(max)(partial(_extreme, operator.gt))


@RULES.replaces(sum)
def _sum(b: Builder, items: Value, /, start: Value = _ZERO) -> Value | None:
    return as_number(start) and with_one_number(b, call(b, _add_up, items, start))


def _add_up(items: Iterable[Any], start: Any) -> Any:
    total = start
    for item in items:
        total = _plus(total, item)
    return total


def _plus(total: Any, item: Any) -> Any:
    """Return Numba's sum of two values."""


@implements(_plus)
def _emit_plus(b: Builder, total: Value, item: Value) -> Value:
    return operate(operator.add, b, total, item) or call(b, operator.add, total, item)
