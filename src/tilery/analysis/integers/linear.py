"""Puts indices in normal form: a sum of terms, which can be compared and taken apart."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp

_HALF = 1 << 63


@dataclass(frozen=True, slots=True)
class Linear:
    """Stands for `constant + sum(coefficient * term)`, modulo 2**64. No coefficient is 0."""

    terms: dict[Expr, int] = field(default_factory=dict)
    constant: int = 0

    @staticmethod
    def of(expr: Expr) -> Linear:
        """Return the normal form. Whatever is not a sum or a constant multiple is a term."""
        terms: dict[Expr, int] = {}
        return _reduced(terms, _gather(expr, 1, terms))

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return _reduced(terms, self.constant + other.constant)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        terms = {term: coefficient * factor for term, coefficient in self.terms.items()}
        return _reduced(terms, self.constant * factor)

    def coefficient(self, term: Expr) -> int:
        return self.terms.get(term, 0)

    def expr(self) -> Expr:
        """Return the added terms, then the subtracted ones, then the constant."""
        parts: list[tuple[Expr | None, int]] = [x for x in self.terms.items() if x[1] > 0]
        parts += [x for x in self.terms.items() if x[1] < 0]
        if self.constant:
            parts.append((None, self.constant))
        total: Expr | None = None
        for term, coefficient in parts:
            subtract = total is not None and -_HALF < coefficient < 0
            size = -coefficient if subtract else coefficient
            if term is None:
                value: Expr = Const(size)
            else:
                value = term if size == 1 else Binary(Op.MUL, term, Const(size))
            total = value if total is None else Binary(Op.SUB if subtract else Op.ADD, total, value)
        return total or Const(0)


def constant_multiple(expr: Binary) -> tuple[Expr, int] | None:
    """Return the operand and the factor, if the operation multiplies by a constant."""
    op, a, b = expr.op, expr.a, expr.b
    if op is Op.MUL and isinstance(a, Const):
        return b, int(a.value)
    if op is Op.MUL and isinstance(b, Const):
        return a, int(b.value)
    if op is Op.SHL and isinstance(b, Const) and 0 <= b.value < 63:
        return a, 1 << int(b.value)
    return None


def _gather(expr: Expr, factor: int, terms: dict[Expr, int]) -> int:
    """Add the terms of `factor * expr` to `terms`, and return its constant."""
    if isinstance(expr, Binary):
        if (op := expr.op) is Op.ADD or op is Op.SUB:
            first = _gather(expr.a, factor, terms)
            return first + _gather(expr.b, factor if op is Op.ADD else -factor, terms)
        if multiple := constant_multiple(expr):
            return _gather(multiple[0], factor * multiple[1], terms)
    elif isinstance(expr, Const):
        return factor * int(expr.value)
    elif isinstance(expr, Unary) and expr.op is UnaryOp.NEG:
        return _gather(expr.value, -factor, terms)
    terms[expr] = terms.get(expr, 0) + factor
    return 0


def _reduced(terms: dict[Expr, int], constant: int) -> Linear:
    wrapped = {x: new for x, old in terms.items() if (new := (old + _HALF) % (2 * _HALF) - _HALF)}
    return Linear(wrapped, (constant + _HALF) % (2 * _HALF) - _HALF)
