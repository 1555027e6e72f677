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
from dataclasses import dataclass, replace

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import cast, le
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
    integer,
    is_constant,
)
from tilery.frontend.core.wording import message_of
from tilery.frontend.library.scalars.deferred_ints import (
    BITWISE,
    CHECKED,
    SHRINKING,
    Deferred,
    Formulas,
    is_power_of_two,
    is_unsigned,
    literal_of,
)
from tilery.frontend.library.scalars.operators import IN_PLACE
from tilery.frontend.library.scalars.real_rules import by_squaring
from tilery.frontend.library.scalars.wide_results import (
    LAST_FLOAT_FACTORIAL,
    as_float,
    is_nonzero,
    log_of_factorial,
    masks_one_step,
    quotient,
    reduced,
)
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.enums import operate
from tilery.ir import build
from tilery.ir.formulas import COUNTS, EXACT_BITS, Function
from tilery.ir.types import INT64, UINT64
from tilery.location import Location

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_GROWING = (*CHECKED, operator.neg, operator.abs, operator.lshift, operator.pow, *COUNTS)
_ON_INTS = {*_GROWING, *BITWISE, *SHRINKING, operator.invert, operator.truediv}
_UNARY = (operator.neg, operator.abs, operator.invert, math.factorial)
_MATH = (
    "sqrt cbrt log log2 log10 log1p exp pow hypot fabs fmod copysign sin cos tan atan atan2 lgamma"
)
_ON_FLOATS = {float, complex, np.float64, np.float32, *(getattr(math, x) for x in _MATH.split())}
_LOGARITHMS = (math.log, math.log2, math.log10)
_TAKERS = {*_ON_FLOATS, *COUNTS, abs, divmod, int, pow, np.uint64}
_NEGATIVE = ValueError, "the arguments must not be negative"
_MAX_UNIONS = 3  # Each may double the code of an expression.
_MAX_STEPS = 64  # A larger formula would take long to compile, and is computed in parts.


def takes_deferred(callee: Value) -> Function | None:
    """Return the function, if `apply` has a use for its arguments being deferred."""
    function = callee.value if isinstance(callee, Static) else None
    return next((taker for taker in _TAKERS if taker is function), None)


def apply(b: Builder, function: Function, *operands: Value) -> Value:
    """Do as `call` does, but the operands and the result may be deferred."""
    run = call if function in _TAKERS or function is operator.setitem else operate
    if not b.rules.has_wide_ints:
        return run(b, function, *operands)
    plain: Function = {abs: operator.abs, **IN_PLACE}.get(function, function)
    if plain is pow and len(operands) == 2:
        plain = operator.pow
    are_ints = plain in _ON_INTS and _are_ints(plain, operands)
    if are_ints and (result := _on_ints(b, plain, operands)):
        return result
    if result := _on_unions(b, plain, operands):
        return result
    operands = tuple(settle(b, x) if isinstance(x, _OnUnions) else x for x in operands)
    is_deferred = any(isinstance(x, Deferred) for x in operands)
    if is_deferred and (result := _on_others(b, function, plain, operands)):
        return result
    return run(b, function, *(settle(b, x) for x in operands))


def settle(b: Builder, value: Value) -> Value:
    """Return any value as it is, but a deferred one as an int of 64 bits, which it must fit."""
    if isinstance(value, _OnUnions):
        outer, b.loc = b.loc, value.loc
        result = call(b, value.function, *(settle(b, x) for x in value.operands))
        b.loc = outer
        return result
    if not isinstance(value, Deferred):
        return value
    if value.settled is None:
        outer, b.loc = b.loc, value.loc
        if value.is_reduced and _may_fit(value):
            value.settled = integer(reduced(b, value))
        else:
            value.settled = call(b, value.function, *(settle(b, x) for x in value.operands))
        b.loc = outer
    return value.settled


def _may_fit(value: Deferred) -> bool:
    """Return whether it fits 64 bits for some inputs. If not, plain code says what is wrong."""
    least, greatest = Formulas().of(value).limits
    return least <= INT64.limits[1] and INT64.limits[0] <= greatest


# Deferring


def _is_int(value: Value) -> bool:
    if isinstance(value, Static):
        return value.cls is int and value.value.bit_length() <= EXACT_BITS
    return isinstance(value, Scalar | Deferred) and value.cls in (int, bool)


def _is_wide(value: Value) -> bool:
    return isinstance(value, Deferred | Static)


def _are_ints(function: Function, operands: tuple[Value, ...]) -> bool:
    has_arity = len(operands) == (1 if function in _UNARY else 2)
    return has_arity and all(map(_is_int, operands))


