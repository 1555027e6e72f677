"""The operators on Python's own numbers, which raise where NumPy's wrap or give infinity."""

from __future__ import annotations

import operator
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.errors import IntegerLimitError, UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.convert import TOO_LARGE, is_finite, is_inf, scalar
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import (
    PY_COMPLEX,
    Scalar,
    Static,
    Value,
    constant,
    integer,
)
from tilery.frontend.core.wording import message_of
from tilery.frontend.library.scalars import annex_g, ufuncs
from tilery.frontend.library.scalars.complex_functions import integer_power
from tilery.frontend.library.scalars.complex_rules import python_quotient
from tilery.frontend.library.scalars.deferred_ints import greatest_exponent, small_power
from tilery.frontend.library.scalars.libm import libm
from tilery.frontend.library.scalars.real_rules import by_squaring, power_by_squaring
from tilery.frontend.library.scalars.wide_results import quotient
from tilery.ir import build
from tilery.ir.build import TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp
from tilery.ir.types import INDEX

_CHECKED: dict[np.ufunc, tuple[Op, Op]] = {
    np.add: (Op.ADD, Op.ADD_FITS),
    np.subtract: (Op.SUB, Op.SUB_FITS),
    np.multiply: (Op.MUL, Op.MUL_FITS),
}
_DIVISIONS: dict[np.ufunc, Any] = {
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
}
MAY_DIVIDE_BY_ZERO = (*_DIVISIONS, np.power)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_MULTIPLIES_BY_EXP = sys.version_info >= (3, 14)  # A complex power used to divide by it.
_LEAST_INT = INDEX.limits[0]


def as_python(value: Value) -> Scalar:
    """Return `item()`, for a result whose dtype is that of a Python number."""
    x = scalar(value)
    return replace(x, kind=replace(x.kind, python=True))


def _in_numpy(b: Builder, ufunc: np.ufunc, dtype: Any, *operands: Value) -> Scalar:
    result = np.float64 if ufunc is np.absolute and dtype is complex else dtype
    dtypes = [*[np.dtype(dtype)] * len(operands), np.dtype(result)]
    return as_python(ufuncs.apply(b, ufunc, *operands, dtypes=dtypes))


def operate(b: Builder, ufunc: np.ufunc, *operands: Value) -> Value:
    """Apply Python's operator that corresponds to a ufunc, other than a comparison."""
    kinds = {ufuncs.kind_of(b, operand).dtype.kind for operand in operands}
    if kinds == {"b"} and ufunc in _BITWISE:
        return _in_numpy(b, ufunc, bool, *operands)
    if kinds <= {"b", "i"}:
        return _on_ints(b, ufunc, *operands)
    dtype = complex if "c" in kinds else float
    if np.dtype(dtype).kind not in ufuncs.RULES[ufunc]:
        types = " and ".join(f"'{operand.describe()}'" for operand in operands)
        b.fail(TypeError, f"unsupported operand type(s) for {ufunc.__name__}: {types}")
    if ufunc in _DIVISIONS:
        _check_divisor(b, ufunc, dtype, operands[1])
    if ufunc is np.power and dtype is complex:
        return _complex_power(b, *operands)
    if ufunc is np.divide and dtype is complex:
        pair = (b.share(convert.operand(b, z, PY_COMPLEX.dtype)) for z in operands)
        result = scalar(call(b, python_quotient, *pair))
    else:
        result = _in_numpy(b, ufunc, dtype, *operands)
    if dtype is complex and (correct := annex_g.CORRECTIONS.get(ufunc)):
        numbers = (convert.to_float(b, x) if x.cls is not complex else x for x in operands)
        return call(b, correct, b.share(result), *numbers)
    if ufunc is np.power:
        x, y = (b.let(convert.to_float(b, operand).expr) for operand in operands)
        return _checked_power(b, x, y, b.share(result))
    if ufunc is np.absolute and dtype is complex:
        result = b.share(result)
        check_overflow(
            b, result.expr, *scalar(operands[0]).exprs, message="absolute value too large"
        )
    return result


def check_overflow(
    b: Builder, result: Expr, *operands: Expr, message: str = "math range error"
) -> None:
    variable = (x for x in operands if not (isinstance(x, Const) and np.isfinite(x.value)))
    overflows = expr_builders.all_of([is_inf(result), *map(is_finite, variable)])
    b.check_math(expr_builders.not_(overflows), OverflowError, message)


def _check_divisor(b: Builder, ufunc: np.ufunc, cls: type, divisor: Value) -> None:
    message = message_of(_DIVISIONS[ufunc], cls(1), cls(0))
    b.check_math(convert.truth(b, divisor), ZeroDivisionError, message)


def _checked_power(b: Builder, x: Expr, y: Expr, result: Scalar) -> Scalar:
    base, exponent = (float(z.value) if isinstance(z, Const) else None for z in (x, y))
    if not (base or (exponent is not None and exponent >= 0)):
        is_pole = expr_builders.all_of([build.eq(x, 0), build.lt(y, 0), is_finite(y)])
        b.check_math(expr_builders.not_(is_pole), ZeroDivisionError, message_of(pow, 0.0, -1))
    if not ((base is not None and base >= 0) or (exponent is not None and exponent.is_integer())):
        is_fraction = TRUE if exponent and np.isfinite(exponent) else _has_fraction(y)
        is_complex = expr_builders.all_of([build.lt(x, 0), is_finite(x), is_fraction])
        message = "a negative number to a fractional power is complex"
        b.check_math(expr_builders.not_(is_complex), UnsupportedValueError, message)
    if exponent is None or not 0 <= exponent <= 1:
        check_overflow(b, result.expr, x, y, message=message_of(pow, 2.0, 1e4))
    return result


