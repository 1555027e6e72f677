"""Computes a `Wide` expression in limbs, wherever its 64-bit form would overflow.

                                                y = a * b
y = wide(int(mod(mul($0, $1), $2)), ...)   ->   if not mul_fits(a, b):
                                                    y = ...   # two limbs, divided by one
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

from tilery.ir import formulas
from tilery.ir.build import TRUE, const
from tilery.ir.expressions import Load, Wide
from tilery.ir.formulas import TESTED_BITS, Formula, Input, Literal, Outcome, Step
from tilery.ir.types import BOOL, FLOAT64, INT64, UINT64
from tilery.ir.visit import walk
from tilery.mathlib import limbs
from tilery.mathlib.limbs import Limbs, resized, sign
from tilery.mathlib.values import Symbolic, iterate, lane_by_lane, rarely, where

_BITWISE = (operator.and_, operator.or_, operator.xor)
_TESTED_LIMBS = TESTED_BITS // 64 + 1
_LAST_FACTORIAL = 250  # Beside this one, any other int here vanishes from a quotient.
_LAST_DIVIDED = 1 << 22  # Python would take minutes to compute this factorial.
_FAR = 1 << 10  # A shift or an exponent from here on is as good as any larger one.


def wide(node: Wide, *values: Symbolic) -> Symbolic:
    """Return the node's value, given its operands, its condition and its narrow form."""
    *inputs, fits, narrow = values
    code, outcome, lanes = narrow.code, node.outcome, narrow.type.lanes
    key = outcome, node.inputs, node.fits
    if key in code.outcomes:  # A result and its test share their code.
        result, is_valid = code.outcomes[key]
        return is_valid if node.is_test else where(fits, narrow, result)

    def compute(*scalars: Symbolic) -> Sequence[Symbolic]:
        evaluator = _Evaluator(scalars)
        return evaluator.outcome(outcome), evaluator.is_valid

    type_ = INT64 if outcome.function is int else BOOL if outcome.function is bool else FLOAT64
    usual = code.let(const(0, type_.with_lanes(lanes))) if node.is_test else narrow
    valid = code.let(const(1, BOOL.with_lanes(lanes)))
    result, is_valid = rarely(~fits, [usual, valid], lambda: lane_by_lane(compute, *inputs))
    if not any(isinstance(part, Load) for part in walk(*node.inputs, node.fits)):
        code.outcomes[key] = result, is_valid
    return is_valid if node.is_test else result


def _limb_count(formula: Formula) -> int:
    return max(~end if end < 0 else end for end in formula.limits).bit_length() // 64 + 1


def _exponent_of_two(formula: Formula) -> int | None:
    is_power = isinstance(formula, Literal) and formula.value > 0 and formula.value.bit_count() == 1
    return formula.limits[0].bit_length() - 1 if is_power else None


