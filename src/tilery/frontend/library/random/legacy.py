"""The methods of `RandomState`, which are also the functions of `np.random`."""

from __future__ import annotations

from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import DELEGATES, call, check_arguments, implements, method_alias
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.numpy_traits import shares_large_binomials
from tilery.frontend.library.random.distributions import DISTRIBUTIONS, binomial, floats
from tilery.frontend.library.random.methods import call_method
from tilery.frontend.library.random.multivariate import dirichlet, multinomial
from tilery.frontend.library.random.sampling import bounded, choice, permutation, shuffle, standard
from tilery.frontend.library.random.sources import LegacySource, seeds, shared

seeds(np.random.seed, "legacy")


def _random_sample(rng: Any, size: Any = None) -> Any:
    return standard(rng, "standard_uniform", size, float)


def _rand(rng: Any, *shape: int) -> Any:
    return _random_sample(rng, shape or None)


def _standard_normal(rng: Any, size: Any = None) -> Any:
    return floats(rng, "standard_normal", size)


def _randn(rng: Any, *shape: int) -> Any:
    return _standard_normal(rng, shape or None)


def _standard_exponential(rng: Any, size: Any = None) -> Any:
    return floats(rng, "standard_exponential", size)


def _binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    if size is not None or np.ndim(n) or np.ndim(p):  # NumPy sets up once for all the draws.
        unsupported("an array of binomial draws from these arguments")
    return binomial(rng, n, p)


def _randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return bounded(rng, low, high, size, dtype, False, True)


def _choice(rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("a must be 1-dimensional")
    if replace:
        return choice(rng, a, size, p, True)
    if p is not None or size is None:
        unsupported("a choice without replacement that has `p`, or no `size`,")
    if np.prod(size) > (len(a) if np.ndim(a) else a):
        raise ValueError("Cannot take a larger sample than population when 'replace=False'")
    chosen = np.empty(size, np.asarray(a).dtype if np.ndim(a) else np.int64)
    chosen[...] = permutation(rng, a)[: chosen.size].reshape(chosen.shape)
    return chosen


def _draw(name: str, b: Builder, rng: Value, /, *args: Value, **kwargs: Value) -> Value:
    definition = DEFINITIONS[name]
    if definition is multinomial and not shares_large_binomials():
        return call_method(b, name, rng, *args, **kwargs)
    check_arguments(b, f"np.random.{name}", signature(definition), (rng, *args), kwargs)
    return call(b, definition, rng, *args, **kwargs)


def _draw_shared(name: str, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return _draw(name, b, call(b, shared, constant("legacy")), *args, **kwargs)


def _call_method(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    return call_method(b, function.__name__, *args, **kwargs)


def _call_shared(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    return _call_method(b, function, call(b, shared, constant("legacy")), *args, **kwargs)


_SHARED: tuple[Any, ...] = (*DISTRIBUTIONS, dirichlet, multinomial)
_OWN: tuple[Any, ...] = (
    *(_random_sample, _rand, _standard_normal, _randn, _standard_exponential, _binomial),
    *(_randint, shuffle, permutation, _choice),
)
DEFINITIONS = {x.__name__.lstrip("_"): x for x in (*_SHARED, *_OWN)} | {"random": _random_sample}
implements(np.random.ranf, np.random.sample, unions=True)(partial(_draw_shared, "random"))
for _name in DEFINITIONS:
    _method = getattr(np.random.RandomState, _name)
    implements(getattr(np.random, _name), unions=True)(partial(_draw_shared, _name))
    implements(_method, unions=True)(partial(_draw, _name))
    method_alias(LegacySource, _name, _method)
for _name in ("multivariate_normal", "choice", "randint", *(x.__name__ for x in _SHARED)):
    _method = getattr(np.random.RandomState, _name)
    DELEGATES[getattr(np.random, _name)], DELEGATES[_method] = _call_shared, _call_method
    method_alias(LegacySource, _name, _method)
