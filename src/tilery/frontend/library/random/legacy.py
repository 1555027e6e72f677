"""The functions of `np.random`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.numpy_traits import fuses_normals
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
from tilery.frontend.library.random.sources import native, seeds, shared, spare, take_spare
from tilery.frontend.library.scalars.intrinsics import fma

FUSES_SQUARES, FUSES_SCALING = fuses_normals(
    lambda count: np.random.RandomState(0).normal(0.1, 0.7, count).tolist()
)

seeds(np.random.seed, "legacy")


@kernel_for(np.random.random, np.random.random_sample, np.random.ranf, np.random.sample)
def _random(size: Any = None) -> Any:
    return floats(shared("legacy"), "random_standard_uniform", size)


@kernel_for(np.random.rand)
def _rand(*shape: int) -> Any:
    return _random(shape or None)


@kernel_for(np.random.uniform)
def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return uniform(shared("legacy"), real(low), real(high) - real(low), size)


def _gauss() -> Any:
    """Draw by Marsaglia's polar method, which gives two deviates at a time."""
    if spare("legacy")[0]:
        return take_spare("legacy")
    while True:
        x, y = 2.0 * _random() - 1.0, 2.0 * _random() - 1.0
        square = float(fma(x, x, y * y)) if FUSES_SQUARES else x * x + y * y
        if 0 < square < 1:
            factor = np.sqrt(-2.0 * native("log", np.float64, square) / square)
            spare("legacy")[0], spare("legacy")[1] = 1, factor * x
            return float(factor * y)


def _scaled(mean: Any, deviation: Any) -> Any:
    if FUSES_SCALING:
        return float(fma(deviation, _gauss(), mean))
    return mean + deviation * _gauss()


@kernel_for(np.random.standard_normal)
def _standard_normal(size: Any = None) -> Any:
    return sample(size, float, _gauss)


@kernel_for(np.random.randn)
def _randn(*shape: int) -> Any:
    return _standard_normal(shape or None)


@kernel_for(np.random.normal)
def _normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    parameters = real(loc), not_negative(scale, "scale < 0")
    return sample(size, float, _scaled, *parameters)


@kernel_for(np.random.lognormal)
def _lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    parameters = real(mean), not_negative(sigma, "sigma < 0")
    return sample(size, float, lambda m, s: native("exp", float, _scaled(m, s)), *parameters)


@kernel_for(np.random.exponential)
def _exponential(scale: Any = 1.0, size: Any = None) -> Any:
    mean = not_negative(scale, "scale < 0")
    return sample(size, float, lambda x: x * -native("log", float, 1.0 - _random()), mean)


@kernel_for(np.random.poisson)
def _poisson(lam: Any = 1.0, size: Any = None) -> Any:
    return poisson(shared("legacy"), lam, size)


@kernel_for(np.random.randint)
def _randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return bounded(shared("legacy"), low, high, size, dtype, False, True)


@kernel_for(np.random.shuffle)
def _shuffle(x: Any) -> None:
    shuffle(shared("legacy"), x)


@kernel_for(np.random.permutation)
def _permutation(x: Any) -> Any:
    return permutation(shared("legacy"), x)


@kernel_for(np.random.choice)
def _choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("a must be 1-dimensional")
    if replace:
        return choice(shared("legacy"), a, size, p, True)
    if p is not None or size is None:
        unsupported("a choice without replacement that has `p`, or no `size`,")
    if np.prod(size) > (len(a) if np.ndim(a) else a):
        raise ValueError("Cannot take a larger sample than population when 'replace=False'")
    chosen = np.empty(size, np.asarray(a).dtype if np.ndim(a) else np.int64)
    chosen[...] = _permutation(a)[: chosen.size].reshape(chosen.shape)
    return chosen
