"""Associative operations, and how the invocations of a workgroup apply one together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilery.analysis.reductions import identity
from tilery.ir.build import add, and_, eq, le, lt, neg, select, shl, sub
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Select
from tilery.ir.grids import LOCAL, Barrier
from tilery.schedule.gpu.recurrences import Recurrence
from tilery.schedule.gpu.teams import Teams
from tilery.schedule.gpu.writer import Writer, at

Values = Sequence[Expr]

_EXACT = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX})


@dataclass(frozen=True)
class Monoid:
    """An associative operation on tuples of scalars, with one iteration's operand."""

    neutral: Values
    term: Values
    combine: Callable[[Values, Values], Values]  # It takes the earlier operand first.
    commutes: bool = True

    def cells(self, code: Writer) -> list[Load]:
        return [code.cell("partial", value) for value in self.neutral]

    def accumulate(self, code: Writer, cells: Sequence[Load], values: Values) -> None:
        code.assign_all(cells, self.combine(cells, [code.let("operand", x) for x in values]))

    def total(self, code: Writer, cells: Sequence[Load], teams: Teams) -> Values:
        """Combine the cells of each team's lanes. Every lane gets the result."""
        own = [cell.buffer for cell in cells]
        code.emit(*teams.combined(own, self.combine, code.names, commutes=self.commutes))
        return cells


def product_of(monoids: Sequence[Monoid]) -> Monoid:
    """Return the operation that applies each of these to its own part of a tuple."""

    def combine(a: Values, b: Values) -> Values:
        out: list[Expr] = []
        for monoid in monoids:
            part = slice(len(out), len(out) + len(monoid.neutral))
            out += monoid.combine(a[part], b[part])
        return out

    neutral, term = [x for m in monoids for x in m.neutral], [x for m in monoids for x in m.term]
    return Monoid(neutral, term, combine, all(monoid.commutes for monoid in monoids))


class Fold(NamedTuple):
    """An update of the form `cell = op(cell, term)`."""

    op: Op
    term: Expr

    def monoid(self) -> Monoid:
        # Python's min and max keep the first of two zeros.
        commutes = not (self.term.type.is_float and self.op in (Op.MIN, Op.MAX))
        neutral = identity(self.op, self.term.type)
        return Monoid([neutral], [self.term], lambda a, b: [Binary(self.op, a[0], b[0])], commutes)


def as_fold(recurrence: Recurrence, cell: Buffer) -> Fold | None:
    """Return a cell's update as an associative operation, or None if it is none."""
    ops: set[Op] = set()

    def term_of(update: Expr) -> Callable[[Op], Expr] | None:
        """Return what gives the term, once the operator is known."""
        if update == Load(cell):
            return lambda op: identity(op, cell.type)
        if step := _as_step(recurrence, update):
            op, rest, term = step
            ops.add(op)
            if rest == Load(cell):
                return lambda op: term
            earlier = term_of(rest)
            return (lambda op: Binary(op, earlier(op), term)) if earlier else None
        if isinstance(update, Select) and recurrence.is_free(test := update.condition):
            then, otherwise = term_of(update.then), term_of(update.otherwise)
            if then and otherwise:
                return lambda op: select(test, then(op), otherwise(op))
        return None

    found = term_of(recurrence.update(cell))
    if not found or len(ops) != 1:
        return None
    (op,) = ops
    return Fold(op, found(op))


def _as_step(recurrence: Recurrence, update: Expr) -> tuple[Op, Expr, Expr] | None:
    """Return an associative operator, its operand that needs the state, and its other one."""
    match update:
        case Select(test, new, old) if test in (lt(old, new), lt(new, old)):
            update = Binary(Op.MAX if test == lt(old, new) else Op.MIN, old, new)
        case Select(test, new, old) if new.type.is_integer and test in (le(old, new), le(new, old)):
            update = Binary(Op.MAX if test == le(old, new) else Op.MIN, old, new)
        case Binary(Op.SUB, rest, term, relaxed) if recurrence.is_free(term):
            update = Binary(Op.ADD, rest, neg(term), relaxed)
    if not isinstance(update, Binary):
        return None
    op, a, b = update.op, update.a, update.b
    if recurrence.is_free(a) == recurrence.is_free(b):
        return None
    rest, term = (b, a) if recurrence.is_free(a) else (a, b)
    if not a.type.is_float:
        return (op, rest, term) if op in _EXACT else None
    if op in (Op.MIN, Op.MAX):  # They pass over a NaN only in their second operand.
        number = select(eq(term, term), term, identity(op, term.type))
        return (op, rest, number) if rest is a else None
    is_exact = op in (Op.MINIMUM, Op.MAXIMUM)
    return (op, rest, term) if is_exact or (update.relaxed and op in (Op.ADD, Op.MUL)) else None


class LaneScan:
    """Scans the values of each run of `2 ** bits` invocations, as Hillis and Steele do."""

    def __init__(self, code: Writer, monoid: Monoid, size: int, bits: Expr) -> None:
        self._code, self._monoid, self._bits = code, monoid, bits
        self._planes = [code.shared("partials", x.type, 2, size) for x in monoid.neutral]
        self._lanes = code.let("lanes", shl(1, bits))
        self._lane = code.let("lane", and_(LOCAL, sub(self._lanes, 1)))

    def run(self, own: Sequence[Load]) -> None:
        """Scan these cells. A barrier must lie between the last use of one run and the next."""
        code = self._code
        code.assign_all(at(self._planes, 0, LOCAL), own)
        with code.loop("level", self._bits) as level:
            code.emit(Barrier())
            with code.when(le(distance := shl(1, level), self._lane)):
                earlier = at(self._planes, and_(level, 1), sub(LOCAL, distance))
                code.assign_all(own, self._monoid.combine(earlier, own))
            code.assign_all(at(self._planes, and_(add(level, 1), 1), LOCAL), own)
        code.emit(Barrier())

    def add_earlier_lanes(self, cells: Sequence[Load]) -> None:
        with self._code.when(lt(0, self._lane)):
            self._monoid.accumulate(self._code, cells, self._result(sub(LOCAL, 1)))

    @property
    def total(self) -> Values:
        return self._result(add(sub(LOCAL, self._lane), sub(self._lanes, 1)))

    def _result(self, invocation: Expr) -> Values:
        return at(self._planes, and_(self._bits, 1), invocation)
