"""`math` and `cmath`. Their functions keep single precision, and never raise."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Tuple, Value
from tilery.frontend.library.scalars import ufuncs
from tilery.ir import build
from tilery.ir.expressions import Math
from tilery.numba.core.casting import (
    COMPLEXES,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    REALS,
    SIGNED,
    UINT64,
    UNSIGNED,
    Case,
    DType,
)
from tilery.numba.rules.conversions import as_numbers, cast, matched, number, operand
from tilery.numba.rules.operators import pairs, singles
from tilery.numba.rules.powers import power
from tilery.numba.rules.table import RULES

Emit = Callable[[Builder, Sequence[Scalar]], Value]

_UNARY, _BINARY = singles(INT64, UINT64, *REALS), pairs(INT64, UINT64, *REALS)
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SHARED = {name: getattr(np, name) for name in ("exp", "log", "log10", "sqrt", *_TRIGONOMETRIC)} | {
    f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC
}


def _register(function: Any, cases: tuple[Case, ...], emit: Emit) -> None:
    """Give a function a rule, which gets the arguments as the nearest case has them."""
    name = f"{function.__module__}.{function.__name__}"

    @RULES.replaces(function)
    def rule(b: Builder, /, *values: Value) -> Value | None:
        if len(given := as_numbers(values)) != len(cases[0]):
            return None
        return emit(b, list(map(cast, given, matched(b, name, cases, given))))


def _inexact(x: Scalar) -> DType:
    return FLOAT64 if x.is_integral else x.dtype


def _in_dtype(b: Builder, ufunc: np.ufunc, dtype: DType, given: Sequence[Scalar]) -> Scalar:
    operands = [operand(b, x, dtype) for x in given]
    result = ufuncs.apply(b, ufunc, *operands, dtypes=[dtype] * (len(given) + 1))
    return number(*convert.scalar(result).exprs)


def _by_ufunc(ufunc: np.ufunc, b: Builder, given: Sequence[Scalar]) -> Scalar:
    return _in_dtype(b, ufunc, _inexact(given[0]), given)


def _in_double(name: str, b: Builder, given: Sequence[Scalar]) -> Scalar:
    return cast(number(Math(name, (operand(b, given[0], FLOAT64).expr,))), _inexact(given[0]))


def _scaled(factor: float, b: Builder, given: Sequence[Scalar]) -> Scalar:
    return number(build.mul(cast(given[0], _inexact(given[0])).expr, factor))


def _rounded(ufunc: np.ufunc, b: Builder, given: Sequence[Scalar]) -> Scalar:
    """Even an integer goes through a float."""
    return cast(_by_ufunc(ufunc, b, given), given[0].dtype if given[0].is_integral else INT64)


def _frexp(b: Builder, given: Sequence[Scalar]) -> Tuple:
    dtype = given[0].dtype
    parts = call(b, np.frexp, operand(b, given[0], dtype)).contents or ()
    return Tuple(tuple(map(cast, map(convert.scalar, parts), (dtype, INT32))))


def _ldexp(b: Builder, given: Sequence[Scalar]) -> Scalar:
    result = call(b, np.ldexp, *(operand(b, x, x.dtype) for x in given))
    return number(convert.scalar(result).expr)


def _gcd(b: Builder, given: Sequence[Scalar]) -> Scalar:
    return _in_dtype(b, np.gcd, given[0].dtype, given)


def _log_to_base(b: Builder, given: Sequence[Scalar]) -> Scalar:
    return _by_ufunc(np.divide, b, [_by_ufunc(np.log, b, [x]) for x in given])


def _hypot(b: Builder, given: Sequence[Scalar]) -> Value:
    """Numba reads a uint64 as signed here, so the difference of two has the right length."""
    return _by_ufunc(np.hypot, b, [cast(x, INT64) if x.dtype == UINT64 else x for x in given])


def _polar(b: Builder, given: Sequence[Scalar]) -> Tuple:
    parts = [number(part) for part in given[0].exprs]
    return Tuple((_by_ufunc(np.hypot, b, parts), _by_ufunc(np.arctan2, b, parts[::-1])))


def _rect(b: Builder, given: Sequence[Scalar]) -> Scalar:
    with b.in_mode(b.mode._replace(numpy_errors=True)):
        result = convert.scalar(call(b, cmath.rect, *given))
    return cast(result, np.promote_types(given[0].dtype, COMPLEXES[0]))


for _name, _ufunc in _SHARED.items():
    _register(getattr(math, _name), _UNARY, partial(_by_ufunc, _ufunc))
    _register(getattr(cmath, _name), singles(*COMPLEXES), partial(_by_ufunc, _ufunc))
for _name in ("exp2", "expm1", "fabs", "log1p", "log2"):
    _register(getattr(math, _name), _UNARY, partial(_by_ufunc, getattr(np, _name)))
for _name in ("erf", "erfc", "tgamma", "lgamma"):
    _register(getattr(math, _name.replace("tgamma", "gamma")), _UNARY, partial(_in_double, _name))
for _name in ("floor", "ceil", "trunc"):
    _register(getattr(math, _name), _UNARY, partial(_rounded, getattr(np, _name)))
_register(math.degrees, _UNARY, partial(_scaled, 180 / math.pi))
_register(math.radians, _UNARY, partial(_scaled, math.pi / 180))
_register(math.atan2, _BINARY, partial(_by_ufunc, np.arctan2))
_register(math.hypot, _BINARY, _hypot)
_register(math.copysign, pairs(*REALS), partial(_by_ufunc, np.copysign))
_register(math.nextafter, pairs(FLOAT64, FLOAT32), partial(_by_ufunc, np.nextafter))
_register(
    math.pow, ((FLOAT64, INT64), (FLOAT64, UINT64), *pairs(*REALS)), lambda b, x: power(b, *x)
)
_register(math.gcd, pairs(*SIGNED[::-1], *UNSIGNED[::-1]), _gcd)
_register(math.frexp, singles(FLOAT64, FLOAT32), _frexp)
_register(math.ldexp, ((FLOAT64, INT32), (FLOAT32, INT32)), _ldexp)
_register(cmath.polar, singles(*COMPLEXES), _polar)
_register(cmath.phase, singles(*COMPLEXES), lambda b, x: _polar(b, x).items[1])
_register(cmath.rect, pairs(*REALS), _rect)
_register(cmath.log, pairs(*COMPLEXES), _log_to_base)
