"""The samplers behind the functions of `np.random` and `RandomState`, in the compiled subset.

NumPy exports the C functions of `Generator` alone. Where the older algorithm differs, it is written
here; NumPy has promised never to change it. For any other, NumPy's own function is called.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import operation
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.numpy_traits import fuses_normals, shares_large_binomials
from tilery.frontend.library.random.methods import call_method
from tilery.frontend.library.random.sources import (
    binomial_setup,
    native,
    next_double,
    spare,
    take_spare,
)
from tilery.frontend.library.scalars.intrinsics import fma

FUSES_SQUARES, FUSES_SCALING = fuses_normals(
    lambda count: np.random.RandomState(0).normal(0.1, 0.7, count).tolist()
)
_UNCHANGED = ("uniform", "laplace", "gumbel", "logistic", "triangular", "poisson")
MAX_INVERTED_MEAN = 30.0
_MIN_CONCENTRATION, _MIN_EXACT_CONCENTRATION = 1e-8, 1e-5
_MAX_ONE_BY_ONE = 10  # A hypergeometric sample of up to this size is drawn item by item.
_HAT_SLOPE, _HAT_WIDTH = 1.7155277699214135, 0.8989161620588988  # 2 sqrt(2/e), 3 - 2 sqrt(3/e)


def legacy_draw(rng: Any, name: str, cls: type, *parameters: Any) -> Any:
    """Return one draw from the distribution of this name."""


@implements(legacy_draw)
def _legacy_draw(b: Builder, rng: Value, name: Static, cls: Static, *parameters: Value) -> Value:
    if name.value in _UNCHANGED:
        return call(b, native, constant(f"random_{name.value}"), cls, rng, *parameters)
    if name.value not in _SAMPLERS:
        b.refuse(f"np.random.{name.value}() cannot be compiled with these arguments", SEE_DOCS)
    return call(b, cls.value, call(b, _SAMPLERS[name.value], rng, *parameters))


# These are the C library's functions, whose last bits NumPy's results have. They return NumPy's
# floats, so that arithmetic on them raises nothing, as in C.
def _log(x: Any) -> Any:
    return native("log", np.float64, x)


def _exp(x: Any) -> Any:
    return native("exp", np.float64, x)


def _root(x: Any, degree: Any) -> Any:
    return native("pow", np.float64, x, 1.0 / np.float64(degree))


def _standard_normal(rng: Any) -> Any:
    """Draw by Marsaglia's polar method, which gives two deviates at a time."""
    if spare(rng)[0]:
        return np.float64(take_spare(rng))
    while True:
        x, y = 2.0 * next_double(rng) - 1.0, 2.0 * next_double(rng) - 1.0
        square = np.float64(fma(x, x, y * y)) if FUSES_SQUARES else x * x + y * y
        if 0 < square < 1:
            factor = np.sqrt(-2.0 * _log(square) / square)
            spare(rng)[0], spare(rng)[1] = 1, factor * x
            return factor * y


def _normal(rng: Any, mean: Any, deviation: Any) -> Any:
    if FUSES_SCALING:
        return fma(deviation, _standard_normal(rng), mean)
    return mean + deviation * _standard_normal(rng)


def _lognormal(rng: Any, mean: Any, deviation: Any) -> Any:
    return _exp(_normal(rng, mean, deviation))


def _standard_exponential(rng: Any) -> Any:
    return -_log(1.0 - next_double(rng))


def _exponential(rng: Any, scale: Any) -> Any:
    return scale * _standard_exponential(rng)


def _standard_cauchy(rng: Any) -> Any:
    return _standard_normal(rng) / _standard_normal(rng)


def _pareto(rng: Any, a: Any) -> Any:
    return _exp(_standard_exponential(rng) / a) - 1


def _weibull(rng: Any, a: Any) -> Any:
    return _root(_standard_exponential(rng), a) if a else np.float64(0)


def _power(rng: Any, a: Any) -> Any:
    return _root(1 - _exp(-_standard_exponential(rng)), a)


def _rayleigh(rng: Any, scale: Any) -> Any:
    return scale * np.sqrt(-2.0 * native("log1p", np.float64, -next_double(rng)))


def _gamma_below_one(rng: Any, shape: Any) -> Any:
    """Draw by rejection from a power near 0 and an exponential tail."""
    while True:
        u, bound = next_double(rng), _standard_exponential(rng)
        if u > 1.0 - shape:
            tail = -_log((1 - u) / shape)
            u, bound = 1.0 - shape + shape * tail, bound + tail
        if (x := _root(u, shape)) <= bound:
            return x


