"""The functions that treat arrays as sets, written in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import flattened, looked_up
from tilery.frontend.library.arrays.searching import bisect


@kernel(np.unique)
def _unique(
    ar: NDArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    flat = flattened(ar)
    if return_index or return_inverse:
        places = np.argsort(flat)
        ordered = flat[places]
    else:
        ordered = np.sort(flat)
    is_first = np.ones(len(flat), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    found: Any = (ordered[is_first],)
    if return_index:
        found += (places[is_first],)
    if return_inverse:
        inverse = np.empty(len(flat), np.intp)
        inverse[places] = np.cumsum(is_first) - 1
        found += (inverse.reshape(ar.shape),)
    if return_counts:
        found += (np.diff(np.flatnonzero(is_first), append=len(flat)),)
    return found if len(found) > 1 else found[0]


@kernel(np.isin)
def _isin(
    element: NDArray, test_elements: NDArray, assume_unique: Any = False, invert: Any = False
) -> Any:
    ordered = np.sort(test_elements, None)
    common = np.result_type(element, ordered)

    def is_found(x: Any) -> Any:
        found = False
        for place in range(bisect(ordered, x.astype(common), False), len(ordered)):
            found = bool(ordered[place] == x)
            if found or ordered[place].astype(common) != x.astype(common):
                break
        return found != bool(invert)

    return np.asarray(looked_up(is_found, element, bool))


@kernel(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@kernel(np.intersect1d)
def _intersect1d(ar1: NDArray, ar2: NDArray) -> Any:
    both = np.sort(np.concatenate((np.unique(ar1), np.unique(ar2))))
    return both[:-1][both[1:] == both[:-1]]


@kernel(np.setdiff1d)
def _setdiff1d(ar1: NDArray, ar2: NDArray) -> Any:
    distinct = np.unique(ar1)
    return distinct[np.isin(distinct, ar2, invert=True)]
