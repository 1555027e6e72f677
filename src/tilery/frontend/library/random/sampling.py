"""The plain draws, shuffles and choices that `np.random` and `Generator` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.sources import native

_BITS = tuple(str(8 * size) for size in range(9))
# For more than a share of a large population, NumPy shuffles all of it.
_LARGE_POPULATION, _LARGE_SHARE = 10_000, 50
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


def standard(rng: Any, name: str, size: Any, dtype: Any) -> Any:
    """Draw from a distribution that has no parameters, and that NumPy can fill an array from."""
    suffix = "_f" if np.dtype(dtype) == np.float32 else ""
    if size is None:
        return float(native("random_" + name + suffix, np.dtype(dtype).type, rng))
    out = np.empty(size, dtype)
    native("random_" + name + "_fill" + suffix, int, rng, out.size, out)
    return out


def real(parameter: Any) -> Any:
    if np.ndim(parameter) and np.iscomplexobj(parameter):
        raise TypeError("a parameter cannot be safely cast to float64")
    return np.asarray(parameter, np.float64) if np.ndim(parameter) else float(parameter)


def _whole(bound: Any) -> Any:
    if np.ndim(bound) and not np.can_cast(np.asarray(bound).dtype, np.int64):
        unsupported("an array of bounds of this dtype")
    return np.asarray(bound).astype(np.int64) if np.ndim(bound) else int(bound)


def bounded(rng: Any, low: Any, high: Any, size: Any, dtype: Any, closed: Any, masked: bool) -> Any:
    is_wide = np.dtype(dtype) in (np.int32, np.uint32, np.int64)  # Narrower ones share their bits.
    has_arrays = np.ndim(low) > 0 or (high is not None and np.ndim(high) > 0)
    if not is_wide and (
        has_arrays or np.dtype(dtype) not in (np.int8, np.uint8, np.int16, np.uint16)
    ):
        unsupported("a random integer of this dtype")
    least, bound = (0, _whole(low)) if high is None else (_whole(low), _whole(high))
    limits, gap = np.iinfo(dtype), 0 if closed else 1
    if size is None or np.prod(size):
        if np.any(least > bound if closed else least >= bound):
            raise ValueError("low >= high")
        if np.any(least < limits.min) or np.any(bound - gap > limits.max):
            raise ValueError("a bound does not fit the dtype")
    if not has_arrays and (size is not None or not is_wide):
        out = np.empty(() if size is None else size, dtype)
        if out.size:
            # C takes the offset as an unsigned number of the dtype's width.
            offset = least if out.itemsize == 8 else least % 256**out.itemsize
            span = np.int64(bound) - least - gap
            name = "random_bounded_uint" + _BITS[out.itemsize] + "_fill"
            native(name, int, rng, offset, span, out.size, int(masked), out)
        return out[()] if size is None else out

    def draw(start: Any, stop: Any) -> Any:
        mask = span = np.uint64(np.int64(stop) - start - gap)
        for shift in (1, 2, 4, 8, 16, 32):
            mask |= mask >> shift
        drawn = native("random_bounded_uint64", int, rng, start, span, mask, np.int32(masked))
        return drawn if dtype is int else np.dtype(dtype).type(drawn)

    return sample(size, dtype, draw, least, bound)


def shuffle(rng: Any, x: Any) -> None:
    if isinstance(x, np.ndarray):
        if not x.ndim:
            raise TypeError("len() of unsized object")
        x[:0] = x[:0]  # This fails if it is read-only.
        if not x.size:
            return
    for i in range(len(x) - 1, 0, -1):
        j = native("random_interval", int, rng, i)
        if isinstance(x, np.ndarray) and (x.ndim > 1 or x.dtype.names is not None):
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
    weights = np.asarray(real(p))
    if weights.shape != (count,):
        raise ValueError("p must have one probability for each item of a")
    slack = _FLOAT32_SLACK if np.asarray(p).dtype == np.float32 else _FLOAT64_SLACK
    if np.any(weights < 0) or not abs(weights.sum() - 1) <= slack:
        raise ValueError("probabilities must not be negative, and must sum to 1")
    totals = weights.cumsum()
    drawn = standard(rng, "standard_uniform", size, float)
    return np.searchsorted(totals / totals[-1], drawn, "right")


def choice(rng: Any, a: Any, size: Any, p: Any, masked: bool) -> Any:
    count = len(a) if np.ndim(a) else range(a).stop
    if count <= 0 and (size is None or np.prod(size)):
        raise ValueError("there is nothing to choose from")
    if p is None:
        places = bounded(rng, count, None, size, np.int64, False, masked)
    else:
        places = _by_weight(rng, p, count, size)
    if size is None:
        return np.take(a, places, 0) if np.ndim(a) else int(places)
    return np.asarray(np.take(a, places, 0) if np.ndim(a) else places)


def _at_most(rng: Any, most: int) -> Any:
    return native("random_bounded_uint64", int, rng, 0, most, 0, np.int32(0))


def _shuffle_tail(rng: Any, places: Any, first: int) -> None:
    for i in range(len(places) - 1, max(first, 1) - 1, -1):
        j = _at_most(rng, i)
        places[i], places[j] = places[j], places[i]


def _floyd(rng: Any, count: int, wanted: int) -> Any:
    """Return distinct numbers below `count`, by Floyd's method, in no fair order."""
    places = np.empty(wanted, np.int64)
    mask = (1 << (2 * wanted).bit_length()) - 1
    taken = np.full(mask + 1, -1)  # This is a hash table.

    def slot_of(number: int) -> Any:
        slot = number & mask
        while taken[slot] not in (-1, number):
            slot = (slot + 1) & mask
        return slot

    for k in range(wanted):
        drawn = _at_most(rng, count - wanted + k)
        number = drawn if taken[slot_of(drawn)] < 0 else count - wanted + k
        places[k] = taken[slot_of(number)] = number
    return places


def distinct_choice(rng: Any, a: Any, size: Any) -> Any:
    """Return a `Generator`'s choice without replacement, of equally likely items."""
    count, places = len(a) if np.ndim(a) else range(a).stop, np.empty(size, np.int64)
    if (wanted := places.size) > max(count, 0) or count < 0:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    is_large = count > _LARGE_POPULATION and wanted > count // _LARGE_SHARE
    pool = np.arange(count) if is_large else _floyd(rng, count, wanted)
    _shuffle_tail(rng, pool, len(pool) - wanted)
    places[...] = pool[len(pool) - wanted :].reshape(places.shape)
    return np.asarray(np.take(a, places, 0)) if np.ndim(a) else places