@operation()
def _standard_gamma(rng: Any, shape: Any) -> Any:
    """Draw by Marsaglia and Tsang's method, if the shape is above 1."""
    if shape == 0:
        return np.float64(0)
    if shape <= 1:
        return _standard_exponential(rng) if shape == 1 else _gamma_below_one(rng, shape)
    centre = np.float64(shape) - 1 / 3
    spread = 1 / np.sqrt(9 * centre)
    while True:
        z = _standard_normal(rng)
        if (base := 1.0 + spread * z) <= 0:
            continue
        cube, u = base * base * base, next_double(rng)
        if u < 1.0 - 0.0331 * (z * z) * (z * z):
            return centre * cube
        if _log(u) < 0.5 * z * z + centre * (1.0 - cube + _log(cube)):
            return centre * cube


def _gamma(rng: Any, shape: Any, scale: Any) -> Any:
    return scale * _standard_gamma(rng, shape)


def _chisquare(rng: Any, df: Any) -> Any:
    return 2.0 * _standard_gamma(rng, df / 2)


def _f(rng: Any, dfnum: Any, dfden: Any) -> Any:
    return _chisquare(rng, dfnum) * dfden / (_chisquare(rng, dfden) * dfnum)


def _standard_t(rng: Any, df: Any) -> Any:
    return np.sqrt(df / 2) * _standard_normal(rng) / np.sqrt(_standard_gamma(rng, df / 2))


def _beta(rng: Any, a: Any, b: Any) -> Any:
    """Draw by Jöhnk's method, or else as a ratio of gamma deviates."""
    if not (a <= 1 and b <= 1):
        first = _standard_gamma(rng, a)
        return first / (first + _standard_gamma(rng, b))
    while True:
        u, v = next_double(rng), next_double(rng)
        x, y = _root(u, a), _root(v, b)
        if 0 < x + y <= 1:
            return x / (x + y)
        if x + y == 0:  # Both have underflowed, so their logarithms are used.
            x, y = _log(u) / a, _log(v) / b
            largest = x if x > y else y
            return _exp(x - largest - _log(_exp(x - largest) + _exp(y - largest)))


def _noncentral_chisquare(rng: Any, df: Any, nonc: Any) -> Any:
    if nonc != 0 and df > 1:
        central = _chisquare(rng, df - 1)
        shifted = _standard_normal(rng) + np.sqrt(nonc)
        return central + shifted * shifted
    drawn = _chisquare(rng, df + 2 * native("random_poisson", int, rng, nonc / 2))
    return drawn if nonc == nonc else np.float64(nonc)


def _noncentral_f(rng: Any, dfnum: Any, dfden: Any, nonc: Any) -> Any:
    return _noncentral_chisquare(rng, dfnum, nonc) * dfden / (_chisquare(rng, dfden) * dfnum)


def _wald(rng: Any, mean: Any, scale: Any) -> Any:
    """Draw by Michael, Schucany and Haas's choice between two roots."""
    z = _standard_normal(rng)
    y = mean * z * z
    root = mean + mean / (2 * scale) * (y - np.sqrt(4 * scale * y + y * y))
    return root if next_double(rng) <= mean / (mean + root) else mean * mean / root


def _zipf(rng: Any, a: Any) -> Any:
    """Draw by Devroye's rejection from a Pareto deviate."""
    ceiling = native("pow", np.float64, 2.0, a - 1.0)
    while True:
        u, v = 1.0 - next_double(rng), next_double(rng)
        if 1 <= (x := np.floor(_root(u, 1.0 - a))) <= 2.0**63:
            ratio = native("pow", np.float64, 1.0 + 1.0 / x, a - 1.0)
            if v * x * (ratio - 1.0) / (ceiling - 1.0) <= ratio / ceiling:
                return x.astype(np.int64)


def _negative_binomial(rng: Any, n: Any, p: Any) -> Any:
    return native("random_poisson", int, rng, _gamma(rng, n, (1 - p) / np.float64(p)))


def _geometric(rng: Any, p: Any) -> Any:
    if p >= 1 / 3:
        return native("random_geometric_search", int, rng, p)
    return np.ceil(native("log1p", np.float64, -next_double(rng)) / _log(1 - p)).astype(np.int64)


def _logseries(rng: Any, p: Any) -> Any:
    """Draw by Kemp's method."""
    while True:
        if (v := next_double(rng)) >= p:
            return 1
        q = 1.0 - _exp(_log(1.0 - p) * next_double(rng))
        if v > q * q:
            return 1 if v >= q else 2
        if v and (drawn := np.floor(1 + _log(v) / _log(q))) >= 1:
            return int(drawn)


def _envelope(kappa: Any) -> Any:
    """Return the parameter of the wrapped Cauchy distribution that covers von Mises's."""
    if kappa < _MIN_EXACT_CONCENTRATION:
        return 1 / kappa + kappa
    tau = 1 + np.sqrt(1 + 4 * kappa * kappa)
    rho = (tau - np.sqrt(2 * tau)) / (2 * kappa)
    return (1 + rho * rho) / (2 * rho)


