"""The functions of `np.random`, which draw from the running thread's own generator."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, check_arguments
from tilery.frontend.core.values import NONE, Static, Tuple, Value, constant
from tilery.frontend.library.random import legacy, sampling
from tilery.frontend.library.random.legacy_samplers import legacy_draw
from tilery.numba.rules.random import distributions, twister
from tilery.numba.rules.random.distributions import below, binomial, standard_gamma
from tilery.numba.rules.table import RULES

# These draw as NumPy's do, but check none of their parameters.
_UNCHECKED = (
    *("normal", "lognormal", "exponential", "weibull", "laplace", "gumbel", "logistic"),
    *("standard_normal", "standard_exponential", "standard_cauchy"),
)
_SIZE = inspect.Parameter("size", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
_SAMPLERS = {x.__name__: x for x in (*distributions.REAL, *distributions.WHOLE)}


def _filled(size: Any, dtype: Any, sampler: Any, *arguments: Any) -> Any:
    if size is None:
        return dtype(sampler(*arguments))
    out = np.empty(size, dtype)
    flat = out.reshape(-1)
    for k in range(len(flat)):
        flat[k] = sampler(*arguments)
    return out


def _distribution(name: str, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    sampler = _SAMPLERS.get(name)
    _, *parameters = inspect.signature(sampler or legacy.DEFINITIONS[name]).parameters.values()
    signature = inspect.Signature([*(x for x in parameters if x.name != "size"), _SIZE])
    check_arguments(b, f"np.random.{name}", signature, args, kwargs)
    given = signature.bind(*args, **kwargs).arguments
    size, values = given.get("size", NONE), []
    for x in list(signature.parameters.values())[:-1]:
        value = given.get(x.name) or constant(x.default)
        values.append(call(b, int if x.annotation == "int" else float, value))
    cls = Static(int if sampler in distributions.WHOLE else float)
    rng = twister.thread_source(b, "of_numpy")
    leading = (Static(sampler), rng) if sampler else (Static(legacy_draw), rng, constant(name), cls)
    return call(b, _filled, size, cls, *leading, *values)


def _of_shape(name: str, b: Builder, /, *shape: Value) -> Value:
    return _distribution(name, b, Tuple(shape) if shape else NONE)


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None) -> Any:
    if high is None:
        return _randint(rng, 0, low, size)
    start, count = int(low), int(np.int64(high) - np.int64(low))
    width = max(np.asarray(low).itemsize, np.asarray(high).itemsize)

    def draw() -> Any:
        if count <= 0:
            raise ValueError("empty range for randrange()")
        return np.int64(start) + below(rng, count)

    return _filled(size, (np.int8, np.int16, np.int32, None, np.int64)[width // 2], draw)


def _rows(size: Any, length: int, dtype: type) -> Any:
    return np.zeros((*np.empty(() if size is None else size, np.bool).shape, length), dtype)


def _multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    out = _rows(size, len(pvals), np.int64)
    for counts in out.reshape(-1, len(pvals)):
        left, chance_left = int(n), 1.0
        for k in range(len(pvals) - 1):
            counts[k] = drawn = binomial(rng, left, float(pvals[k]) / chance_left)
            left, chance_left = left - drawn, chance_left - float(pvals[k])
            if left <= 0:
                break
        counts[-1] = left
    return out


def _dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    for concentration in alpha:
        if concentration <= 0:
            raise ValueError("dirichlet: alpha must be > 0.0")
    out = _rows(size, len(alpha), np.float64)
    for shares in out.reshape(-1, len(alpha)):
        total = 0.0
        for k in range(len(alpha)):
            shares[k] = drawn = standard_gamma(rng, float(alpha[k]))
            total += drawn
        shares /= total
    return out


def _seed(rng: Any, seed: Any) -> None:
    twister.seed(rng, seed)


def _with_source(definition: Any, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return call(b, definition, twister.thread_source(b, "of_numpy"), *args, **kwargs)


for _name in (*_SAMPLERS, *_UNCHECKED):
    RULES.replaces(getattr(np.random, _name))(partial(_distribution, _name))
RULES.replaces(np.random.random_sample, np.random.sample, np.random.ranf)(
    partial(_distribution, "random")
)
RULES.replaces(np.random.rand)(partial(_of_shape, "random"))
RULES.replaces(np.random.randn)(partial(_of_shape, "standard_normal"))
_OTHERS: tuple[Any, ...] = (
    *(_seed, _randint, _multinomial, _dirichlet),
    *(sampling.shuffle, sampling.permutation, legacy.DEFINITIONS["choice"]),
)
for _definition in _OTHERS:
    _function = getattr(np.random, _definition.__name__.lstrip("_"))
    RULES.replaces(_function)(partial(_with_source, _definition))
