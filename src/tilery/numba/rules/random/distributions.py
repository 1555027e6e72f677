"""One draw from each distribution of `np.random`, where Numba's way or its checks are not NumPy's.

Its gamma and von Mises deviates are those of Python's `random`, so all that use them differ.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilery.frontend.core.operations import operation
from tilery.frontend.library.random import legacy_samplers
from tilery.frontend.library.random.legacy_samplers import legacy_draw
from tilery.frontend.library.random.sources import native, next_double
from tilery.numba.rules.random.standard import ThreadDraws
from tilery.numba.rules.random.twister import next_word

_BINOMIAL_WORDS = 32  # This is room for NumPy's `binomial_t`.


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _log(x: Any) -> Any:
    return native("log", np.float64, x)


def _log_of_rest(rng: Any) -> Any:
    return _log(1.0 - next_double(rng))


def random(rng: Any) -> Any:
    return next_double(rng)


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    return low + (high - low) * next_double(rng)


def triangular(rng: Any, left: Any, mode: Any, right: Any) -> Any:
    return left if left == right else ThreadDraws(rng).triangular(left, right, mode)


@operation()
def gamma(rng: Any, shape: Any, scale: Any = 1.0) -> Any:
    return float(ThreadDraws(rng).gammavariate(shape, scale))


def standard_gamma(rng: Any, shape: Any) -> Any:
    return gamma(rng, shape, 1.0)


def beta(rng: Any, a: Any, b: Any) -> Any:
    first = standard_gamma(rng, a)
    return first / (first + standard_gamma(rng, b)) if first else 0.0


def chisquare(rng: Any, df: Any) -> Any:
    return 2.0 * standard_gamma(rng, df / 2)


def f(rng: Any, dfnum: Any, dfden: Any) -> Any:
    return chisquare(rng, dfnum) * dfden / (chisquare(rng, dfden) * dfnum)


def standard_t(rng: Any, df: Any) -> Any:
    normal = legacy_draw(rng, "standard_normal", float)
    return math.sqrt(df / 2) * normal / math.sqrt(standard_gamma(rng, df / 2))


def noncentral_chisquare(rng: Any, df: Any, nonc: Any) -> Any:
    _require(not df <= 0, "df <= 0")
    _require(not nonc < 0, "nonc < 0")
    if nonc != nonc:
        return nonc
    if not df > 1:
        return chisquare(rng, df + 2 * poisson(rng, nonc / 2))
    central = chisquare(rng, df - 1)
    shifted = legacy_draw(rng, "standard_normal", float) + math.sqrt(nonc)
    return central + shifted * shifted


def pareto(rng: Any, a: Any) -> Any:
    return ThreadDraws(rng).paretovariate(a) - 1


def vonmises(rng: Any, mu: Any, kappa: Any) -> Any:
    return ThreadDraws(rng).vonmisesvariate(mu, kappa)


def power(rng: Any, a: Any) -> Any:
    _require(not a <= 0, "power(): a <= 0")
    return legacy_draw(rng, "power", float, a)


def rayleigh(rng: Any, scale: Any = 1.0) -> Any:
    _require(not scale <= 0, "rayleigh(): scale <= 0")
    return scale * np.sqrt(-2.0 * _log_of_rest(rng))


def wald(rng: Any, mean: Any, scale: Any) -> Any:
    _require(not mean <= 0, "wald(): mean <= 0")
    _require(not scale <= 0, "wald(): scale <= 0")
    return legacy_draw(rng, "wald", float, mean, scale)


# The rest give integers.


def below(rng: Any, count: int) -> int:
    """Draw from `range(count)`, by rejection of as many low bits as it takes."""
    mask = np.int64(count - 1)
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift
    while mask:
        drawn = np.int64(next_word(rng))
        if mask >> 32:
            drawn = drawn << 32 | next_word(rng)
        if drawn & mask < count:
            return int(drawn & mask)
    return 0


def poisson(rng: Any, lam: Any = 1.0) -> Any:
    _require(lam >= 0, "poisson(): lambda < 0")
    return legacy_draw(rng, "poisson", int, lam)


@operation()
def binomial(rng: Any, n: int, p: Any) -> Any:
    _require(n >= 0, "binomial(): n <= 0")
    _require(0 <= p <= 1, "binomial(): p outside of [0, 1]")
    if (lesser := p if p <= 0.5 else 1.0 - p) == 0:
        count = 0
    elif lesser * n <= legacy_samplers.MAX_INVERTED_MEAN:
        count = legacy_samplers.binomial_by_inversion(rng, n, lesser)
    else:
        count = native("random_binomial_btpe", int, rng, n, lesser, np.zeros(_BINOMIAL_WORDS))
    return count if p <= 0.5 else n - count


def negative_binomial(rng: Any, n: Any, p: Any) -> Any:
    _require(not n <= 0, "negative_binomial(): n <= 0")
    _require(not (p < 0 or p > 1), "negative_binomial(): p outside of [0, 1]")
    return poisson(rng, gamma(rng, n, (1.0 - p) / p))


def geometric(rng: Any, p: Any) -> Any:
    _require(0 < p <= 1, "geometric(): p outside of (0, 1]")
    if p >= 1 / 3:
        return native("random_geometric_search", int, rng, p)
    return np.ceil(_log_of_rest(rng) / _log(1.0 - p)).astype(np.int64)


def hypergeometric(rng: Any, ngood: int, nbad: int, nsample: int) -> Any:
    hits = legacy_samplers.hits_one_by_one(rng, min(ngood, nbad), max(ngood, nbad), nsample)
    return nsample - hits if ngood > nbad else hits


def logseries(rng: Any, p: Any) -> Any:
    _require(0 < p <= 1, "logseries(): p outside of (0, 1]")
    return legacy_draw(rng, "logseries", int, p)


def zipf(rng: Any, a: Any) -> Any:
    _require(a > 1, "zipf(): a <= 1")
    return legacy_draw(rng, "zipf", int, a)


REAL: tuple[Any, ...] = (
    *(random, uniform, triangular, gamma, standard_gamma, beta, chisquare, f, standard_t),
    *(noncentral_chisquare, pareto, vonmises, power, rayleigh, wald),
)
WHOLE: tuple[Any, ...] = (
    *(poisson, binomial, negative_binomial, geometric, hypergeometric, logseries, zipf),
)
