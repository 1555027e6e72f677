"""The methods of `np.random.Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.registry import method_alias
from tilery.frontend.core.values import RandomSource
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.sampling import (
    bounded,
    choice,
    floats,
    not_negative,
    permutation,
    poisson,
    real,
    sample,
    shuffle,
    uniform,
)
from tilery.frontend.library.random.sources import native


def _standard(rng: Any, name: str, size: Any, dtype: Any) -> Any:
    if np.dtype(dtype) == np.float32:
        return sample(size, dtype, lambda: float(native(name + "_f", np.float32, rng)))
    if np.dtype(dtype) != np.float64:
        raise TypeError("the dtype must be float32 or float64")
    return floats(rng, name, size)


def _random(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "random_standard_uniform", size, dtype)


def _standard_normal(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "random_standard_normal", size, dtype)


def _standard_exponential(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _standard(rng, "random_standard_exponential", size, dtype)


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = real(high) - real(low)
    if np.all(np.isfinite(width)):
        not_negative(width, "high - low < 0")
    return uniform(rng, real(low), width, size)


def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "random_normal", size, real(loc), not_negative(scale, "scale < 0"))


def _lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "random_lognormal", size, real(mean), not_negative(sigma, "sigma < 0"))


def _exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return floats(rng, "random_exponential", size, not_negative(scale, "scale < 0"))


def _gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    parameters = not_negative(shape, "shape < 0"), not_negative(scale, "scale < 0")
    return floats(rng, "random_gamma", size, *parameters)


def _beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    if np.any(real(a) <= 0) or np.any(real(b) <= 0):
        raise ValueError("a and b must be positive")
    return floats(rng, "random_beta", size, real(a), real(b))


def _integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: bool = False,
) -> Any:
    return bounded(rng, low, high, size, dtype, endpoint, False)


def _choice(rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if not replace:
        unsupported("a choice without replacement")
    return choice(rng, a, size, p, False)


for _method in (
    *(_random, _standard_normal, _standard_exponential, _uniform, _normal, _lognormal),
    *(_exponential, _gamma, _beta, poisson, _integers, _choice, shuffle, permutation),
):
    method_alias(RandomSource, _method.__name__.lstrip("_"), _method)
