"""The checks that follow NumPy's operations while `np.errstate` handles some of their errors.

    r = x / y    ->    r = x / y
                       check isfinite(r) or not (isfinite(x) and isfinite(y)) ...

A check fails whenever NumPy would report such an error, and sometimes when it would not. The call
is then undone, and Python makes it again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.cast_errors import tiny
from tilery.frontend.core.convert import is_finite, is_inf, is_nan
from tilery.frontend.core.expr_builders import all_of, any_of, not_
from tilery.frontend.core.values import Scalar
from tilery.ir.build import abs_, const, eq, le, lt, ne
from tilery.ir.expressions import Binary, Expr, Op
from tilery.options import FloatErrors


def _named(names: str) -> frozenset[np.ufunc]:
    return frozenset(getattr(np, name) for name in names.split())


_NEVER_FAIL = _named(
    """negative positive conjugate copysign fabs signbit isnan isinf isfinite floor ceil trunc rint
    minimum maximum fmin fmax equal not_equal logical_and logical_or logical_xor logical_not"""
)
_NEVER_FAIL_IF_REAL = _named("absolute sign heaviside less less_equal greater greater_equal")
_EXACT_IF_TINY = _named("add subtract sqrt")
_PRODUCTS = _named("multiply square divide reciprocal")
# These hide steps that may fail although the result is an ordinary number.
_COMPOSITE = _named("logaddexp logaddexp2 floor_divide remainder divmod fmod nextafter frexp modf")
_NEVER_ZERO = _named("exp exp2 power float_power ldexp arctan2")
_DIVISIONS = _named("floor_divide remainder divmod fmod")
_FITS = {np.add: Op.ADD_FITS, np.subtract: Op.SUB_FITS, np.multiply: Op.MUL_FITS}


def check_ufunc(
    b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar], results: Sequence[Scalar]
) -> None:
    """Emit the checks for one element of a ufunc. The operands have the dtypes of its loop."""
    errors, first = b.mode.handled_errors, operands[0]
    if ufunc in _NEVER_FAIL or (ufunc in _NEVER_FAIL_IF_REAL and not first.is_complex):
        return
    inputs, outputs = (
        [part for x in numbers for part in x.exprs if part.type.is_float]
        for numbers in (operands, results)
    )
    if not inputs:
        tests = _of_integers(ufunc, [x.expr for x in operands], errors)
    elif ufunc in _COMPOSITE or (first.is_complex and ufunc not in (np.add, np.subtract)):
        tests = _of_composite(ufunc, inputs, outputs, errors)
    else:
        count = len(outputs)  # A complex sum is two real ones.
        tests = (
            t for k in range(count) for t in _of_real(ufunc, inputs[k::count], outputs[k], errors)
        )
    b.check_float_error(all_of(tests))


def check_scalar_overflow(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar]) -> None:
    """Emit the check for an operator on NumPy's integers. Unlike a ufunc, it reports a wrap."""
    x, *rest = (operand.expr for operand in operands)
    if FloatErrors.OVER not in b.mode.handled_errors:
        return
    if ufunc in _FITS:
        b.check_float_error(Binary(_FITS[ufunc], x, rest[0]))
    elif ufunc is np.negative and not x.type.limits[0]:
        b.check_float_error(eq(x, 0))
    elif ufunc in (np.negative, np.absolute) and x.type.limits[0]:
        b.check_float_error(ne(x, x.type.limits[0]))


def check_total(b: Builder, total: Scalar) -> None:
    """Emit the check for a sum or a product that was computed in any order, and with no checks."""
    if total.type.is_float and b.mode.handled_errors & (FloatErrors.OVER | FloatErrors.INVALID):
        b.check_float_error(all_of(map(is_finite, total.exprs)))


def check_factor(b: Builder, factor: Scalar, count: int) -> None:
    """Emit a check by which no product of so many such factors underflows."""
    b.check_float_error(all_of(_is_not_small(part, count) for part in factor.exprs))


def _is_not_small(x: Expr, root: int) -> Expr:
    return any_of([not_(lt(abs_(x), tiny(x.type) ** (1 / root))), eq(x, 0)])


def _of_integers(ufunc: np.ufunc, operands: Sequence[Expr], errors: FloatErrors) -> Iterator[Expr]:
    if ufunc in _DIVISIONS:
        x, y = operands
        if FloatErrors.DIVIDE in errors:
            yield ne(y, 0)
        if FloatErrors.OVER in errors and (least := x.type.limits[0]):
            yield any_of([ne(x, least), ne(y, const(-1, y.type))])


def _of_real(
    ufunc: np.ufunc, operands: Sequence[Expr], result: Expr, errors: FloatErrors
) -> Iterator[Expr]:
    if FloatErrors.INVALID in errors:
        yield any_of([eq(result, result), *map(is_nan, operands)])
    may_overflow = FloatErrors.OVER in errors and ufunc is not np.sqrt
    is_simple = ufunc in _EXACT_IF_TINY or ufunc in (np.multiply, np.square)
    if may_overflow or (FloatErrors.DIVIDE in errors and not is_simple):
        excuses = map(is_inf, operands) if ufunc not in (np.power, np.float_power) else ()
        yield any_of([ne(abs_(result), math.inf), *excuses])
    if FloatErrors.UNDER not in errors or ufunc in _EXACT_IF_TINY:
        return
    is_normal = not_(le(abs_(result), tiny(result.type)))
    if ufunc in _PRODUCTS or ufunc in _NEVER_ZERO:
        zeros = operands if ufunc is np.multiply else operands[:1]
        yield any_of([is_normal, *(eq(x, 0) for x in zeros)])
    else:
        yield any_of([is_normal, eq(result, 0)])
    if ufunc not in _PRODUCTS:  # A polynomial takes powers of its argument.
        yield from (_is_not_small(x, 3) for x in operands)


def _of_composite(
    ufunc: np.ufunc, inputs: Sequence[Expr], outputs: Sequence[Expr], errors: FloatErrors
) -> Iterator[Expr]:
    """Yield tests that every number is so moderate that no step can fail."""
    yield from (lt(abs_(x), tiny(x.type) ** -0.33) for x in (*inputs, *outputs))
    yield from (_is_not_small(x, 3) for x in (*inputs, *outputs))
    if FloatErrors.UNDER in errors and ufunc not in _PRODUCTS | _DIVISIONS | {np.absolute}:
        limit = -math.log(tiny(inputs[0].type)) / 8  # It may take exponentials of these.
        yield from (lt(abs_(x), limit) for x in inputs)
        if ufunc in _NEVER_ZERO:
            yield any_of(ne(x, 0) for x in outputs)
