"""The distributions of a vector that are cheap enough to be drawn in a loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.distributions import count, floats, probability
from tilery.frontend.library.random.sources import binomial_setup, is_legacy, native

_MIN_GAMMA_SHAPE = 0.1  # Below this, all of a vector's gamma deviates might be 0.
_MAX_TOTAL = 1.0 + 1e-12


def _zeros(size: Any, length: int, dtype: Any) -> Any:
    if size is None:
        return np.zeros(length, dtype)
    return np.zeros((*size, length) if np.ndim(size) else (size, length), dtype)


def _break_stick(rng: Any, alpha: Any, parts: Any) -> None:
    """Give each part a beta deviate's share of what is left."""
    remaining, left = np.cumsum(alpha[::-1])[::-1], 1.0
    if remaining[0] > 0:
        for j in range(len(alpha) - 1):
            share = native("random_beta", float, rng, alpha[j], remaining[j + 1])
            parts[j] = left * share
            left *= 1.0 - share
            if remaining[j + 1] == 0:
                break
        parts[-1] = left


def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    shapes = np.asarray(alpha, np.float64)
    if shapes.ndim != 1 or np.iscomplexobj(alpha):
        unsupported("an `alpha` that is not a real vector")
    if np.any(shapes <= 0 if is_legacy(rng) else shapes < 0):
        raise ValueError("alpha <= 0" if is_legacy(rng) else "alpha < 0")
    out = _zeros(size, len(shapes), np.float64)
    is_sparse = not is_legacy(rng) and len(shapes) > 0 and np.all(shapes < _MIN_GAMMA_SHAPE)
    for index in np.ndindex(out.shape[:-1]):
        parts, total = out[index], np.float64(0)
        if not is_legacy(rng) and is_sparse:
            _break_stick(rng, shapes, parts)
            continue
        for j in range(len(shapes)):
            parts[j] = floats(rng, "standard_gamma", None, float(shapes[j]))
            total += parts[j]
        for j in range(len(shapes)):
            parts[j] *= 1.0 / total
    return out


def _compensated_sum(terms: Any) -> Any:
    total = error = np.float64(0)
    for term in terms:
        corrected = term - error
        total, error = total + corrected, total + corrected - total - corrected
    return total


def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    if np.ndim(n) or np.ndim(pvals) != 1 or np.iscomplexobj(pvals):
        unsupported("a multinomial draw whose parameters broadcast")
    chances = probability(np.array(pvals, np.float64), True, True)
    if not (len(chances) or is_legacy(rng)):
        raise ValueError("pvals must not be empty")
    if _compensated_sum(chances[:-1]) > _MAX_TOTAL:
        raise ValueError("sum(pvals[:-1]) > 1.0")
    trials, out = count(n, "n"), _zeros(size, len(chances), np.int64)
    for index in np.ndindex(out.shape[:-1]):
        if len(chances):
            arrays = out[index], chances, len(chances)
            native("random_multinomial", int, rng, trials, *arrays, binomial_setup())
    return out