def _on_ints(b: Builder, function: Function, operands: tuple[Value, ...]) -> Value | None:
    """Return the result, which may be deferred, or None if plain code is enough."""
    x, y = operands[0], operands[-1]
    if all(map(is_constant, operands)) and function not in COUNTS:
        return None
    is_wide = any(map(_is_wide, operands))
    may_grow = function in _GROWING or (function is operator.floordiv and (literal_of(y) or -1) < 0)
    if not (is_wide or may_grow):
        return None
    if sum(z.steps for z in operands if isinstance(z, Deferred)) > _MAX_STEPS:
        return None
    if function is operator.mod and (rest := _without_term(b, x, y)):
        return apply(b, function, rest, y)
    if function in _DIVISIONS:
        b.check_math(is_nonzero(b, y), ZeroDivisionError, message_of(function, 1, 0))
    if function is operator.truediv:
        return b.share(quotient(b, x, y))
    if function in COUNTS:
        return _count(b, function, tuple(_as_count(b, z, *_NEGATIVE) for z in operands))
    if function in (operator.lshift, operator.rshift):
        operands = x, _as_count(b, y, ValueError, "negative shift count")
    if function is operator.pow:
        return _power(b, x, convert.number(b, settle(b, y)))
    return _defer(b, function, *operands)


def _without_term(b: Builder, total: Value, modulus: Value) -> Value | None:
    """Return `i - 1` for `i - 1 + n`, which is the same modulo n and cannot overflow. Or None."""
    if not (isinstance(total, Deferred) and total.function in (operator.add, operator.sub)):
        return None
    x, y = total.operands
    if y == modulus or (x == modulus and total.function is operator.add):
        return x if y == modulus else y
    rest = _without_term(b, x, modulus)
    return rest and apply(b, total.function, rest, y)


def _defer(b: Builder, function: Function, *operands: Value) -> Value:
    parts = [x for x in operands if isinstance(x, Deferred)]
    reduces = function in (*SHRINKING, operator.and_) and bool(parts)
    is_reduced = reduces or any(isinstance(x, Static) for x in operands)
    is_reduced |= any(x.is_reduced and not masks_one_step(x) for x in parts)
    result = Deferred(function, operands, b.loc, is_reduced, 1 + sum(x.steps for x in parts))
    return (
        settle(b, result)
        if is_reduced and Formulas().of(result).is_within(INT64.limits)
        else result
    )


def _as_count(b: Builder, value: Value, exception: type[Exception], message: str) -> Scalar:
    count = convert.to_int(b, convert.number(b, settle(b, value)))
    b.check(le(0, count.expr), exception, message)
    return count


def _count(b: Builder, function: Function, operands: tuple[Value, ...]) -> Value:
    """Return a factorial, or a number of permutations or combinations."""
    literals = [literal for x in operands if (literal := literal_of(x)) is not None]
    if len(literals) == len(operands) and literals[-1] <= LAST_FLOAT_FACTORIAL:
        return constant(function(*literals))
    return _defer(b, function, *operands)


def _power(b: Builder, base: Value, exponent: Scalar) -> Value:
    count = literal_of(exponent)
    if count is None:
        b.unfolded_powers += 1
        message = "an int to a negative power is a float: make the base a float"
        variable = _as_count(b, exponent, UnsupportedValueError, message)
        if is_power_of_two(base) and (doublings := (literal_of(base) or 0).bit_length() - 1):
            if doublings > 1:  # A larger exponent fails just the same.
                variable = integer(b.let(build.mul(build.min_(variable.expr, 1 << 32), doublings)))
            return _defer(b, operator.lshift, constant(1), variable)
        return _defer(b, operator.pow, base, variable)
    if count < 0:
        return call(b, operator.pow, as_float(b, base), exponent)
    if count == 0:
        return constant(1)
    if not 2 <= count <= EXACT_BITS:
        return base if count == 1 and _is_wide(base) else call(b, pow, settle(b, base), exponent)
    power: Value = by_squaring(base, count, lambda x, y: _defer(b, operator.mul, x, y))
    return power


