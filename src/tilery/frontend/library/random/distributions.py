"""The distributions of one number that `Generator` and `np.random` share, with their parameters.

Each checks what NumPy's method does, and then draws by the sampler of its name.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.legacy_samplers import legacy_draw
from tilery.frontend.library.random.sampling import real, sample
from tilery.frontend.library.random.sources import binomial_setup, is_legacy, native

_MAX_POISSON_MEAN = float(np.iinfo(np.int64).max - np.sqrt(np.iinfo(np.int64).max) * 10)
_MAX_URN = 10**9


def _draws(rng: Any, name: str, cls: type, size: Any, *parameters: Any) -> Any:
    def draw(*x: Any) -> Any:
        if is_legacy(rng):
            return legacy_draw(rng, name, cls, *x)
        if name == "binomial":
            return native("random_binomial", int, rng, x[1], x[0], binomial_setup())
        return native("random_" + name, cls, rng, *x)

    return sample(size, cls, draw, *parameters)


def floats(rng: Any, name: str, size: Any, *parameters: Any) -> Any:
    return _draws(rng, name, float, size, *parameters)


def _require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def _not_negative(parameter: Any, name: str) -> Any:
    value = real(parameter)
    _require(~np.signbit(value) | (value != value), name + " < 0")
    return value


def _positive(parameter: Any, name: str) -> Any:
    value = real(parameter)
    _require((value > 0) | (value != value), name + " <= 0")
    return value


def probability(p: Any, has_zero: bool, has_one: bool) -> Any:
    value = real(p)
    holds = (value >= 0 if has_zero else value > 0) & (value <= 1 if has_one else value < 1)
    _require(holds, "p is out of range, or is NaN")
    return value


def count(parameter: Any, name: str) -> Any:
    value = np.asarray(parameter)
    if not np.can_cast(value.dtype, np.int64):
        unsupported("a count that is not an integer")
    _require(value >= 0, name + " < 0")
    return value.astype(np.int64) if value.ndim else int(value)


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = real(high) - real(low)
    if not np.all(np.isfinite(width)):
        raise OverflowError("Range exceeds valid bounds")
    checked = width if is_legacy(rng) else _not_negative(width, "high - low")
    return floats(rng, "uniform", size, real(low), checked)


def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "normal", size, real(loc), _not_negative(scale, "scale"))


def laplace(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "laplace", size, real(loc), _not_negative(scale, "scale"))


def gumbel(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "gumbel", size, real(loc), _not_negative(scale, "scale"))


def logistic(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "logistic", size, real(loc), _not_negative(scale, "scale"))


def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "lognormal", size, real(mean), _not_negative(sigma, "sigma"))


def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "exponential", size, _not_negative(scale, "scale"))


def rayleigh(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "rayleigh", size, _not_negative(scale, "scale"))


def standard_cauchy(rng: Any, size: Any = None) -> Any:
    return floats(rng, "standard_cauchy", size)


def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    return floats(rng, "standard_gamma", size, _not_negative(shape, "shape"))


def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "gamma", size, _not_negative(shape, "shape"), _not_negative(scale, "scale"))


def beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    return floats(rng, "beta", size, _positive(a, "a"), _positive(b, "b"))


def chisquare(rng: Any, df: Any, size: Any = None) -> Any:
    return floats(rng, "chisquare", size, _positive(df, "df"))


def standard_t(rng: Any, df: Any, size: Any = None) -> Any:
    return floats(rng, "standard_t", size, _positive(df, "df"))


def f(rng: Any, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    return floats(rng, "f", size, _positive(dfnum, "dfnum"), _positive(dfden, "dfden"))


def noncentral_chisquare(rng: Any, df: Any, nonc: Any, size: Any = None) -> Any:
    parameters = _positive(df, "df"), _not_negative(nonc, "nonc")
    return floats(rng, "noncentral_chisquare", size, *parameters)


def noncentral_f(rng: Any, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
    freedoms = _positive(dfnum, "dfnum"), _positive(dfden, "dfden")
    return floats(rng, "noncentral_f", size, *freedoms, _not_negative(nonc, "nonc"))


def pareto(rng: Any, a: Any, size: Any = None) -> Any:
    return floats(rng, "pareto", size, _positive(a, "a"))


def power(rng: Any, a: Any, size: Any = None) -> Any:
    return floats(rng, "power", size, _positive(a, "a"))


def weibull(rng: Any, a: Any, size: Any = None) -> Any:
    return floats(rng, "weibull", size, _not_negative(a, "a"))


def wald(rng: Any, mean: Any, scale: Any, size: Any = None) -> Any:
    return floats(rng, "wald", size, _positive(mean, "mean"), _positive(scale, "scale"))


def vonmises(rng: Any, mu: Any, kappa: Any, size: Any = None) -> Any:
    return floats(rng, "vonmises", size, real(mu), _not_negative(kappa, "kappa"))


def triangular(rng: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    low, peak, high = real(left), real(mode), real(right)
    if np.any(low > peak) or np.any(peak > high) or np.any(low == high):
        raise ValueError("left <= mode <= right and left < right must hold")
    return floats(rng, "triangular", size, low, peak, high)


def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    mean = real(lam)
    _require((mean >= 0) & (mean <= _MAX_POISSON_MEAN), "lam is negative, NaN or too large")
    return _draws(rng, "poisson", int, size, mean)


def binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    return _draws(rng, "binomial", int, size, count(n, "n"), probability(p, True, True))


def negative_binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    successes, chance = _positive(n, "n"), probability(p, is_legacy(rng), True)
    if not is_legacy(rng):
        _require(successes == successes, "n must not be NaN")
        if np.any(
            (1 - chance) / chance * (successes + 10 * np.sqrt(successes)) > _MAX_POISSON_MEAN
        ):
            raise ValueError("n too large or p too small")
    return _draws(rng, "negative_binomial", int, size, successes, chance)


def geometric(rng: Any, p: Any, size: Any = None) -> Any:
    return _draws(rng, "geometric", int, size, probability(p, False, True))


def logseries(rng: Any, p: Any, size: Any = None) -> Any:
    return _draws(rng, "logseries", int, size, probability(p, True, False))


def zipf(rng: Any, a: Any, size: Any = None) -> Any:
    _require(real(a) > 1, "a <= 1 or a is NaN")
    return _draws(rng, "zipf", int, size, real(a))


def hypergeometric(rng: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    good, bad, taken = count(ngood, "ngood"), count(nbad, "nbad"), count(nsample, "nsample")
    if is_legacy(rng):
        _require(taken > 0, "nsample < 1")
    elif np.any(good >= _MAX_URN) or np.any(bad >= _MAX_URN):
        raise ValueError("both ngood and nbad must be less than 1000000000")
    _require(good + bad >= taken, "ngood + nbad < nsample")
    return _draws(rng, "hypergeometric", int, size, good, bad, taken)


DISTRIBUTIONS = (
    *(uniform, normal, laplace, gumbel, logistic, lognormal, exponential, rayleigh),
    *(standard_cauchy, standard_gamma, gamma, beta, chisquare, standard_t, f),
    *(noncentral_chisquare, noncentral_f, pareto, power, weibull, wald, vonmises, triangular),
    *(poisson, binomial, negative_binomial, geometric, logseries, zipf, hypergeometric),
)
