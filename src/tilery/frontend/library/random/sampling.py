"""What `np.random` and `Generator` do alike, written in the compiled subset."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.sources import native

_MAX_POISSON_MEAN = float(np.iinfo(np.int64).max - np.sqrt(np.iinfo(np.int64).max) * 10)
_FLOAT64_SLACK, _FLOAT32_SLACK = (float(np.sqrt(np.finfo(t).eps)) for t in (np.float64, np.float32))


def sample(size: Any, dtype: Any, draw: Callable[..., Any], *parameters: Any) -> Any:
    """Return one draw for each element of the broadcast parameters, or of `size`, in C order."""
    if size is None:
        size = np.broadcast_shapes((), *tuple(np.shape(x) for x in parameters))
        if not size:
            return draw(*parameters)
    out = np.empty(size, dtype)
    spread = tuple(np.broadcast_to(x, out.shape) for x in parameters)
    for index in np.ndindex(out.shape):
        out[index] = draw(*tuple(x[index] for x in spread))
    return out


def floats(rng: Any, name: str, size: Any, *parameters: Any) -> Any:
    return sample(size, float, lambda *x: native(name, float, rng, *x), *parameters)


def real(parameter: Any) -> Any:
    return np.asarray(parameter, np.float64) if np.ndim(parameter) else float(parameter)


def not_negative(parameter: Any, message: str) -> Any:
    value = real(parameter)
    if np.any(np.signbit(value) & (value == value)):
        raise ValueError(message)
    return value


def uniform(rng: Any, start: Any, width: Any, size: Any) -> Any:
    if not np.all(np.isfinite(width)):
        raise OverflowError("Range exceeds valid bounds")
    return floats(rng, "random_uniform", size, start, width)


def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    mean = real(lam)
    if not np.all((mean >= 0) & (mean <= _MAX_POISSON_MEAN)):
        raise ValueError("lam is negative, NaN or too large")
    return sample(size, np.int64, lambda x: native("random_poisson", int, rng, x), mean)


def _whole(bound: Any) -> Any:
    return np.asarray(bound).astype(np.int64) if np.ndim(bound) else int(bound)


def bounded(rng: Any, low: Any, high: Any, size: Any, dtype: Any, closed: Any, masked: bool) -> Any:
    if np.dtype(dtype) not in (np.int32, np.uint32, np.int64):  # Narrower ones share their bits.
        unsupported("a random integer of another dtype than int32, uint32 or int64")
    least, bound = (0, _whole(low)) if high is None else (_whole(low), _whole(high))
    limits, gap = np.iinfo(dtype), 0 if closed else 1
    if size is None or np.prod(size):
        if np.any(least > bound if closed else least >= bound):
            raise ValueError("low >= high")
        if np.any(least < limits.min) or np.any(bound - gap > limits.max):
            raise ValueError("a bound does not fit the dtype")

    def draw(start: Any, stop: Any) -> Any:
        mask = span = np.uint64(np.int64(stop) - start - gap)
        for shift in (1, 2, 4, 8, 16, 32):
            mask |= mask >> shift
        drawn = native("random_bounded_uint64", int, rng, start, span, mask, np.int32(masked))
        return drawn if dtype is int else np.dtype(dtype).type(drawn)

    return sample(size, dtype, draw, least, bound)


def shuffle(rng: Any, x: Any) -> None:
    if isinstance(x, np.ndarray):
        x[:0] = x[:0]  # This fails if it is read-only.
        if not x.size:
            return
    for i in range(len(x) - 1, 0, -1):
        j = native("random_interval", int, rng, i)
        if isinstance(x, np.ndarray) and x.ndim > 1:
            x[i], x[j] = x[j], x[i].copy()
        else:
            x[i], x[j] = x[j], x[i]


def permutation(rng: Any, x: Any) -> Any:
    if isinstance(x, (int, np.integer)):
        places = np.arange(x)
        shuffle(rng, places)
        return places
    return np.asarray(x)[permutation(rng, len(x))]


def _by_weight(rng: Any, p: Any, count: int, size: Any) -> Any:
    weights = np.asarray(p, np.float64)
    if weights.shape != (count,):
        raise ValueError("p must have one probability for each item of a")
    slack = _FLOAT32_SLACK if np.asarray(p).dtype == np.float32 else _FLOAT64_SLACK
    if np.any(weights < 0) or not abs(weights.sum() - 1) <= slack:
        raise ValueError("probabilities must not be negative, and must sum to 1")
    totals = weights.cumsum()
    drawn = floats(rng, "random_standard_uniform", size)
    return np.searchsorted(totals / totals[-1], drawn, "right")


def choice(rng: Any, a: Any, size: Any, p: Any, masked: bool) -> Any:
    count = len(a) if np.ndim(a) else range(a).stop
    if count <= 0 and (size is None or np.prod(size)):
        raise ValueError("there is nothing to choose from")
    if p is None:
        places = bounded(rng, count, None, size, np.int64, False, masked)
    else:
        places = _by_weight(rng, p, count, size)
    if np.ndim(a):
        return np.take(a, places, 0)
    return int(places) if size is None else places