class _Evaluator:
    """Writes the code of formulas for one lane. Whatever the inputs, it ends."""

    def __init__(self, inputs: Sequence[Symbolic]) -> None:
        self._inputs, self._code = inputs, inputs[0].code
        self._values: dict[Formula, Limbs] = {}
        self.is_valid = self._code.let(TRUE)

    def outcome(self, outcome: Outcome) -> Symbolic:
        x, *rest = outcome.operands
        if outcome.function is bool:
            return ~limbs.is_zero(self._value(x))
        if outcome.function is int:
            low, *high = self._value(x)
            for limb in high:
                self.is_valid &= limb.equals(sign([low]))
            return low.cast(INT64)
        are_cut = bool(rest) and all(map(_factorials_in, outcome.operands))
        last = _LAST_DIVIDED if are_cut else _LAST_FACTORIAL
        size, mask, exponent = self._scaled(x, last)
        if rest:
            divisor, divisor_mask, divisor_exponent = self._scaled(rest[0], last)
            for step in (*_factorials_in(x), *_factorials_in(rest[0])) if are_cut else ():
                self.is_valid &= self._count(step.operands[0]) <= last
            result = self._ratio(size, divisor, exponent - divisor_exponent, are_cut=are_cut)
            mask ^= divisor_mask
        else:
            result = limbs.to_float(size, exponent)
            self.is_valid &= result < math.inf
        return where(mask.equals(0), result, -result)

    def _ratio(self, x: Limbs, y: Limbs, exponent: Symbolic, *, are_cut: bool) -> Symbolic:
        """Return x / y, from a quotient of over 60 bits and one that tells if anything is left.

        If both `are_cut`, a tie would be missed by a hair. So a longer quotient is rounded first.
        """
        extra = int(are_cut)
        scale = (limbs.bit_length(y) - limbs.bit_length(x) + 62 + 48 * extra).at_least(0)
        quotient, rest = _divide(limbs.shifted(x, scale, max(len(x), len(y) + 1 + extra)), y)
        if are_cut:
            lowest, *others = limbs.add(quotient, limbs.literal(self._code, 8, len(quotient)))
            quotient = [lowest >> 4 << 4, *others]
        else:
            quotient = [quotient[0] | (~limbs.is_zero(rest)).cast(UINT64), *quotient[1:]]
        result = limbs.to_float(quotient, exponent - scale)
        self.is_valid &= (result < math.inf) | limbs.is_zero(y)
        by_zero = where(limbs.is_zero(x), math.nan, result.like(math.inf))
        return where(limbs.is_zero(y), by_zero, result)

    def _value(self, formula: Formula, count: int | None = None) -> Limbs:
        """Return the value in two's complement, in so many limbs or else in as many as it needs."""
        if isinstance(formula, Literal):
            return limbs.literal(self._code, formula.value, count or _limb_count(formula))
        if formula not in self._values:
            if isinstance(formula, Input):
                self._values[formula] = [self._inputs[formula.position].cast(UINT64)]
            else:
                assert isinstance(formula, Step)
                self._values[formula] = self._step(formula, _limb_count(formula))
        value = self._values[formula]
        return resized(value, count, self._sign(formula)) if count else value

    def _sign(self, formula: Formula) -> Symbolic:
        value = self._value(formula)
        return value[0].like(0) if formula.limits[0] >= 0 else sign(value)

    def _magnitude(self, formula: Formula) -> Limbs:
        count = max(-(-formulas.bit_length(formula.limits) // 64), 1)
        value = self._value(formula, count)
        return value if formula.limits[0] >= 0 else limbs.with_sign(value, self._sign(formula))

    def _count(self, formula: Formula, most: int = INT64.limits[1]) -> Symbolic:
        """Return a count, an exponent or an argument of `COUNTS`, as an int64."""
        if isinstance(formula, Literal):
            return self._code.let(const(min(formula.value, most)))
        return self._value(formula)[0].at_most(most).cast(INT64)

    def _scaled(self, formula: Formula, last: int) -> tuple[Limbs, Symbolic, Symbolic]:
        """Return a magnitude, a sign, and the power of two by which to multiply them.

        The factorial of `last` stands for any larger one.
        """
        if not (isinstance(formula, Step) and _factorials_in(formula)):
            return self._magnitude(formula), self._sign(formula), self._code.let(const(0))
        if formula.function is math.factorial:
            size, exponent = _factorial(self._count(formula.operands[0], last))
            return size, size[0].like(0), exponent
        size, mask, exponent = self._scaled(formula.operands[0], last)
        if formula.function is operator.neg:
            return size, where(limbs.is_zero(size), 0, ~mask), exponent
        factor, factor_mask, factor_exponent = self._scaled(formula.operands[1], last)
        size = limbs.multiply(size, factor, len(size) + len(factor))
        cut = (limbs.bit_length(size) - 64 * _TESTED_LIMBS).at_least(0)
        mask = where(limbs.is_zero(size), 0, mask ^ factor_mask)
        return limbs.shifted(size, -cut, _TESTED_LIMBS), mask, exponent + factor_exponent + cut

    def _step(self, step: Step, count: int) -> Limbs:
        function, x, y = step.function, step.operands[0], step.operands[-1]
        value = partial(self._value, count=count)
        if function in _BITWISE:
            return list(map(function, value(x), value(y)))
        match function:
            case operator.add:
                return limbs.add(value(x), value(y))
            case operator.sub:
                return limbs.subtract(value(x), value(y))
            case operator.neg:
                return limbs.subtract(value(Literal(0)), value(x))
            case operator.invert:
                return [~limb for limb in value(x)]
            case operator.abs:
                return resized(self._magnitude(x), count)
            case operator.mul:
                if step.is_tested:
                    self._require(self._bit_length(x) + self._bit_length(y))
                return limbs.multiply(value(x), value(y), count)
            case operator.lshift:
                left = self._count(y, _FAR)
                if step.is_tested:
                    length = self._bit_length(x)
                    self._require(where(length.equals(0), 0, length + left))
                return limbs.shifted(value(x), left, count)
            case operator.rshift:
                mask, right = self._sign(x), self._count(y, _FAR)
                left = right.like(-y.limits[0]) if isinstance(y, Literal) else -right
                size = limbs.shifted([limb ^ mask for limb in self._value(x)], left, count)
                return [limb ^ mask for limb in size]
            case operator.floordiv | operator.mod:
                return self._division(step, count)
            case operator.pow:
                return self._power(x, y)
            case math.factorial:
                size, _, exponent = self._scaled(step, _LAST_FACTORIAL)
                self._require(limbs.bit_length(size) + exponent * TESTED_BITS)
                return size
        return self._choices(self._count(x), self._count(y), is_ordered=function is math.perm)

    def _bit_length(self, formula: Formula) -> Symbolic:
        return limbs.bit_length(self._magnitude(formula))

    def _require(self, bits: Symbolic) -> None:
        self.is_valid &= bits <= TESTED_BITS

    def _division(self, step: Step, count: int) -> Limbs:
        x, y = step.operands
        is_modulo = step.function is operator.mod
        if (bits := _exponent_of_two(y)) is not None:
            function, by = (
                (operator.and_, (1 << bits) - 1) if is_modulo else (operator.rshift, bits)
            )
            return self._value(Step(function, (x, Literal(by))), count)
        divisor, differ = self._magnitude(y), self._sign(x) ^ self._sign(y)
        quotient, rest = _divide(self._magnitude(x), divisor)
        rounds_away = differ.differs(0) & ~limbs.is_zero(rest)
        if is_modulo:
            size = limbs.chosen(rounds_away, limbs.subtract(divisor, rest), rest)
            return limbs.with_sign(resized(size, count), self._sign(y))
        size = limbs.add(resized(quotient, count), resized([rounds_away.cast(UINT64)], count))
        return limbs.with_sign(size, differ)

    def _power(self, x: Formula, y: Formula) -> Limbs:
        size, count = self._magnitude(x), _TESTED_LIMBS
        below = limbs.subtract(size, resized([(~limbs.is_zero(size)).cast(UINT64)], len(size)))
        self._require(limbs.bit_length(below) * self._count(y, _FAR))

        def square_and_multiply(rest: Symbolic, *state: Symbolic) -> Limbs:
            old, base = state[:count], state[count:]
            power = limbs.chosen((rest & 1).equals(0), old, limbs.multiply(old, base, count))
            return [rest >> 1, *power, *limbs.multiply(base, base, count)]

        start = [self._count(y), *self._value(Literal(1), count), *self._value(x, count)]
        return iterate(start, lambda rest, *_: rest > 0, square_and_multiply)[1 : 1 + count]

    def _choices(self, n: Symbolic, k: Symbolic, *, is_ordered: bool) -> Limbs:
        """Return `math.perm(n, k)` or `math.comb(n, k)`."""
        last = where(k > n, 0, k if is_ordered else k.at_most(n - k))

        def goes_on(i: Symbolic, *ways: Symbolic) -> Symbolic:
            return (i < last) & (limbs.bit_length(ways) <= TESTED_BITS)

        def choose_one(i: Symbolic, *ways: Symbolic) -> Limbs:
            more = limbs.multiply(ways, [(n - i).cast(UINT64)], len(ways))
            return [i + 1, *(more if is_ordered else limbs.divide(more, [(i + 1).cast(UINT64)])[0])]

        first = resized([(k <= n).cast(UINT64)], _TESTED_LIMBS + 1)
        _, *ways = iterate([n.like(0), *first], goes_on, choose_one)
        self._require(limbs.bit_length(ways))
        return ways[:_TESTED_LIMBS]


def _factorials_in(formula: Formula) -> list[Step]:
    """Return those of its factors that are factorials. Only their leading bits are computed."""
    match formula:
        case Step(math.factorial):
            return [formula]
        case Step(operator.mul | operator.neg, operands):
            return [step for operand in operands for step in _factorials_in(operand)]
    return []


def _divide(x: Limbs, y: Limbs) -> tuple[Limbs, Limbs]:
    """Return the quotient and the remainder of two magnitudes. For a divisor of 0, both are 0."""
    by_zero = limbs.is_zero(y)
    dividend = [where(by_zero, 0, limb) for limb in x]
    return limbs.divide(dividend, [y[0] | by_zero.cast(UINT64), *y[1:]])


def _factorial(n: Symbolic) -> tuple[Limbs, Symbolic]:
    """Return over 125 leading bits of a factorial, and the power of two that they lack."""

    def times(k: Symbolic, exponent: Symbolic, *size: Symbolic) -> Limbs:
        is_full = size[-1] >= 1 << 30
        leading = limbs.chosen(is_full, limbs.shifted(size, k.like(-32), len(size)), size)
        last = where(k < 252, (k + 3).at_most(n), k)  # The factors of one round have 32 bits.
        factors = reduce(operator.mul, (where(k + j > last, 1, k + j) for j in (1, 2, 3)), k)
        product = limbs.multiply(leading, [factors.cast(UINT64)], len(size))
        return [last + 1, where(is_full, exponent + 32, exponent), *product]

    start = [n.like(2), n.like(0), *limbs.literal(n.code, 1, _TESTED_LIMBS)]
    _, exponent, *size = iterate(start, lambda k, *_: k <= n, times, _LAST_DIVIDED)
    return size, exponent
