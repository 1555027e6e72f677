"""An int whose operators have not been emitted yet, its formula, and its wrapping 64-bit code."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import all_of, and_, cast, le, ne, or_, select
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import (
    Static,
    Value,
    integer,
    is_constant,
    python_object,
)
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp
from tilery.ir.formulas import Formula, Function, Input, Literal, Step
from tilery.ir.types import INT64, UINT64
from tilery.location import Location

CHECKED: dict[Function, tuple[Op, Op]] = {
    operator.add: (Op.ADD, Op.ADD_FITS),
    operator.sub: (Op.SUB, Op.SUB_FITS),
    operator.mul: (Op.MUL, Op.MUL_FITS),
}
BITWISE: dict[Function, Op] = {operator.and_: Op.AND, operator.or_: Op.OR, operator.xor: Op.XOR}
SHRINKING: dict[Function, Op] = {
    operator.floordiv: Op.FLOORDIV,
    operator.mod: Op.MOD,
    operator.rshift: Op.SHR,
}
_LEAST_INT, _GREATEST_INT = INT64.limits


class Narrow(NamedTuple):
    """What 64-bit code gives for an int."""

    low: Expr
    fits: Expr  # If this holds, `low` is the int.
    is_congruent: Expr  # If this holds, `low` has the int's low 64 bits.


@dataclass(eq=False)
class Deferred(Value):
    """An int whose operators have not been emitted. Only `wide_ints` may be handed one."""

    function: Function
    operands: tuple[Value, ...]
    loc: Location
    is_reduced: bool  # Some operator in it makes a wide value smaller.
    steps: int
    narrow: Narrow | None = field(default=None, repr=False)
    settled: Value | None = field(default=None, repr=False)

    @property
    def cls(self) -> type:
        return int


def literal_of(value: Value) -> int | None:
    return int(python_object(value)) if is_constant(value) else None


def is_power_of_two(value: Value) -> bool:
    number = literal_of(value) or 0
    return number > 0 and number.bit_count() == 1


class Formulas:
    """Makes formulas, and collects their inputs."""

    def __init__(self) -> None:
        self.inputs: dict[Expr, Input] = {}

    def of(self, value: Value) -> Formula:
        if isinstance(value, Deferred):
            return Step(value.function, tuple(map(self.of, value.operands)))
        if (literal := literal_of(value)) is not None:
            return Literal(literal)
        (expr,) = convert.scalar(value).parts_as(INT64, 1)
        return self.inputs.setdefault(expr, Input(len(self.inputs)))


def is_unsigned(value: Value) -> bool:
    return Formulas().of(value).is_within(UINT64.limits)


def narrow_of(b: Builder, value: Value) -> Narrow:
    """Emit the wrapping code of an int, once."""
    if isinstance(value, Static):
        return Narrow(Const((value.value - _LEAST_INT) % (1 << 64) + _LEAST_INT), FALSE, TRUE)
    if not isinstance(value, Deferred):
        return Narrow(b.let(convert.scalar(value).parts_as(INT64, 1)[0]), TRUE, TRUE)
    if value.narrow is None:
        low, fits, is_congruent = _step(b, value, [narrow_of(b, x) for x in value.operands])
        low, formula = b.let(low), Formulas().of(value)
        if formula.is_within(INT64.limits):
            fits = is_congruent
        elif formula.is_within(UINT64.limits):
            fits = and_(is_congruent, le(0, low))
        value.narrow = Narrow(low, b.let(fits), b.let(is_congruent))
    return value.narrow


def _step(b: Builder, value: Deferred, operands: list[Narrow]) -> tuple[Expr, Expr, Expr]:
    """Return the fields of a `Narrow`, given those of its operands."""
    function, x, y = value.function, operands[0].low, operands[-1].low
    fit, are_congruent = all_of(z.fits for z in operands), all_of(z.is_congruent for z in operands)
    if function in CHECKED or function is operator.neg:
        op, fits = CHECKED.get(function, CHECKED[operator.sub])
        x = Const(0) if function is operator.neg else x
        return Binary(op, x, y), and_(fit, Binary(fits, x, y)), are_congruent
    if function in BITWISE:
        if function is operator.and_:
            is_masked = expr_builders.any_of(and_(z.fits, le(0, z.low)) for z in operands)
            fit = or_(fit, and_(are_congruent, is_masked))
        return Binary(BITWISE[function], x, y), fit, are_congruent
    if function is operator.invert:
        return build.not_(x), fit, are_congruent
    if function is operator.abs:
        return build.abs_(x), and_(fit, ne(x, _LEAST_INT)), fit
    if function is operator.lshift:
        b.unfolded_powers += not isinstance(y, Const)
        low = b.let(build.shl(x, y))
        return low, and_(fit, build.eq(build.shr(low, y), x)), are_congruent
    if function in SHRINKING:
        return _shrunk(value, operands)
    fit = b.let(and_(fit, _is_small(function, x, y)))
    if function is operator.pow:
        return small_power(b, x, y), fit, fit
    safe = [integer(b.let(select(fit, z.low, 0))) for z in operands]
    return convert.scalar(call(b, function, *safe)).expr, fit, fit


def greatest_exponent(base: int) -> int:
    """Return the greatest exponent with which the power fits 64 bits."""
    fitting = (count for count in range(64) if _LEAST_INT <= base**count <= _GREATEST_INT)
    return max(fitting) if abs(base) > 1 else _GREATEST_INT


def small_power(b: Builder, base: Expr, exponent: Expr) -> Expr:
    """Return a power that fits 64 bits, or else any value.

    It takes no loop, so it leaves a loop that does not change it, as any expression does.
    """
    most = greatest_exponent(int(base.value)) if isinstance(base, Const) else _GREATEST_INT
    if most > 63:  # Only 1, 0 and -1 have such powers, which repeat.
        most, exponent = 63, b.let(build.min_(exponent, build.or_(build.and_(exponent, 1), 62)))
    power: Expr = Const(1)
    for bit in range(most.bit_length()):
        factor = select(ne(build.and_(exponent, 1 << bit), 0), base, 1)
        power, base = b.let(build.mul(power, factor)), b.let(build.mul(base, base))
    return power


def _shrunk(value: Deferred, operands: list[Narrow]) -> tuple[Expr, Expr, Expr]:
    """Return the fields of a `Narrow` for `//`, `%` or `>>`."""
    op, (x, y), (dividend, divisor) = SHRINKING[value.function], operands, value.operands
    literal = literal_of(divisor) or 0
    if op is Op.MOD and is_power_of_two(divisor):
        if literal <= _GREATEST_INT:
            return build.mod(x.low, y.low), x.is_congruent, x.is_congruent
        low = build.and_(x.low, _GREATEST_INT) if literal == 1 << 63 else x.low
        return low, and_(x.fits, le(0, x.low)), x.is_congruent
    if is_unsigned(dividend) and (op is Op.SHR or 0 < literal <= UINT64.limits[1]):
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
        return le(y, greatest_exponent(int(x.value))) if abs(x.value) > 1 else TRUE
    below = build.sub(build.max_(cast(build.abs_(x), UINT64), 1), 1)
    doublings_ = cast(build.sub(64, Unary(UnaryOp.LEADING_ZEROS, below)), INT64)
    factors = build.min_(y, build.sub(x, y)) if function is math.comb else y
    is_small = le(build.mul(doublings_, build.max_(build.min_(factors, 64), 0)), 62)
    return or_(le(x, 66), is_small) if function is math.comb else is_small
