"""Says when a cast meets none of the floating-point errors that `np.errstate` handles."""

from __future__ import annotations

import math

import numpy as np

from tilery.frontend.core.expr_builders import all_of, any_of, cast
from tilery.ir.build import TRUE, abs_, eq, le, lt, ne, not_
from tilery.ir.expressions import Expr
from tilery.ir.types import FLOAT16, FLOAT32, Type, to_dtype
from tilery.options import FloatErrors


def tiny(type_: Type) -> float:
    """Return the least positive number of a float type that is not subnormal."""
    return float(np.finfo(to_dtype(type_)).tiny)


def at_least_float32(x: Expr) -> Expr:
    """Return a float in a type whose range covers those of the integers."""
    return cast(x, FLOAT32) if x.type == FLOAT16 else x


def is_clean_cast(x: Expr, type_: Type, errors: FloatErrors) -> Expr:
    """Return a test that fails whenever NumPy would report one of these errors for a cast."""
    if not x.type.is_float and type_ != FLOAT16:
        return TRUE
    if not x.type.is_float:
        return is_clean_cast(cast(x, FLOAT32), type_, errors)
    if type_.is_integer and FloatErrors.INVALID in errors:
        x = at_least_float32(x)
        # A negative float reaches an unsigned type through the signed one.
        return all_of([le(-(2.0 ** (type_.bits - 1)), x), lt(x, type_.limits[1] + 1.0)])
    if not type_.is_float or type_.bits >= x.type.bits:
        return TRUE
    size, tests = abs_(x), []
    if FloatErrors.OVER in errors:
        largest = float(np.finfo(to_dtype(type_)).max)
        tests.append(any_of([not_(lt(largest, size)), eq(size, math.inf)]))
    if FloatErrors.UNDER in errors:
        tests.append(not_(all_of([lt(size, tiny(type_)), ne(x, 0)])))
    return all_of(tests)
