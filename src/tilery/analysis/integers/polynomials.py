"""Multiplies and divides sums in the normal form, so that `i * m + j` can be split at `m`.

A polynomial is a `Linear` whose terms are monomials: products of factors, in one fixed order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from math import gcd

from tilery.analysis.integers.linear import Linear
from tilery.ir.build import mul
from tilery.ir.expressions import Binary, Expr, Op

_Monomial = tuple[list[Expr], int]  # Its factors in order, and its coefficient.


def multiply(a: Linear, b: Linear) -> Linear:
    return _sum((f + g, x * y) for f, x in _monomials(a) for g, y in _monomials(b))


def divide(dividend: Linear, divisor: Linear) -> tuple[Linear, Linear]:
    """Return a quotient, and a remainder with no term that the divisor's leading term divides."""
    leading, scale = _monomials(divisor)[0]
    for factors, coefficient in _monomials(dividend):
        if (rest := _without(factors, leading)) is not None and coefficient % scale == 0:
            step = _sum([(rest, coefficient // scale)])
            quotient, remainder = divide(dividend - multiply(step, divisor), divisor)
            return step + quotient, remainder
    return Linear(), dividend


def degree(polynomial: Linear) -> int:
    return max((len(list(_factors(term))) for term in polynomial.terms), default=0)


def content(polynomial: Linear) -> int:
    """Return the coefficients' greatest common divisor, with the sign of the leading one."""
    common = gcd(polynomial.constant, *polynomial.terms.values())
    return -common if _monomials(polynomial)[0][1] < 0 else common


def cofactor(polynomial: Linear, factor: Expr) -> Linear:
    """Return what the factor is multiplied by, in the terms that have it."""
    pairs = ((_without(factors, [factor]), x) for factors, x in _monomials(polynomial))
    return _sum((rest, x) for rest, x in pairs if rest is not None)


def _monomials(polynomial: Linear) -> list[_Monomial]:
    """Return them with the leading one first, in an order that multiplication preserves."""
    found = [(sorted(_factors(term), key=repr), x) for term, x in polynomial.terms.items()]
    found.sort(key=lambda monomial: (-len(monomial[0]), [*map(repr, monomial[0])]))
    return [*found, ([], polynomial.constant)] if polynomial.constant else found


def _factors(term: Expr) -> Iterator[Expr]:
    if isinstance(term, Binary) and term.op is Op.MUL:
        yield from _factors(term.a)
        yield from _factors(term.b)
    else:
        yield term


def _sum(monomials: Iterable[_Monomial]) -> Linear:
    total = Linear()
    for factors, coefficient in monomials:
        one = Linear({reduce(mul, sorted(factors, key=repr)): 1}) if factors else Linear({}, 1)
        total += one * coefficient
    return total


def _without(factors: list[Expr], divisors: list[Expr]) -> list[Expr] | None:
    rest = list(factors)
    for divisor in divisors:
        if divisor not in rest:
            return None
        rest.remove(divisor)
    return rest
