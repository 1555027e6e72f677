"""The `math` module: C's functions, with the errors that Python makes of their results."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.convert import is_finite, is_inf, is_nan
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import (
    PY_FLOAT,
    Scalar,
    Value,
    boolean,
    constant,
    integer,
    python_object,
)
from tilery.frontend.library.scalars import real_rules
from tilery.frontend.library.scalars.python_rules import check_overflow
from tilery.ir import build
from tilery.ir.expressions import Binary, Expr, Math, Op, Unary, UnaryOp

_DOMAIN_ERROR = "math domain error"


def _is_pole_of_gamma(x: Expr) -> Expr:
    return build.and_(build.le(x, 0), build.eq(Unary(UnaryOp.FLOOR, x), x))


def _has_no_remainder(x: Expr, y: Expr) -> Expr:
    has_nan = build.or_(is_nan(x), is_nan(y))
    return build.and_(build.or_(is_inf(x), build.eq(y, 0)), build.not_(has_nan))


# Where each function raises ValueError. Stated of the argument, so that the check need not wait.
_OUTSIDE: dict[str, Callable[..., Expr]] = {
    "sqrt": lambda x: build.lt(x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: build.le(x, 0)),
    "log1p": lambda x: build.le(x, -1),
    **dict.fromkeys(("sin", "cos", "tan"), is_inf),
    **dict.fromkeys(("asin", "acos"), lambda x: build.lt(1, build.abs_(x))),
    "acosh": lambda x: build.lt(x, 1),
    "atanh": lambda x: build.le(1, build.abs_(x)),
    "tgamma": _is_pole_of_gamma,
    "lgamma": lambda x: build.and_(_is_pole_of_gamma(x), is_finite(x)),
    "fmod": _has_no_remainder,
    "remainder": _has_no_remainder,
}
_OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh", "tgamma", "lgamma"}
_TOTAL = {"atan", "atan2", "asinh", "tanh", "erf", "erfc", "cbrt", "nextafter"}
_OF_ANY_INT = {"log", "log2", "log10"}
_BINARY = {"atan2", "fmod", "remainder", "nextafter"}


def _real(b: Builder, value: Value) -> Expr:
    return b.let(convert.to_float(b, value).expr)


def _float(value: Expr) -> Scalar:
    return Scalar(PY_FLOAT, (value,))


def _libm(name: str, b: Builder, *values: Value) -> Scalar:
    if len(values) != 1 + (name in _BINARY):
        b.fail(TypeError, f"wrong number of arguments for {name}()")
    if name in _OF_ANY_INT and convert.is_big_int(values[0]):
        whole = python_object(values[0])
        if whole > sys.float_info.max:
            return convert.scalar(constant(getattr(math, name)(whole)))
    args = tuple(_real(b, value) for value in values)
    if name in _OUTSIDE:
        b.check_math(expr_builders.not_(_OUTSIDE[name](*args)), ValueError, _DOMAIN_ERROR)
    # The C library's root of a cube may fall short, and what `int()` makes of that is relied on.
    function = "libm.cbrt" if name == "cbrt" else name
    result = b.let(Unary(UnaryOp.SQRT, *args) if name == "sqrt" else Math(function, args))
    if name in _OVERFLOWING:
        check_overflow(b, result, *args)
    return _float(result)


for _name in sorted({*_OUTSIDE, *_OVERFLOWING, *_TOTAL} - {"log"}):
    implements(getattr(math, _name.replace("tgamma", "gamma")))(partial(_libm, _name))
for _test, _rule in ((math.isnan, is_nan), (math.isinf, is_inf), (math.isfinite, is_finite)):
    implements(_test)(partial(lambda rule, b, x: boolean(rule(_real(b, x))), _rule))

implements(math.fabs)(lambda b, x: _float(build.abs_(_real(b, x))))
implements(math.degrees)(lambda b, x: _float(build.mul(_real(b, x), 180 / math.pi)))
implements(math.radians)(lambda b, x: _float(build.mul(_real(b, x), math.pi / 180)))
implements(math.copysign)(lambda b, x, y: _float(Binary(Op.COPYSIGN, _real(b, x), _real(b, y))))


@implements(math.log)
def _log(b: Builder, x: Value, base: Value | None = None, /) -> Value:
    logarithm = _libm("log", b, x)
    if base is None:
        return logarithm
    divisor = _libm("log", b, base).expr
    b.check_math(build.ne(divisor, 0), ZeroDivisionError, "division by zero")
    return _float(real_rules.divide(b, logarithm.expr, divisor))


@implements(math.pow)
def _pow(b: Builder, base: Value, exponent: Value, /) -> Value:
    x, y = _real(b, base), _real(b, exponent)
    result = b.let(real_rules.float_power(b, x, y))
    is_undefined = build.or_(is_nan(result), build.and_(is_inf(result), build.eq(x, 0)))
    fails = expr_builders.all_of([is_undefined, is_finite(x), is_finite(y)])
    b.check_math(expr_builders.not_(fails), ValueError, _DOMAIN_ERROR)
    check_overflow(b, result, x, y)
    return _float(result)


def rounded(op: UnaryOp, b: Builder, value: Value, /) -> Value:
    x = convert.number(b, value)
    if op is UnaryOp.TRUNC and not hasattr(x.cls, "__trunc__"):
        b.fail(TypeError, f"type {x.describe()} doesn't define __trunc__ method")
    if x.is_integral and (x.kind.python or op is UnaryOp.RINT):
        return convert.to_int(b, x)
    return integer(convert.truncate(b, Unary(op, _real(b, x))))


implements(math.floor)(partial(rounded, UnaryOp.FLOOR))
implements(math.ceil)(partial(rounded, UnaryOp.CEIL))
implements(math.trunc)(partial(rounded, UnaryOp.TRUNC))