def _has_fraction(y: Expr) -> Expr:
    return build.lt(Unary(UnaryOp.FLOOR, y), y)


def _complex_power(b: Builder, x: Value, y: Value) -> Value:
    base, exponent = (convert.operand(b, z, PY_COMPLEX.dtype) for z in (x, y))
    if b.mode.numpy_errors:
        return _in_numpy(b, np.power, complex, x, y)
    return call(b, _python_complex_power, b.share(base), b.share(exponent))


def _python_complex_power(base: Any, exponent: Any) -> complex:
    if base == 0 and (exponent.imag != 0 or exponent.real < 0):
        raise ZeroDivisionError("0.0 to a negative or complex power")
    count = exponent.real
    if base == 0 or (exponent.imag == 0 and abs(count) <= 100 and count == np.floor(count)):
        result = integer_power(complex(base), np.int64(count)) if base != 0 else complex(count == 0)
    else:  # This is CPython's own formula, since large powers magnify any other rounding.
        size, angle = libm("hypot", base.real, base.imag), libm("atan2", base.imag, base.real)
        length, phase = libm("pow", size, count), angle * count
        if exponent.imag != 0:
            growth = libm("exp", angle * exponent.imag * (-1 if _MULTIPLIES_BY_EXP else 1))
            length = length * growth if _MULTIPLIES_BY_EXP else length / growth
            phase += exponent.imag * libm("log", size)
        if np.isinf(phase):  # CPython takes the error of its cosine for a division's.
            raise ZeroDivisionError("0.0 to a negative or complex power")
        result = complex(length * np.cos(phase), length * np.sin(phase))
    if np.isinf(result):
        raise OverflowError("complex exponentiation")
    return result


def checked(b: Builder, ufunc: np.ufunc, x: Expr, y: Expr) -> Expr:
    op, fits = _CHECKED[ufunc]
    b.check(Binary(fits, x, y), IntegerLimitError, TOO_LARGE)
    return Binary(op, x, y)


def _on_ints(b: Builder, ufunc: np.ufunc, *operands: Value) -> Value:
    if any(map(convert.is_big_int, operands)):
        return _with_big_int(b, ufunc, *operands)
    if ufunc is np.divide:
        _check_divisor(b, ufunc, int, operands[1])
        return quotient(b, *operands)
    x, *rest = (b.let(scalar(operand).parts_as(INDEX, 1)[0]) for operand in operands)
    if ufunc is np.negative:
        return integer(checked(b, np.subtract, Const(0), x))
    if ufunc is np.absolute:
        b.check(expr_builders.ne(x, _LEAST_INT), IntegerLimitError, TOO_LARGE)
    if ufunc in _CHECKED:
        return integer(checked(b, ufunc, x, *rest))
    if ufunc is np.power:
        return _int_power(b, x, *rest)
    if ufunc in _DIVISIONS:
        message = message_of(_DIVISIONS[ufunc], 1, 0)
        b.check_math(expr_builders.ne(rest[0], 0), ZeroDivisionError, message)
    if ufunc is np.floor_divide:
        fits = expr_builders.or_(expr_builders.ne(x, _LEAST_INT), expr_builders.ne(rest[0], -1))
        b.check(fits, IntegerLimitError, TOO_LARGE)
    if ufunc in (np.left_shift, np.right_shift):
        b.check(expr_builders.le(0, rest[0]), ValueError, "negative shift count")
    if ufunc is np.left_shift:
        b.check(build.eq(build.shr(build.shl(x, *rest), *rest), x), IntegerLimitError, TOO_LARGE)
    return _in_numpy(b, ufunc, np.int64, *map(integer, (x, *rest)))


def _with_big_int(b: Builder, ufunc: np.ufunc, x: Value, y: Value) -> Value:
    """Operate on a constant beyond 64 bits, as in `h & 0xFFFFFFFFFFFFFFFF` or `k / 2**64`."""
    big, other = (x, y) if isinstance(x, Static) else (y, x)
    assert isinstance(big, Static)
    (small,) = scalar(other).parts_as(INDEX, 1)
    if ufunc is np.divide and big is y and big.value.bit_count() == 1:
        return operate(b, ufunc, convert.to_float(b, x), y)
    is_mask = ufunc is np.bitwise_and and big.value > 0
    if is_mask or (ufunc is np.remainder and big is y and big.value > 0):
        b.check(expr_builders.le(0, small), IntegerLimitError, TOO_LARGE)
        return integer(build.and_(small, big.value % (1 << 63)) if is_mask else small)
    b.refuse(
        f"a Python int has 64 bits in compiled code, and {big.value} needs more",
        "Use jit, which leaves such ints to Python. If wrapping around is meant, use np.uint64.",
    )


def _int_power(b: Builder, x: Expr, y: Expr) -> Value:
    if not isinstance(y, Const):
        message = "an int to a negative power is a float: make the base a float"
        b.check(expr_builders.le(0, y), UnsupportedValueError, message)
        if isinstance(x, Const):
            b.check(build.le(y, greatest_exponent(int(x.value))), IntegerLimitError, TOO_LARGE)
            return integer(small_power(b, x, y))
        return call(b, power_by_squaring, integer(x), integer(y))
    if y.value < 0:
        return operate(b, np.power, convert.to_float(b, integer(x)), integer(y))
    if y.value == 0:
        return constant(1)
    return integer(by_squaring(x, int(y.value), lambda p, q: b.let(checked(b, np.multiply, p, q))))
