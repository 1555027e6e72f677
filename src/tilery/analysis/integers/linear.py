"""Index expressions as sums of terms, so that they can be compared and taken apart."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp
from tilery.ir.types import INDEX


def _wrapped(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


@dataclass(frozen=True)
class Linear:
    """`constant + sum(coefficient * term)`, modulo 2**64. No coefficient is 0."""

    terms: dict[Expr, int] = field(default_factory=dict)
    constant: int = 0

    @staticmethod
    def of(expr: Expr) -> Linear:
        match expr:
            case Const(value):
                return Linear({}, int(value))
            case Unary(UnaryOp.NEG, value):
                return Linear.of(value) * -1
            case Binary(Op.ADD, a, b):
                return Linear.of(a) + Linear.of(b)
            case Binary(Op.SUB, a, b):
                return Linear.of(a) - Linear.of(b)
            case Binary(Op.MUL, Const(factor), other) | Binary(Op.MUL, other, Const(factor)):
                return Linear.of(other) * int(factor)
        return Linear({expr: 1})

    def __add__(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return Linear(terms, self.constant + other.constant) * 1

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        scaled = ((term, _wrapped(old * factor)) for term, old in self.terms.items())
        return Linear({term: new for term, new in scaled if new}, _wrapped(self.constant * factor))

    def coefficient(self, term: Expr) -> int:
        return self.terms.get(term, 0)

    def expr(self) -> Expr:
        """Added terms come first, then subtracted ones, then the constant."""
        parts: list[tuple[Expr | None, int]] = [*self.terms.items()]
        parts += [(None, self.constant)] if self.constant else []
        parts.sort(key=lambda part: (part[1] < 0, False) if part[0] else (True, True))
        total: Expr | None = None
        for term, coefficient in parts:
            subtract = total is not None and INDEX.limits[0] < coefficient < 0
            size = Const(-coefficient if subtract else coefficient)
            value = (
                size if term is None else term if size.value == 1 else Binary(Op.MUL, term, size)
            )
            total = value if total is None else Binary(Op.SUB if subtract else Op.ADD, total, value)
        return total or Const(0)
