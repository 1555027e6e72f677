"""The functions of `np.random`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import DELEGATES, call, check_arguments, implements, kernel_for
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.numpy_traits import shares_large_binomials
from tilery.frontend.library.random.distributions import DISTRIBUTIONS, binomial, floats
from tilery.frontend.library.random.methods import call_method
from tilery.frontend.library.random.multivariate import dirichlet, multinomial
from tilery.frontend.library.random.sampling import bounded, choice, permutation, shuffle, standard
from tilery.frontend.library.random.sources import seeds, shared

seeds(np.random.seed, "legacy")


@kernel_for(np.random.random, np.random.random_sample, np.random.ranf, np.random.sample)
def _random(size: Any = None) -> Any:
    return standard(shared("legacy"), "standard_uniform", size, float)


@kernel_for(np.random.rand)
def _rand(*shape: int) -> Any:
    return _random(shape or None)


@kernel_for(np.random.standard_normal)
def _standard_normal(size: Any = None) -> Any:
    return floats(shared("legacy"), "standard_normal", size)


@kernel_for(np.random.randn)
def _randn(*shape: int) -> Any:
    return _standard_normal(shape or None)


@kernel_for(np.random.standard_exponential)
def _standard_exponential(size: Any = None) -> Any:
    return floats(shared("legacy"), "standard_exponential", size)


@kernel_for(np.random.binomial)
def _binomial(n: Any, p: Any, size: Any = None) -> Any:
    if size is not None or np.ndim(n) or np.ndim(p):  # NumPy sets up once for all the draws.
        unsupported("an array of binomial draws from these arguments")
    return binomial(shared("legacy"), n, p)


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


def _draw(definition: Callable[..., Any], b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    if definition is multinomial and not shares_large_binomials():
        return _call_method(b, np.random.multinomial, *args, **kwargs)
    arguments = call(b, shared, constant("legacy")), *args
    check_arguments(b, f"np.random.{definition.__name__}", signature(definition), arguments, kwargs)
    return call(b, definition, *arguments, **kwargs)


def _call_method(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    return call_method(b, function.__name__, call(b, shared, constant("legacy")), *args, **kwargs)


_SHARED: tuple[Any, ...] = (*DISTRIBUTIONS, dirichlet, multinomial)
for _definition in _SHARED:
    if _definition is not binomial:
        implements(getattr(np.random, _definition.__name__))(partial(_draw, _definition))
for _name in ("multivariate_normal", "choice", "randint", *(x.__name__ for x in _SHARED)):
    DELEGATES[getattr(np.random, _name)] = _call_method
