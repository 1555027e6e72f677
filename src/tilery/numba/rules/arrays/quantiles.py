"""Medians, percentiles and histograms, which Numba works out in double precision."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilery.numba.rules.arrays.creation import evenly_spaced
from tilery.numba.rules.arrays.definitions import is_real_array, kernel
from tilery.numba.rules.arrays.partitioning import select


def _median_of(keys: Any) -> Any:
    """Return the median of a vector, which is rearranged. A NaN does not always spread."""
    if not len(keys):
        return np.float64(np.nan)
    below, above = (len(keys) - 1) >> 1, len(keys) >> 1
    select(keys, None, 0, below, above, None)
    if below == above:
        return np.float64(keys[above])
    if np.issubdtype(keys.dtype, np.floating):
        return np.float64(keys[below] + keys[above]) / 2
    wide = np.uint64 if np.issubdtype(keys.dtype, np.unsignedinteger) else np.int64
    return np.float64(wide(keys[below]) + wide(keys[above])) / 2


def _numbers_in(a: Any) -> Any:
    flat = a.ravel()
    return flat[flat == flat]


@kernel(np.median, first=is_real_array)
def _median(a: Any) -> Any:
    return _median_of(a.flatten())


@kernel(np.nanmedian, first=is_real_array)
def _nanmedian(a: Any) -> Any:
    return _median_of(_numbers_in(a))


def _least(keys: Any) -> Any:
    """Return the percentile 0, which is NaN wherever an infinity would be interpolated."""
    least, count = keys.min(), len(keys)
    positive, negative = np.sum(keys == np.inf), np.sum(keys == -np.inf)
    finite = count - positive - negative
    is_lost = finite == 0 or negative > 1 or (finite == 1 and positive > 0 and negative == 0)
    return np.float64(np.nan) if is_lost else least


def _percentile_of(keys: Any, percent: Any) -> Any:
    if percent == 100 or len(keys) == 1:
        greatest = keys.max()
        return greatest if np.isfinite(greatest) else np.float64(np.nan)
    if percent == 0:
        return _least(keys)
    rank = 1 + (len(keys) - 1) * (percent / 100)
    below = min(math.floor(rank), len(keys) - 1)
    select(keys, None, 0, below - 1, below, None)
    weight = rank - below
    return keys[below - 1] * (1 - weight) + keys[below] * weight


def _percentiles(a: Any, q: Any, whole: Any, skips_nans: Any) -> Any:
    given = np.asarray(q, np.float64)
    shares = given.ravel()
    if not np.all((shares >= 0) & (shares <= whole)):
        if whole == 1:
            raise ValueError("Quantiles must be in the range [0, 1]")
        raise ValueError("Percentiles must be in the range [0, 100]")
    keys, found = _numbers_in(a).astype(np.float64), np.full(len(shares), np.nan)
    if len(keys) and (skips_nans or len(keys) == a.size):
        for i in range(len(shares)):
            found[i] = _percentile_of(keys, shares[i] * (100 // whole))
    return found if given.ndim else found[0]


@kernel(np.percentile, first=is_real_array)
def _percentile(a: Any, q: Any) -> Any:
    return _percentiles(a, q, 100, False)


@kernel(np.nanpercentile, first=is_real_array)
def _nanpercentile(a: Any, q: Any) -> Any:
    return _percentiles(a, q, 100, True)


@kernel(np.quantile, first=is_real_array)
def _quantile(a: Any, q: Any) -> Any:
    return _percentiles(a, q, 1, False)


@kernel(np.nanquantile, first=is_real_array)
def _nanquantile(a: Any, q: Any) -> Any:
    return _percentiles(a, q, 1, True)


@kernel(np.histogram, first=is_real_array)
def _histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    """Bins of one width are found by scaling, which the edges do not correct."""
    if not isinstance(bins, (int, np.integer)):
        return (np.histogram(a, bins)[0], bins)
    values, count = a.ravel(), int(bins)
    if range is None:
        low, high = np.float64(np.inf), np.float64(-np.inf)
        for x in values:
            low, high = min(low, np.float64(x)), max(high, np.float64(x))
    else:
        low, high = np.float64(range[0]), np.float64(range[1])
    if count <= 0:
        raise ValueError("histogram(): `bins` should be a positive integer")
    if not low <= high:
        raise ValueError("histogram(): max must be larger than min in range parameter")
    counts, scale = np.zeros(count, np.intp), count / (high - low)
    if low < high:
        for x in values:
            position = (x - low) * scale
            if 0 <= position < count:
                counts[int(position)] += 1
            elif x == high:
                counts[-1] += 1
    return counts, evenly_spaced(low, high, count + 1)
