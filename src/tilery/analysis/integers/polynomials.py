"""Index expressions multiplied out, so that one can be divided by another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import gcd

from tilery.analysis.integers.linear import Linear
from tilery.ir.build import mul
from tilery.ir.expressions import Const, Expr

Monomial = tuple[int, ...]  # the numbers of its factors, in rising order


@dataclass(frozen=True)
class Polynomial:
    """The leading term comes first. No coefficient is 0."""

    terms: tuple[tuple[Monomial, int], ...] = ()

    @staticmethod
    def of(terms: Iterable[tuple[Iterable[int], int]]) -> Polynomial:
        sums: dict[Monomial, int] = {}
        for factors, coefficient in terms:
            monomial = tuple(sorted(factors))
            sums[monomial] = sums.get(monomial, 0) + coefficient
        order = sorted(sums, key=lambda monomial: (-len(monomial), monomial))
        return Polynomial(tuple((monomial, sums[monomial]) for monomial in order if sums[monomial]))

    @staticmethod
    def constant(value: int) -> Polynomial:
        return Polynomial.of([((), value)])

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *other.terms])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * Polynomial.constant(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of((a + b, x * y) for a, x in self.terms for b, y in other.terms)

    def __divmod__(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """What remains has no term that the divisor's leading term divides."""
        leading, scale = divisor.terms[0]
        for monomial, coefficient in self.terms:
            if (rest := _without(monomial, leading)) is not None and coefficient % scale == 0:
                step = Polynomial.of([(rest, coefficient // scale)])
                quotient, remainder = divmod(self - step * divisor, divisor)
                return step + quotient, remainder
        return Polynomial(), self

    @property
    def degree(self) -> int:
        return len(self.terms[0][0]) if self.terms else 0

    @property
    def content(self) -> int:
        """The coefficients' greatest common divisor, with the sign of the leading one."""
        common = gcd(*(coefficient for _, coefficient in self.terms))
        return -common if self.terms[0][1] < 0 else common

    def coefficient(self, factor: int) -> Polynomial:
        pairs = ((_without(monomial, (factor,)), x) for monomial, x in self.terms)
        return Polynomial.of((rest, x) for rest, x in pairs if rest is not None)

    def expr(self, factors: Sequence[Expr]) -> Expr:
        total = Linear()
        for monomial, coefficient in self.terms:
            product = reduce(mul, (factors[n] for n in monomial)) if monomial else Const(1)
            total += Linear.of(product) * coefficient
        return total.expr()


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)
