"""Finds the ranges of integers, from types, extents, loop ranges, lets and conditions."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.analysis.integers.constants import CHECKED_OPERATION
from tilery.analysis.integers.inequalities import (
    ONE,
    Form,
    Inequalities,
    Interval,
    combine,
    constant,
    scaled,
)
from tilery.ir import expressions as e
from tilery.ir.expressions import Binary, Buffer, Expr, Op, UnaryOp, Var
from tilery.ir.formulas import Formula, Input, Literal, Step
from tilery.ir.scope import Scope
from tilery.ir.statements import Function
from tilery.ir.types import Type

_MAX_TERMS = 8


def is_bounded(type_: Type) -> bool:
    return type_.kind in ("int", "uint", "bool")


class Bounds:
    """Holds what is known at one place in a function.

    Its user walks the code, and tells it of each declaration and each condition on the way. No
    declaration may shadow another. What is said of a vector is said of each lane. Every answer is
    safe and none is complete.
    """

    def __init__(self, function: Function, cells: Mapping[Buffer, Interval] | None = None) -> None:
        self._cells = cells or {}  # These ranges hold throughout the function.
        self._known: Scope[Any, Any] = Scope()
        self._system = Inequalities(self._known)
        for param in function.params:
            self.declare(param, (0, MAX_EXTENT) if param in function.extents else None)

    def nested(self) -> AbstractContextManager[None]:
        """Return a context manager. Whatever is learnt inside it is forgotten on leaving."""
        return self._known.nested()

    def declare(self, var: Var, interval: Interval | None = None) -> None:
        if is_bounded(var.type):
            self._known[var.name] = self._system.symbol(interval or var.type.limits)

    def define(self, var: Var, value: Expr) -> None:
        if is_bounded(var.type):
            self._known[var.name] = self._form(value)
            self._known["definition", var.name] = value

    def enter_loop(self, counter: Var, start: Expr, stop: Expr) -> None:
        first, end = self._form(start), self._form(stop)
        self._at_most(first, end, gap=1)
        self.declare(counter)
        self._at_most(first, self._form(counter))
        self._at_most(self._form(counter), end, gap=1)

    def interval(self, value: Expr) -> Interval:
        """Return the least and the greatest value that are possible here."""
        return self._system.interval(self._form(value))

    def at_most(self, a: Expr, b: Expr, gap: int = 0) -> bool:
        """Return whether `a + gap <= b` is certain, without any wrapping of that sum."""
        return self._proves(self._form(a), self._form(b), gap)

    def _implications(self, condition: Expr, truth: bool) -> Iterator[tuple[Expr, bool]]:
        """Yield the condition, and those of its parts whose truth follows from its own."""
        pending, seen = [(condition, truth)], set()
        while pending:
            part, holds = pending.pop()
            if isinstance(part, Var):
                if part.name in seen:
                    continue
                seen.add(part.name)
            yield part, holds
            match part:
                case Var(name) if definition := self._known.get(("definition", name)):
                    pending.append((definition, holds))
                case e.Unary(UnaryOp.NOT, value):
                    pending.append((value, not holds))
                case Binary(op, a, b) if op is (Op.AND if holds else Op.OR):
                    pending += [(b, holds), (a, holds)]

    def assume(self, condition: Expr, truth: bool = True) -> list[tuple[Expr, bool]]:
        """Take a condition to have this truth. Return it and the parts whose truth follows."""
        implied = list(self._implications(condition, truth))
        for part, holds in implied:
            if isinstance(part, Var):
                self._equal(self._form(part), constant(holds))
            elif isinstance(part, Binary) and part.op in e.PREDICATES and is_bounded(part.a.type):
                self._assume_predicate(part, holds)
        return implied

    def order(self, a: Expr, b: Expr) -> tuple[Expr, Expr] | None:
        """Return the two with the lesser first, if that is certain."""
        first, second = self._form(a), self._form(b)
        if self._proves(first, second):
            return a, b
        return (b, a) if self._proves(second, first) else None

    def decide(self, predicate: Binary) -> bool | None:
        """Return the value of a predicate on integers, if it is certain."""
        op, a, b = predicate.op, self._form(predicate.a), self._form(predicate.b)
        if op in (Op.LT, Op.LE):
            gap = op is Op.LT
            return self._proves(a, b, gap) or (False if self._proves(b, a, 1 - gap) else None)
        if op in (Op.EQ, Op.NE):
            if self._proves(a, b) and self._proves(b, a):
                return op is Op.EQ
            apart = _distinct(a, b) in self._known or self._proves(a, b, 1) or self._proves(b, a, 1)
            return op is Op.NE if apart else None
        if op is Op.IN_RANGE:
            return (self._proves({}, a) and self._proves(a, b, 1)) or None
        return self._fits(self._exact(CHECKED_OPERATION[op], a, b), predicate.a.type) or None

    def _proves(self, a: Form, b: Form, gap: int = 0) -> bool:
        return self._system.proves(combine(b, a, -1, -gap))

    def _at_most(self, a: Form, b: Form, gap: int = 0) -> None:
        self._system.assume(combine(b, a, -1, -gap))

    def _equal(self, a: Form, b: Form) -> None:
        self._at_most(a, b)
        self._at_most(b, a)

    def _assume_predicate(self, predicate: Binary, holds: bool) -> None:
        op, a, b = predicate.op, self._form(predicate.a), self._form(predicate.b)
        if op in (Op.LT, Op.LE):
            self._at_most(*((a, b) if holds else (b, a)), gap=(op is Op.LT) == holds)
        elif op is (Op.EQ if holds else Op.NE):
            self._equal(a, b)
        elif op in (Op.EQ, Op.NE):
            self._known[_distinct(a, b)] = self._known[_distinct(b, a)] = True
            for low, high in ((a, b), (b, a)):
                if self._proves(low, high):
                    self._at_most(low, high, gap=1)
        elif holds and op is Op.IN_RANGE:
            self._at_most({}, a)
            self._at_most(a, b, gap=1)
            if subscript := self._known.get(_key(Op.WRAP, a, b)):
                self._at_most(subscript, b, gap=1)
                self._at_most(scaled(b, -1), subscript)
        elif holds:
            exact, type_ = self._exact(CHECKED_OPERATION[op], a, b), predicate.a.type
            self._at_most(constant(type_.limits[0]), exact)
            self._at_most(exact, constant(type_.limits[1]))
            if wrapped := self._known.get((type_, frozenset(exact.items()))):
                self._equal(wrapped, exact)

    def _form(self, value: Expr) -> Form:
        """Return the exact value in terms of symbols. A load is a new symbol each time."""
        if isinstance(value, Var):
            if self._known.get(value.name) is None:
                self.declare(value)
            form: Form = self._known[value.name]
            return form
        if isinstance(value, e.Const):
            return constant(int(value.value))
        if isinstance(value, Binary) and value.type.is_integer:
            return self._known.get(value) or self._operation(value)
        match value:
            case e.Unary(UnaryOp.NOT, operand) if value.type.is_integer:
                return self._wrapped(combine({ONE: -1}, self._form(operand), -1), value.type)
            case e.Unary(UnaryOp.POPCOUNT | UnaryOp.LEADING_ZEROS):
                return self._system.symbol((0, value.type.bits))
            case e.Unary(UnaryOp.NEG, operand):
                return self._wrapped(scaled(self._form(operand), -1), value.type)
            case e.Unary(UnaryOp.ABS, operand):
                a_form = self._form(operand)
                negated = self._wrapped(scaled(a_form, -1), value.type)
                signed = value.type.kind == "int"
                return self._extreme(Op.MAX, a_form, negated) if signed else a_form
            case e.Select(_, then, otherwise):
                return self._either(self._form(then), self._form(otherwise))
            case e.Cast(operand) if value.type.is_integer and is_bounded(operand.type):
                return self._wrapped(self._form(operand), value.type)
            case e.Broadcast(operand):
                return self._form(operand)
            case e.Ramp(base, e.Const(stride), lanes):
                lane = self._system.symbol((0, lanes - 1))
                return self._wrapped(combine(self._form(base), lane, int(stride)), value.type)
            case e.Load(buffer) if buffer in self._cells:
                return self._system.symbol(self._cells[buffer])
            case e.Load(buffer) if buffer.holds_extents:
                return self._system.symbol((0, MAX_EXTENT))
            case e.Wide(outcome, inputs, is_test=False) if outcome.function is int:
                exact = self._formula(outcome.operands[0], inputs)
                if exact is not None and self._fits(exact, value.type):
                    return self._wrapped(exact, value.type)
            case e.ThreadCount():
                return self._system.symbol((1, MAX_EXTENT))
        return self._system.symbol(value.type.limits)

    def _formula(self, formula: Formula, inputs: tuple[Expr, ...]) -> Form | None:
        """Return the value of a formula such as `(low + high) // 2`, or None for other kinds."""
        match formula:
            case Input(position):
                return self._form(inputs[position])
            case Literal(number):
                return constant(number)
            case Step(operator.add | operator.sub as function, operands):
                a, b = (self._formula(x, inputs) for x in operands)
                sign = 1 if function is operator.add else -1
                return None if a is None or b is None else combine(a, b, sign)
            case Step(operator.floordiv | operator.rshift as function, (x, Literal(number))):
                if 0 < number < 64 and (a := self._formula(x, inputs)) is not None:
                    return self._quotient(a, 1 << number if function is operator.rshift else number)
        return None

    def _operation(self, value: Binary) -> Form:
        op, a, b = value.op, self._form(value.a), self._form(value.b)
        if not (op is Op.ADD or op is Op.SUB or op is Op.MUL):
            return self._binary(op, a, b, value.type)
        exact = self._exact(op, a, b)
        form = self._wrapped(exact, value.type)
        # What is exact in variables alone stays so, whatever is learnt later.
        if form is exact and self._is_settled(value.a) and self._is_settled(value.b):
            self._known[value] = form
        return form

    def _is_settled(self, value: Expr) -> bool:
        return isinstance(value, (Var, e.Const)) or value in self._known

    def _binary(self, op: Op, a: Form, b: Form, type_: Type) -> Form:
        if op in (Op.MIN, Op.MAX):
            # `max(n - 2, 0)` is the length of both `u[2:]` and `u[1:-1]`, however it is spelt.
            key = _key(op, a, b)
            self._known[key] = extreme = self._known.get(key) or self._extreme(op, a, b)
            return extreme
        (a_low, a_high), (b_low, b_high) = self._system.interval(a), self._system.interval(b)
        if op is Op.WRAP and b_low >= 0:
            index = self._system.symbol((min(a_low + b_low, 0), max(a_high, b_high)))
            self._known[_key(Op.WRAP, index, b)] = a
            if self._proves(scaled(b, -1), a):
                self._at_most({}, index)
            if self._proves(a, b, 1):
                self._at_most(index, b, gap=1)
            return index
        if op is Op.SHL and 0 <= b_low == b_high < type_.bits:
            return self._wrapped(scaled(a, 1 << b_low), type_)
        if op is Op.SHR and 0 <= b_low == b_high < type_.bits:
            return self._quotient(a, 1 << b_low)
        if op is Op.FLOORDIV and 0 < b_low == b_high:
            return self._quotient(a, b_low)
        if op is Op.SHR or (op is Op.FLOORDIV and b_low >= 0):
            return self._system.symbol((min(a_low, 0), max(a_high, 0)))
        if op is Op.MOD and b_low >= 0:
            remainder = self._system.symbol((0, b_high))
            self._at_most(remainder, b, gap=self._proves({}, b, 1))
            if a_low >= 0:
                self._at_most(remainder, a)
            return remainder
        if op is Op.AND and max(a_low, b_low) >= 0:
            bits = self._system.symbol((0, type_.limits[1]))
            for operand, low in ((a, a_low), (b, b_low)):
                if low >= 0:
                    self._at_most(bits, operand)
            return bits
        if op in (Op.OR, Op.XOR) and min(a_low, b_low) >= 0:
            return self._system.symbol((0, (1 << max(a_high, b_high).bit_length()) - 1))
        return self._system.symbol(type_.limits)

    def _exact(self, op: Op, a: Form, b: Form) -> Form:
        """Return a sum, difference or product in unbounded integers."""
        if op is not Op.MUL:
            return combine(a, b, 1 if op is Op.ADD else -1)
        for factor, other in ((a, b), (b, a)):
            if not factor.keys() - {ONE}:
                return scaled(other, factor.get(ONE, 0))
        key = _key(Op.MUL, a, b)
        if key not in self._known:
            corners = [x * y for x in self._system.interval(a) for y in self._system.interval(b)]
            symbol = self._system.symbol((min(corners), max(corners)))
            self._known[key] = self._known[_key(Op.MUL, b, a)] = symbol
        product: Form = self._known[key]
        return product

    def _fits(self, exact: Form, type_: Type) -> bool:
        (low, high), (least, greatest) = self._system.interval(exact), type_.limits
        above = low >= least or self._proves(constant(least), exact)
        return above and (high <= greatest or self._proves(exact, constant(greatest)))

    def _wrapped(self, exact: Form, type_: Type) -> Form:
        if self._fits(exact, type_):
            if len(exact) <= _MAX_TERMS:
                return exact
            (low, high), (least, greatest) = self._system.interval(exact), type_.limits
            return self._system.symbol((max(low, least), min(high, greatest)))
        key = type_, frozenset(exact.items())
        if key not in self._known:
            self._known[key] = self._system.symbol(type_.limits)
        wrapped: Form = self._known[key]
        return wrapped

    def _either(self, a: Form, b: Form) -> Form:
        ends = *self._system.interval(a), *self._system.interval(b)
        return self._system.symbol((min(ends), max(ends)), either=(a, b))

    def _extreme(self, op: Op, a: Form, b: Form) -> Form:
        pick = min if op is Op.MIN else max
        low, high = map(pick, self._system.interval(a), self._system.interval(b))
        result = self._system.symbol((low, high), either=(a, b))
        for operand in (a, b):
            sign = 1 if op is Op.MAX else -1
            self._system.assume(scaled(combine(result, operand, -1), sign), splits=0)
        return result

    def _quotient(self, a: Form, divisor: int) -> Form:
        low, high = self._system.interval(a)
        quotient = self._system.symbol((low // divisor, high // divisor))
        self._at_most(scaled(quotient, divisor), a)
        self._at_most(a, scaled(quotient, divisor), gap=1 - divisor)
        return quotient


def _key(op: Op, a: Form, b: Form) -> object:
    return op.value, frozenset(a.items()), frozenset(b.items())


def _distinct(a: Form, b: Form) -> object:
    return "distinct", frozenset(combine(a, b, -1).items())