def _vonmises(rng: Any, mu: Any, kappa: Any) -> Any:
    """Draw by Best and Fisher's method."""
    if not kappa >= _MIN_CONCENTRATION:
        return np.pi * (2 * next_double(rng) - 1) if kappa == kappa else np.float64(np.nan)
    envelope = _envelope(np.float64(kappa))
    while True:
        z = native("cos", np.float64, np.pi * next_double(rng))
        cosine = (1 + envelope * z) / (envelope + z)
        c, u = kappa * (envelope - cosine), next_double(rng)
        if c * (2 - c) - u >= 0 or _log(c / u) + 1 - c >= 0:
            turn = native("acos", np.float64, cosine)
            angle = (-turn if next_double(rng) < 0.5 else turn) + mu
            wrapped = native("fmod", np.float64, abs(angle) + np.pi, 2 * np.pi) - np.pi
            return -wrapped if angle < 0 else wrapped


def _log_factorials(hits: int, few: int, many: int, taken: int) -> Any:
    """Return the logarithm of the denominator of a hypergeometric probability."""
    total = np.float64(0)
    for n in (hits, few - hits, taken - hits, many - taken + hits):
        total += native("random_loggam", np.float64, float(n + 1))
    return total


def _hits_by_ratio(rng: Any, few: int, many: int, sample: int, taken: int) -> int:
    """Draw by Stadlober's ratio of uniforms. `taken` is the sample or the rest, if that is less."""
    total = few + many
    share = np.float64(few) / total
    centre = taken * share + 0.5
    spread = np.sqrt(float(total - taken) * sample * share * (1.0 - share) / (total - 1) + 0.5)
    mode = int(float(taken + 1) * (few + 1) / (total + 2))
    at_mode = _log_factorials(mode, few, many, taken)
    limit = min(min(taken, few) + 1.0, np.floor(centre + 16 * spread))
    while True:
        u = next_double(rng)
        if (
            0
            <= (x := centre + (_HAT_SLOPE * spread + _HAT_WIDTH) * (next_double(rng) - 0.5) / u)
            < limit
        ):
            gap = at_mode - _log_factorials(int(x), few, many, taken)
            if u * (4.0 - u) - 3.0 <= gap or (u * (u - gap) < 1 and 2.0 * _log(u) <= gap):
                return int(x)


def hits_one_by_one(rng: Any, few: int, many: int, taken: int) -> int:
    left = float(few)
    for k in range(taken):
        if left > 0:
            left -= float(np.floor(next_double(rng) + left / (few + many - k)))
    return int(few - left)


@operation()
def _hypergeometric(rng: Any, good: Any, bad: Any, sample: Any) -> Any:
    few, many, taken = int(min(good, bad)), int(max(good, bad)), int(sample)
    if taken > _MAX_ONE_BY_ONE:
        taken = min(taken, few + many - taken)
        hits = _hits_by_ratio(rng, few, many, int(sample), taken)
    else:
        hits = hits_one_by_one(rng, few, many, taken)
    hits = taken - hits if good > bad else hits
    return int(good) - hits if taken < sample else hits


def binomial_by_inversion(rng: Any, n: Any, p: Any) -> Any:
    q, mean = 1.0 - np.float64(p), n * p
    of_none, most = _exp(n * _log(q)), min(n, int(mean + 10.0 * math.sqrt(mean * q + 1)))
    while True:
        successes, chance, rest = 0, of_none, next_double(rng)
        while rest > chance and successes <= most:
            successes += 1
            rest -= chance
            chance = (n - successes + 1) * p * chance / (successes * q)
        if successes <= most:
            return successes


def _large_binomial(rng: Any, n: Any, p: Any) -> Any:
    """Draw by the method of Kachitvichyanukul and Schmeiser. `p` is at most a half."""


@implements(_large_binomial)
def _emit_large_binomial(b: Builder, rng: Value, n: Value, p: Value) -> Value:
    if not shares_large_binomials():
        return call_method(b, "binomial", rng, n, p)
    name, setup = constant("random_binomial_btpe"), call(b, binomial_setup)
    return call(b, native, name, constant(int), rng, n, p, setup)


def _binomial(rng: Any, n: Any, p: Any) -> Any:
    lesser = p if p <= 0.5 else 1.0 - p
    is_small = lesser * n <= MAX_INVERTED_MEAN
    count = (
        binomial_by_inversion(rng, int(n), lesser) if is_small else _large_binomial(rng, n, lesser)
    )
    return count if p <= 0.5 else int(n) - count


_samplers: list[Any] = [_standard_normal, _normal, _lognormal, _standard_exponential, _exponential]
_samplers += [_standard_cauchy, _pareto, _weibull, _power, _rayleigh, _geometric, _zipf]
if not (FUSES_SQUARES or FUSES_SCALING):  # Only NumPy knows which operations its C compiler fused.
    _samplers += [_standard_gamma, _gamma, _chisquare, _f, _standard_t, _beta]
    _samplers += [_noncentral_chisquare, _noncentral_f, _wald, _negative_binomial, _binomial]
    _samplers += [_logseries, _vonmises, _hypergeometric]
_SAMPLERS = {sampler.__name__.lstrip("_"): sampler for sampler in _samplers}
