"""Computes `math.gamma` and `math.lgamma`, which are not the C library's in Python.

Python uses Lanczos's approximation. With t = x + g - 1/2 and a rational function L,

    gamma(x) = L(x) t^(x - 1/2) / e^t

Its error is several ULP, and far more near the zeros of `lgamma`. So the steps here round where
Python's do, and use the same C functions.
"""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tilery.mathlib.values import Symbolic, from_libm, rarely, where

_G = 6.02468004077673
# The coefficients of L rise from the constant term. Its denominator is x (x + 1) ... (x + 11).
_NUMERATOR = (
    *(23531376880.41076, 42919803642.6491, 35711959237.35567, 17921034426.03721),
    *(6039542586.352028, 1439720407.3117216, 248874557.86205417, 31426415.585400194),
    *(2876370.6289353725, 186056.26539522348, 8071.672002365816, 210.82427775157936),
    2.5066282746310002,
)
_DENOMINATOR = tuple(map(float, np.poly(-np.arange(12))[::-1]))
_LAST_EXACT = 23  # No later factorial fits a float64.
_TINY = 1e-20  # Below this, gamma(x) is 1 / x.
_SATURATED = 200  # Beyond this, every result is zero or infinite.


def tgamma(x: Symbolic) -> Symbolic:
    size = abs(x).at_most(_SATURATED)
    t, lanczos = size + (_G - 0.5), _lanczos(size)
    excess = where(size > _G - 0.5, (t - size) - (_G - 0.5), (t - (_G - 0.5)) - size) * _G / t
    growth = from_libm("exp", t)
    is_halved = size >= 140  # The whole power would overflow.
    power = from_libm("pow", t, where(is_halved, size / 2 - 0.25, size - 0.5))
    again = where(is_halved, power, x.like(1))
    ratio = lanczos / growth
    result = (ratio + excess * ratio) * power * again

    def reflected() -> list[Symbolic]:
        ratio = -math.pi / _sin_pi(abs(x)) / size * growth / lanczos
        result = (ratio - excess * ratio) / power / again
        return [where(x.floor().equals(x), math.nan, result)]

    def factorial() -> list[Symbolic]:
        factors = (where(x > k, k, x.like(1)) for k in range(2, _LAST_EXACT))
        return [reduce(Symbolic.__mul__, factors)]

    (result,) = rarely(x < 0, [result], reflected)
    (result,) = rarely(x.floor().equals(x) & (x > 0) & (x <= _LAST_EXACT), [result], factorial)
    return where(size < _TINY, 1 / x, result)


def lgamma(x: Symbolic) -> Symbolic:
    size = abs(x)
    result = (_log(_lanczos(size)) - _G) + (size - 0.5) * (_log(size + _G - 0.5) - 1)

    def reflected() -> list[Symbolic]:
        return [math.log(math.pi) - _log(abs(_sin_pi(size))) - _log(size) - result]

    (whole,) = rarely(x < 0, [result], reflected)
    (whole,) = rarely(size < _TINY, [whole], lambda: [-_log(size)])
    return where(size.equals(math.inf), math.inf, where(x.equals(1) | x.equals(2), 0, whole))


def _log(x: Symbolic) -> Symbolic:
    return from_libm("log", x)


def _lanczos(x: Symbolic) -> Symbolic:
    """Return L(x). From 5 on, its two polynomials are taken in 1 / x, lest they overflow."""

    def in_x(terms: tuple[float, ...]) -> Symbolic:
        return reduce(lambda total, term: total * x + term, terms[-2::-1], x.like(terms[-1]))

    def in_inverse(terms: tuple[float, ...]) -> Symbolic:
        return reduce(lambda total, term: total / x + term, terms[1:], x.like(terms[0]))

    small = in_x(_NUMERATOR) / in_x(_DENOMINATOR)
    return rarely(x >= 5, [small], lambda: [in_inverse(_NUMERATOR) / in_inverse(_DENOMINATOR)])[0]


def _sin_pi(x: Symbolic) -> Symbolic:
    """Return sin(pi x) for a positive x, from the nearest multiple of a quarter turn."""
    turn = x - (x * 0.5).floor() * 2
    quarters = where(turn < 0.25, 0, (turn * 2 + 0.5).floor())
    rest = (turn - quarters * 0.5) * math.pi
    is_odd = quarters.equals(1) | quarters.equals(3)
    result = where(is_odd, from_libm("cos", rest), from_libm("sin", rest))
    return where(quarters.equals(2) | quarters.equals(3), -result, result)
