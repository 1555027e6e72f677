"""Python ints that may pass 64 bits within one expression, before they are reduced or made floats.

An operator on ints emits nothing at first, and gives a `Deferred` value. If nothing reduces that,
its operators are then emitted as usual, each with its check. Otherwise they wrap, and a `Wide`
expression takes over where they would overflow:

    a * b % m   ->   wide(int(mod(mul($0, $1), $2)), a, b, m, if mul_fits(a, b): a * b) % m

A mask or a power of two needs only the low bits, so `a * b % 2**48` is the wrapping code alone.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tilery.errors import IntegerLimitError, UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import all_of, and_, cast, le, ne, or_, select
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    PY_FLOAT,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
    integer,
    is_constant,
    python_object,
)
from tilery.frontend.library.scalars.operators import IN_PLACE
from tilery.frontend.library.scalars.real_rules import by_squaring
from tilery.frontend.objects.array import Array
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp, Wide
from tilery.ir.formulas import COUNTS, EXACT_BITS, Formula, Input, Literal, Outcome, Step
from tilery.ir.types import FLOAT64, INT64, UINT64
from tilery.location import Location

Function = Callable[..., Any]

_CHECKED: dict[Function, tuple[Op, Op]] = {
    operator.add: (Op.ADD, Op.ADD_FITS),
    operator.sub: (Op.SUB, Op.SUB_FITS),
    operator.mul: (Op.MUL, Op.MUL_FITS),
}
_BITWISE: dict[Function, Op] = {operator.and_: Op.AND, operator.or_: Op.OR, operator.xor: Op.XOR}
_SHRINKING: dict[Function, Op] = {
    operator.floordiv: Op.FLOORDIV,
    operator.mod: Op.MOD,
    operator.rshift: Op.SHR,
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_GROWING = (*_CHECKED, operator.neg, operator.abs, operator.lshift, operator.pow, *COUNTS)
_ON_INTS = {*_GROWING, *_BITWISE, *_SHRINKING, operator.invert, operator.truediv}
_UNARY = (operator.neg, operator.abs, operator.invert, math.factorial)
_MATH = (
    "sqrt cbrt log log2 log10 log1p exp pow hypot fabs fmod copysign sin cos tan atan atan2 lgamma"
)
_ON_FLOATS = {float, complex, np.float64, np.float32, *(getattr(math, x) for x in _MATH.split())}
_TAKERS = {*_ON_FLOATS, *COUNTS, abs, divmod, int, pow, np.uint64}
_MAX_STEPS = 64  # A larger formula would take long to compile, and is computed in parts.
_LEAST_INT, _GREATEST_INT = INT64.limits


class _Narrow(NamedTuple):
    """What 64-bit code gives for an int."""

    low: Expr
    fits: Expr  # If this holds, `low` is the int.
    is_congruent: Expr  # If this holds, `low` has the int's low 64 bits.


@dataclass(eq=False)
class Deferred(Value):
    """An int whose operators have not been emitted. Only this module may be handed one."""

    function: Function
    operands: tuple[Value, ...]
    loc: Location
    is_reduced: bool  # Some operator in it makes a wide value smaller.
    steps: int
    narrow: _Narrow | None = field(default=None, repr=False)
    settled: Value | None = field(default=None, repr=False)

    @property
    def cls(self) -> type:
        return int


def takes_deferred(callee: Value) -> Function | None:
    """Return the function, if `apply` has a use for its arguments being deferred."""
    function = callee.value if isinstance(callee, Static) else None
    return next((taker for taker in _TAKERS if taker is function), None)


def apply(b: Builder, function: Function, *operands: Value) -> Value:
    """Do as `call` does, but the operands and the result may be deferred."""
    plain: Function = {abs: operator.abs, **IN_PLACE}.get(function, function)
    if plain is pow and len(operands) == 2:
        plain = operator.pow
    if (
        plain in _ON_INTS
        and _are_ints(plain, operands)
        and (result := _on_ints(b, plain, operands))
    ):
        return result
    if not any(isinstance(x, Deferred) for x in operands):
        return call(b, function, *operands)
    return _on_others(b, function, plain, operands) or call(
        b, function, *(settle(b, x) for x in operands)
    )


def settle(b: Builder, value: Value) -> Value:
    """Return any value as it is, but a deferred one as an int of 64 bits, which it must fit."""
    if not isinstance(value, Deferred):
        return value
    if value.settled is None:
        outer, b.loc = b.loc, value.loc
        if value.is_reduced:
            value.settled = integer(_reduced(b, value))
        else:
            value.settled = call(b, value.function, *(settle(b, x) for x in value.operands))
        b.loc = outer
    return value.settled


# Deferring


def _is_int(value: Value) -> bool:
    if isinstance(value, Static):
        return value.cls is int and value.value.bit_length() <= EXACT_BITS
    return isinstance(value, Scalar | Deferred) and value.cls in (int, bool)


def _is_wide(value: Value) -> bool:
    return isinstance(value, Deferred | Static)


def _literal(value: Value) -> int | None:
    return int(python_object(value)) if is_constant(value) else None


def _is_power_of_two(value: Value) -> bool:
    number = _literal(value) or 0
    return number > 0 and number.bit_count() == 1


def _are_ints(function: Function, operands: tuple[Value, ...]) -> bool:
    has_arity = len(operands) == (1 if function in _UNARY else 2)
    return has_arity and all(map(_is_int, operands))


def _on_ints(b: Builder, function: Function, operands: tuple[Value, ...]) -> Value | None:
    """Return the result, which may be deferred, or None if plain code is enough."""
    x, y = operands[0], operands[-1]
    if all(map(is_constant, operands)) and function not in COUNTS:
        return None
    is_wide = any(map(_is_wide, operands))
    may_grow = function in _GROWING or (function is operator.floordiv and (_literal(y) or -1) < 0)
    if not (is_wide or may_grow):
        return None
    if sum(z.steps for z in operands if isinstance(z, Deferred)) > _MAX_STEPS:
        return None
    if function in _DIVISIONS and is_wide:
        b.check_math(_is_nonzero(b, y), ZeroDivisionError, "division by zero")
    elif function is operator.floordiv:
        b.check_math(convert.truth(b, y), ZeroDivisionError, "division by zero")
    if function is operator.truediv:
        return _quotient(b, x, y)
    if function in COUNTS:
        return _count(b, function, tuple(_as_count(b, z, *_NEGATIVE) for z in operands))
    if function in (operator.lshift, operator.rshift):
        operands = x, _as_count(b, y, ValueError, "negative shift count")
    if function is operator.pow:
        return _power(b, x, convert.number(b, settle(b, y)))
    return _defer(b, function, *operands)


_NEGATIVE = ValueError, "the arguments must not be negative"


def _defer(b: Builder, function: Function, *operands: Value) -> Value:
    parts = [x for x in operands if isinstance(x, Deferred)]
    reduces = function in (*_SHRINKING, operator.and_) and bool(parts)
    is_reduced = reduces or any(isinstance(x, Static) for x in operands)
    is_reduced |= any(x.is_reduced for x in parts)
    result = Deferred(function, operands, b.loc, is_reduced, 1 + sum(x.steps for x in parts))
    return (
        settle(b, result)
        if is_reduced and _Formulas().of(result).is_within(INT64.limits)
        else result
    )


def _as_count(b: Builder, value: Value, exception: type[Exception], message: str) -> Value:
    count = convert.to_int(b, convert.number(b, settle(b, value)))
    b.check(le(0, count.expr), exception, message)
    return count


def _count(b: Builder, function: Function, operands: tuple[Value, ...]) -> Value:
    """Return a factorial, or a number of permutations or combinations."""
    literals = [literal for x in operands if (literal := _literal(x)) is not None]
    if len(literals) == len(operands) and literals[-1] <= 170:
        return constant(function(*literals))
    return _defer(b, function, *operands)


def _power(b: Builder, base: Value, exponent: Scalar) -> Value:
    count = _literal(exponent)
    if count is None:
        b.unfolded_powers += 1
        message = "an int to a negative power is a float: make the base a float"
        variable = _as_count(b, exponent, UnsupportedValueError, message)
        if _literal(base) == 2:
            return _defer(b, operator.lshift, constant(1), variable)
        return _defer(b, operator.pow, base, variable)
    if count < 0:
        return call(b, operator.pow, _to_float(b, base), exponent)
    if not 2 <= count <= EXACT_BITS:
        return base if count == 1 and _is_wide(base) else call(b, pow, settle(b, base), exponent)
    power: Value = by_squaring(base, count, lambda x, y: _defer(b, operator.mul, x, y))
    return power


def _on_others(
    b: Builder, function: Function, plain: Function, operands: tuple[Value, ...]
) -> Value | None:
    """Return the result of any other use that a wide int has, or None."""
    x, y = operands[0], operands[-1]
    converted = operands[:1] if plain is operator.pow else operands
    is_arithmetic = plain in (*_CHECKED, *_DIVISIONS, operator.pow, operator.setitem)
    other = x if plain is operator.setitem or isinstance(y, Deferred) else y
    if plain in _ON_FLOATS or (is_arithmetic and _is_inexact(other)):
        converted = (y,) if plain is operator.setitem else converted
        floats = (_to_float(b, z) if z in converted else settle(b, z) for z in operands)
        return call(b, function, *floats)
    is_stored_unsigned = plain is operator.setitem and isinstance(x, Array) and x.dtype == np.uint64
    if (plain is np.uint64 or is_stored_unsigned) and (unsigned := _to_unsigned(b, y)):
        return call(b, function, *operands[:-1], unsigned)
    if plain is int and len(operands) == 1:
        return x
    if plain is divmod and _are_ints(plain, operands):
        halves = (apply(b, half, x, y) for half in (operator.floordiv, operator.mod))
        return Tuple(tuple(settle(b, half) for half in halves))
    if plain is pow and len(operands) == 3 and all(map(_is_int, operands)):
        exponent, modulus = settle(b, operands[1]), settle(b, y)
        b.check(convert.truth(b, modulus), ValueError, "pow() 3rd argument cannot be 0")
        return call(b, pow, settle(b, apply(b, operator.mod, x, modulus)), exponent, modulus)
    if plain in _DIVISIONS and isinstance(other, Union) and isinstance(y, Deferred):
        _narrow(b, y)  # Each type's code is emitted apart, and must find this in scope.
        return each(b, lambda one: settle(b, apply(b, function, one, _unsettled(y))), other)
    return None


def _unsettled(value: Value) -> Value:
    """Return a copy that shares the wrapping code, but not what is emitted from here on."""
    if not isinstance(value, Deferred):
        return value
    return replace(value, operands=tuple(map(_unsettled, value.operands)))


def _is_inexact(value: Value) -> bool:
    """Return whether it holds floats or complex numbers, and so makes a float of an int."""
    return all(isinstance(x, Scalar | Array) and x.dtype.kind in "fc" for x in alternatives(value))


# Emitting


class _Formulas:
    """Makes formulas, and collects their inputs."""

    def __init__(self) -> None:
        self.inputs: dict[Expr, Input] = {}

    def of(self, value: Value) -> Formula:
        if isinstance(value, Deferred):
            return Step(value.function, tuple(map(self.of, value.operands)))
        if (literal := _literal(value)) is not None:
            return Literal(literal)
        (expr,) = convert.scalar(value).parts_as(INT64, 1)
        return self.inputs.setdefault(expr, Input(len(self.inputs)))


def _wide(
    b: Builder, function: Function, operands: tuple[Value, ...], fits: Expr, narrow: Expr
) -> Expr:
    """Return the narrow result where everything fits, and otherwise the true one."""
    if fits == TRUE:
        return b.let(narrow)
    formulas = _Formulas()
    outcome = Outcome(function, tuple(map(formulas.of, operands)))
    inputs = tuple(map(b.let, formulas.inputs)) or (Const(0),)
    if outcome.may_fail:
        message = convert.TOO_LARGE if function is int else "int too large to convert to float"
        b.check(Wide(outcome, inputs, fits, TRUE, is_test=True), IntegerLimitError, message)
    return b.let(Wide(outcome, inputs, fits, narrow))


def _reduced(b: Builder, value: Deferred) -> Expr:
    low, fits, is_congruent = _narrow(b, value)
    if is_congruent == TRUE and _is_unsigned(value):
        b.check(fits, IntegerLimitError, convert.TOO_LARGE)
        return low
    x, y = value.operands[0], value.operands[-1]
    if value.function is operator.mod and not _is_wide(y):
        # With `%` outermost, the result is still known to lie below the modulus.
        dividend = _wide(b, int, (value,), fits, _narrow(b, x).low) if fits != TRUE else None
        return low if dividend is None else b.let(build.mod(dividend, _narrow(b, y).low))
    result = _wide(b, int, (value,), fits, low)
    return low if is_congruent == TRUE else result


def _is_unsigned(value: Value) -> bool:
    return _Formulas().of(value).is_within(UINT64.limits)


def _is_nonzero(b: Builder, value: Value) -> Expr:
    if not isinstance(value, Deferred):
        return convert.truth(b, value)
    low, fits, _ = _narrow(b, value)
    return TRUE if value.function is math.factorial else _wide(b, bool, (value,), fits, ne(low, 0))


def _to_unsigned(b: Builder, value: Value) -> Value | None:
    if not (isinstance(value, Deferred) and _is_unsigned(value)):
        return None
    signed = _defer(b, operator.sub, value, constant(1 << 63))
    return Scalar.numpy(cast(build.xor(convert.scalar(signed).expr, _LEAST_INT), UINT64))


def _to_float(b: Builder, value: Value) -> Value:
    if not isinstance(value, Deferred):
        return value if not _is_int(value) else convert.to_float(b, value)
    low, fits, is_congruent = _narrow(b, value)
    if _is_unsigned(value):
        low, fits = cast(low, UINT64), is_congruent
    return Scalar(PY_FLOAT, (_wide(b, float, (value,), fits, cast(low, FLOAT64)),))


def _quotient(b: Builder, x: Value, y: Value) -> Value:
    """Return x / y, rounded once."""
    if _is_power_of_two(y) and not (isinstance(x, Deferred) and x.function is math.factorial):
        return call(b, operator.truediv, _to_float(b, x), _to_float(b, y))
    limit, narrow = 1 << 53, [_narrow(b, z) for z in (x, y)]
    are_exact = [
        all_of([fits, le(-limit, low), le(low, limit)])
        for z, (low, fits, _) in zip((x, y), narrow, strict=True)
        if not (isinstance(z, Scalar) and FLOAT64 in z.exact_types)
    ]
    rough = b.arithmetic(Op.DIV, *(cast(z.low, FLOAT64) for z in narrow))
    return Scalar(PY_FLOAT, (_wide(b, operator.truediv, (x, y), b.let(all_of(are_exact)), rough),))


# The 64-bit code


def _narrow(b: Builder, value: Value) -> _Narrow:
    """Emit the wrapping code of an int, once."""
    if isinstance(value, Static):
        return _Narrow(Const((value.value - _LEAST_INT) % (1 << 64) + _LEAST_INT), FALSE, TRUE)
    if not isinstance(value, Deferred):
        return _Narrow(b.let(convert.scalar(value).parts_as(INT64, 1)[0]), TRUE, TRUE)
    if value.narrow is None:
        low, fits, is_congruent = _step(b, value, [_narrow(b, x) for x in value.operands])
        low, formula = b.let(low), _Formulas().of(value)
        if formula.is_within(INT64.limits):
            fits = is_congruent
        elif formula.is_within(UINT64.limits):
            fits = and_(is_congruent, le(0, low))
        value.narrow = _Narrow(low, b.let(fits), b.let(is_congruent))
    return value.narrow


def _step(b: Builder, value: Deferred, operands: list[_Narrow]) -> tuple[Expr, Expr, Expr]:
    """Return the fields of a `_Narrow`, given those of its operands."""
    function, x, y = value.function, operands[0].low, operands[-1].low
    fit, are_congruent = all_of(z.fits for z in operands), all_of(z.is_congruent for z in operands)
    if function in _CHECKED or function is operator.neg:
        (op, fits), x = (_CHECKED[function], x) if function in _CHECKED else (_NEGATION, Const(0))
        return Binary(op, x, y), and_(fit, Binary(fits, x, y)), are_congruent
    if function in _BITWISE:
        if function is operator.and_:
            is_masked = expr_builders.any_of(and_(z.fits, le(0, z.low)) for z in operands)
            fit = or_(fit, and_(are_congruent, is_masked))
        return Binary(_BITWISE[function], x, y), fit, are_congruent
    if function is operator.invert:
        return build.not_(x), fit, are_congruent
    if function is operator.abs:
        return build.abs_(x), and_(fit, ne(x, _LEAST_INT)), fit
    if function is operator.lshift:
        b.unfolded_powers += not isinstance(y, Const)
        low = b.let(build.shl(x, y))
        return low, and_(fit, build.eq(build.shr(low, y), x)), are_congruent
    if function in _SHRINKING:
        return _shrunk(value, operands)
    fit = b.let(and_(fit, _is_small(function, x, y)))
    safe = [integer(b.let(select(fit, z.low, 0))) for z in operands]
    arguments = (integer(x), safe[1]) if function is operator.pow else safe
    return convert.scalar(call(b, function, *arguments)).expr, fit, fit


_NEGATION = _CHECKED[operator.sub]


def _shrunk(value: Deferred, operands: list[_Narrow]) -> tuple[Expr, Expr, Expr]:
    """Return the fields of a `_Narrow` for `//`, `%` or `>>`."""
    op, (x, y), (dividend, divisor) = _SHRINKING[value.function], operands, value.operands
    literal = _literal(divisor) or 0
    if op is Op.MOD and _is_power_of_two(divisor):
        if literal <= _GREATEST_INT:
            return build.mod(x.low, y.low), x.is_congruent, x.is_congruent
        low = build.and_(x.low, _GREATEST_INT) if literal == 1 << 63 else x.low
        return low, and_(x.fits, le(0, x.low)), x.is_congruent
    if _is_unsigned(dividend) and (op is Op.SHR or 0 < literal <= UINT64.limits[1]):
        low = cast(Binary(op, cast(x.low, UINT64), cast(y.low, UINT64)), INT64)
        return low, and_(x.is_congruent, le(0, low)), x.is_congruent
    fit = and_(x.fits, y.fits)
    stays = or_(ne(x.low, _LEAST_INT), ne(y.low, -1)) if op is Op.FLOORDIV else TRUE
    return Binary(op, x.low, y.low), and_(fit, stays), fit


def _is_small(function: Function, x: Expr, y: Expr) -> Expr:
    """Return a test that is enough for a power or one of `COUNTS` to fit 64 bits."""
    if function is math.factorial:
        return le(x, 20)
    if function is operator.pow and isinstance(x, Const):
        doublings = max(abs(int(x.value)) - 1, 0).bit_length()
        return le(y, 62 // doublings) if doublings else TRUE
    below = build.sub(build.max_(cast(build.abs_(x), UINT64), 1), 1)
    doublings_ = cast(build.sub(64, Unary(UnaryOp.LEADING_ZEROS, below)), INT64)
    factors = build.min_(y, build.sub(x, y)) if function is math.comb else y
    is_small = le(build.mul(doublings_, build.max_(build.min_(factors, 64), 0)), 62)
    return or_(le(x, 66), is_small) if function is math.comb else is_small
