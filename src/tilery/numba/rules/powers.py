"""Powers. An integer exponent means repeated multiplication, in Numba's order and the base's type.

So an integer to a negative power stays an integer, which is 0 unless the base is 1 or -1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.scalars import ufuncs
from tilery.ir import build, types
from tilery.ir.expressions import Expr, Math, Op
from tilery.numba.core.casting import COMPLEX128, FLOAT64, UINT64
from tilery.numba.rules.conversions import cast, number, operand

_MAX_MULTIPLIED = 1 << 16  # A greater exponent goes to the C library's `pow`.


def power(b: Builder, base: Scalar, exponent: Scalar) -> Scalar:
    """Return a power, which has the type of the base."""
    dtype = base.dtype
    if exponent.is_integral:
        known = exponent.constant
        if known is not None and abs(int(known)) <= _MAX_MULTIPLIED:
            return _constant_power(b, operand(b, base, dtype).expr, int(known))
        return _variable_power(b, operand(b, base, dtype), b.share(exponent))
    working = COMPLEX128 if base.is_complex and exponent.constant != 2 else dtype
    operands = (operand(b, x, working) for x in (base, exponent))
    result = convert.scalar(ufuncs.apply(b, np.power, *operands, dtypes=[working] * 3))
    return cast(number(*result.exprs), dtype)


def _constant_power(b: Builder, base: Expr, exponent: int) -> Scalar:
    def times(x: Expr, y: Expr) -> Expr:
        return b.let(number(b.arithmetic(Op.MUL, x, y)).expr)

    result, square = None, base
    for bit in range(abs(exponent).bit_length()):
        square = times(square, square) if bit else square
        if abs(exponent) >> bit & 1:
            result = square if result is None else times(result, square)
    result = result or build.const(1, base.type)
    return number(_inverse(b, base, result) if exponent < 0 else result)


def _inverse(b: Builder, base: Expr, power: Expr) -> Expr:
    """Return 1 over a power of a base."""
    if power.type.is_float:  # It raises under either error model.
        b.check(convert.truth(b, number(power)), ZeroDivisionError, "division by zero")
        return b.arithmetic(Op.DIV, build.const(1, power.type), power)
    message = "0 cannot be raised to a negative power"
    b.check_math(expr_builders.ne(base, 0), ZeroDivisionError, message)
    is_unit = expr_builders.or_(expr_builders.eq(base, 1), expr_builders.eq(base, -1))
    whole = expr_builders.select(is_unit, power, 0)
    return expr_builders.select(expr_builders.eq(base, 0), types.INT64.limits[0], whole)


def _variable_power(b: Builder, base: Scalar, exponent: Scalar) -> Scalar:
    size = operand(b, number(build.abs_(exponent.expr)), UINT64)

    def multiplied() -> Value:
        result = b.share(convert.scalar(call(b, _by_squaring, base, size)))
        if exponent.dtype == UINT64:
            return result
        is_negative = expr_builders.lt(exponent.expr, 0)
        return branch(
            b,
            is_negative,
            lambda: Scalar.numpy(_inverse(b, base.expr, result.expr)),
            lambda: result,
        )

    def by_library() -> Value:
        parts = tuple(cast(x, FLOAT64).expr for x in (base, exponent))
        return operand(b, number(Math("pow", parts)), base.dtype)

    # Integers that Numba leaves to `pow` either overflow, or come out the same in this way.
    is_large = build.FALSE if base.is_integral else expr_builders.lt(_MAX_MULTIPLIED, size.expr)
    return cast(convert.scalar(branch(b, is_large, by_library, multiplied)), base.dtype)


def _by_squaring(base: Any, exponent: Any) -> Any:
    result = type(base)(1)
    while exponent != 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        base *= base
    return result
