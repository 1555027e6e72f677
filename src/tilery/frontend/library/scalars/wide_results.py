"""Emits what becomes of an int that may be wide: its reduced value, a float or a quotient."""

from __future__ import annotations

import math
import operator
from dataclasses import replace

from tilery.errors import IntegerLimitError
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.expr_builders import all_of, and_, cast, le, ne
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import PY_FLOAT, Scalar, Static, Value, constant
from tilery.frontend.library.scalars.deferred_ints import (
    Deferred,
    Formulas,
    is_power_of_two,
    is_unsigned,
    narrow_of,
)
from tilery.ir import build
from tilery.ir.build import TRUE
from tilery.ir.expressions import Const, Expr, Op, Wide
from tilery.ir.formulas import Function, Outcome
from tilery.ir.types import FLOAT64, UINT64

LAST_FLOAT_FACTORIAL = 170


def _wide(
    b: Builder, function: Function, operands: tuple[Value, ...], fits: Expr, narrow: Expr
) -> Expr:
    """Return the narrow result where everything fits, and otherwise the true one."""
    if fits == TRUE:
        return narrow
    formulas = Formulas()
    outcome = Outcome(function, tuple(map(formulas.of, operands)))
    inputs = tuple(map(b.let, formulas.inputs)) or (Const(0),)
    if outcome.may_fail:
        message = convert.TOO_LARGE if function is int else "int too large to convert to float"
        b.check(Wide(outcome, inputs, fits, TRUE, is_test=True), IntegerLimitError, message)
    return b.let(Wide(outcome, inputs, fits, narrow))


def reduced(b: Builder, value: Deferred) -> Expr:
    low, fits, is_congruent = narrow_of(b, value)
    if is_congruent == TRUE and (is_unsigned(value) or masks_one_step(value)):
        b.check(fits, IntegerLimitError, convert.TOO_LARGE)
        return low
    x, y = value.operands[0], value.operands[-1]
    if value.function is operator.mod and not isinstance(y, Deferred | Static):
        # With `%` outermost, the result is still known to lie below the modulus.
        dividend = _wide(b, int, (value,), fits, narrow_of(b, x).low)
        return low if fits == TRUE else b.let(build.mod(dividend, narrow_of(b, y).low))
    result = _wide(b, int, (value,), fits, low)
    return low if is_congruent == TRUE else result


def masks_one_step(value: Deferred) -> bool:
    """Return whether it is like `i & -i`. If the 64-bit test of that fails, it does not fit."""
    is_plain = value.steps == 2 and not any(isinstance(x, Static) for x in value.operands)
    inner = (x for x in value.operands if isinstance(x, Deferred))
    return value.function is operator.and_ and is_plain and not any(x.is_reduced for x in inner)


def is_nonzero(b: Builder, value: Value) -> Expr:
    if not isinstance(value, Deferred):
        return convert.truth(b, value)
    if value.function in (operator.mul, operator.neg):
        return all_of(is_nonzero(b, x) for x in value.operands)
    low, fits, _ = narrow_of(b, value)
    return TRUE if value.function is math.factorial else _wide(b, bool, (value,), fits, ne(low, 0))


def as_float(b: Builder, value: Value) -> Value:
    if not isinstance(value, Deferred):
        return convert.to_float(b, value) if value.cls in (int, bool) else value
    low, fits, is_congruent = narrow_of(b, value)
    if is_unsigned(value):
        low, fits = cast(low, UINT64), is_congruent
    return Scalar(PY_FLOAT, (_wide(b, float, (value,), fits, cast(low, FLOAT64)),))


def log_of_factorial(b: Builder, function: Function, value: Deferred) -> Value:
    """Return `math.log`, `log2` or `log10` of a factorial, which may be too large for a float."""

    def large() -> Value:
        count = call(b, operator.add, as_float(b, value.operands[0]), constant(1.0))
        return call(b, operator.mul, call(b, math.lgamma, count), constant(function(math.e)))

    def small() -> Value:
        return call(b, function, as_float(b, replace(value)))  # Its code must stay in the branch.

    return branch(b, le(narrow_of(b, value.operands[0]).low, LAST_FLOAT_FACTORIAL), small, large)


def quotient(b: Builder, x: Value, y: Value) -> Value:
    """Return x / y, rounded once."""
    if is_power_of_two(y) and math.factorial not in Formulas().of(x).tested:
        return call(b, operator.truediv, as_float(b, x), as_float(b, y))
    (top, top_is_exact), (bottom, bottom_is_exact) = _rough_float(b, x), _rough_float(b, y)
    are_exact, rough = b.let(and_(top_is_exact, bottom_is_exact)), b.arithmetic(Op.DIV, top, bottom)
    return Scalar(PY_FLOAT, (_wide(b, operator.truediv, (x, y), are_exact, rough),))


def _rough_float(b: Builder, value: Value) -> tuple[Expr, Expr]:
    """Return the float of an int's 64-bit code, and a test that it equals the int."""
    if isinstance(value, Scalar) and FLOAT64 in value.exact_types:
        return value.parts_as(FLOAT64, 1)[0], TRUE
    low, fits, _ = narrow_of(b, value)
    return cast(low, FLOAT64), all_of([fits, le(-(2**53), low), le(low, 2**53)])
