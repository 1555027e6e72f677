"""How Numba ranks the conversions between numbers, and so chooses among signatures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache, reduce
from typing import Any

import numpy as np

DType = np.dtype[Any]
Case = tuple[DType, ...]  # These are the types of the parameters of one signature.


def dtypes(codes: str) -> Case:
    return tuple(np.dtype(np.dtype(code).str) for code in codes)


BOOL, INT32, INT64, UINT64, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128 = dtypes("?iqQfdFD")
SIGNED, UNSIGNED, REALS, COMPLEXES = map(dtypes, ("bhiq", "BHIQ", "fd", "FD"))
NUMBERS = (BOOL, *SIGNED, *UNSIGNED, *REALS, *COMPLEXES)


class Conversion(IntEnum):
    exact = 1
    promote = 2  # The target is a wider type of the same kind.
    safe = 3
    unsafe = 4


@cache
def conversion(source: DType, target: DType) -> Conversion | None:
    """Return how good a conversion is, or None if it would drop an imaginary part."""
    if source.kind == target.kind and source.itemsize <= target.itemsize:
        return Conversion.exact if source.itemsize == target.itemsize else Conversion.promote
    if source.kind == "c" and target.kind != "c":
        return None
    # Numba's graph of conversions has no safe path here, although NumPy's has.
    is_missing = source == np.uint16 and target in (FLOAT32, COMPLEX64)
    return Conversion.safe if np.can_cast(source, target) and not is_missing else Conversion.unsafe


def cost(conversions: Iterable[Conversion | None]) -> tuple[int, ...] | None:
    """Return a key that is least for the best signature, or None if a conversion is impossible."""
    found = list(conversions)
    worst_first = (Conversion.unsafe, Conversion.safe, Conversion.promote)
    return None if None in found else tuple(map(found.count, worst_first))


@cache
def best_match(cases: tuple[Case, ...], given: Case, *, unsafe: bool = True) -> Case | None:
    """Return the first case that takes the arguments at the least cost, if any takes them."""
    costs = {x: cost(map(conversion, given, x)) for x in cases if len(x) == len(given)}
    possible = {x: found for x, found in costs.items() if found and (unsafe or not found[0])}
    return min(possible, key=possible.__getitem__, default=None)


def unified(given: Sequence[DType]) -> DType:
    """Return the type that a variable has if it is assigned all of these."""
    return reduce(np.promote_types, sorted(given, key=lambda dtype: dtype.itemsize))