def _on_others(
    b: Builder, function: Function, plain: Function, operands: tuple[Value, ...]
) -> Value | None:
    """Return the result of any other use that a wide int has, or None."""
    x, y = operands[0], operands[-1]
    is_logarithm = plain in _LOGARITHMS and len(operands) == 1
    if is_logarithm and isinstance(x, Deferred) and x.function is math.factorial:
        return log_of_factorial(b, plain, x)
    converted = operands[:1] if plain is operator.pow else operands
    is_arithmetic = plain in (*CHECKED, *_DIVISIONS, operator.pow, operator.setitem)
    other = x if plain is operator.setitem or isinstance(y, Deferred) else y
    is_true_division = plain is operator.truediv and _is_numpy_long(other)
    if plain in _ON_FLOATS or is_true_division or (is_arithmetic and _is_inexact(other)):
        converted = (y,) if plain is operator.setitem else converted
        floats = (as_float(b, z) if z in converted else settle(b, z) for z in operands)
        return call(b, function, *floats)
    is_stored_unsigned = plain is operator.setitem and isinstance(x, Array) and x.dtype == np.uint64
    if (plain is np.uint64 or is_stored_unsigned) and (unsigned := _to_unsigned(b, y)):
        return call(b, function, *operands[:-1], unsigned)
    if plain in (int, operator.pos) and len(operands) == 1:
        return x
    if plain is divmod and _are_ints(plain, operands):
        halves = (apply(b, half, x, y) for half in (operator.floordiv, operator.mod))
        return Tuple(tuple(settle(b, half) for half in halves))
    if plain is pow and len(operands) == 3 and all(map(_is_int, operands)):
        exponent, modulus = settle(b, operands[1]), settle(b, y)
        b.check(convert.truth(b, modulus), ValueError, "pow() 3rd argument cannot be 0")
        return call(b, pow, settle(b, apply(b, operator.mod, x, modulus)), exponent, modulus)
    return None


def _is_numpy_long(value: Value) -> bool:
    return value.dtype == np.int64 if isinstance(value, Array) else value.cls is np.int64


def _is_inexact(value: Value) -> bool:
    """Return whether it holds floats or complex numbers, and so makes a float of an int."""
    return all(isinstance(x, Scalar | Array) and x.dtype.kind in "fc" for x in alternatives(value))


def _to_unsigned(b: Builder, value: Value) -> Value | None:
    if not (isinstance(value, Deferred) and is_unsigned(value)):
        return None
    signed = _defer(b, operator.sub, value, constant(1 << 63))
    return Scalar.numpy(cast(build.xor(convert.scalar(signed).expr, INT64.limits[0]), UINT64))


# Unions


@dataclass(eq=False)
class _OnUnions(Value):
    """Deferred arithmetic on some number that is an int only on some paths."""

    function: Function
    operands: tuple[Value, ...]
    loc: Location
    steps: int


def _on_unions(b: Builder, function: Function, operands: tuple[Value, ...]) -> Value | None:
    """Defer an operator on a union, or reduce a wide operand for each type. Else return None."""
    unions = list(dict.fromkeys(union for x in operands for union in _unions_in(x)))
    are_numbers = all(_is_int(x) or _unions_in(x) for x in operands)
    if not (are_numbers and 0 < len(unions) <= _MAX_UNIONS and len(operands) == 2):
        return None
    if function in (*SHRINKING, operator.and_, operator.truediv):
        if not any(isinstance(x, Deferred | _OnUnions | Static) for x in operands):
            return None

        def reduce(*cases: Value) -> Value:
            chosen = dict(zip(unions, cases, strict=True))
            return settle(b, apply(b, function, *(_replayed(b, x, chosen) for x in operands)))

        return b.share(each(b, reduce, *unions))
    # An operator may wait only if it cannot fail, whatever the types.
    are_integral = all(x.cls not in (float, np.float64) for u in unions for x in alternatives(u))
    is_shift = function is operator.lshift and (literal_of(operands[1]) or 0) > 0
    may_wait = function in CHECKED or (are_integral and (is_shift or function in BITWISE))
    has_large = any(_may_be_large(x) for union in unions for x in alternatives(union))
    steps = 1 + sum(x.steps for x in operands if isinstance(x, _OnUnions))
    waits = may_wait and has_large and steps < _MAX_STEPS
    return _OnUnions(function, operands, b.loc, steps) if waits else None


def _unions_in(value: Value) -> list[Union]:
    """Return the unions in a value that are of 64-bit numbers, and may be Python's ints."""
    if isinstance(value, _OnUnions):
        return [union for x in value.operands for union in _unions_in(x)]
    classes = {x.cls for x in alternatives(value)}
    are_plain = int in classes and classes <= {bool, int, float, np.int64, np.float64}
    return [value] if isinstance(value, Union) and are_plain else []


def _may_be_large(case: Value) -> bool:
    """Return whether it is an int, and not just the small start of an accumulator."""
    start = literal_of(case.known) if isinstance(case, Scalar) and case.known else None
    return case.cls is int and (start is None or abs(start) > 1)


def _replayed(b: Builder, value: Value, chosen: dict[Union, Value]) -> Value:
    """Return a value with a case in place of each union. What it emits later is its own."""
    if isinstance(value, Union):
        return chosen[value]
    if not isinstance(value, Deferred | _OnUnions):
        return value
    operands = tuple(_replayed(b, x, chosen) for x in value.operands)
    if isinstance(value, Deferred):
        return replace(value, operands=operands)
    return apply(b, value.function, *operands)
