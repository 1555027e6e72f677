"""Chooses a ufunc's loop as Numba does by itself, which is not quite as NumPy does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.runtime.numpy_ufuncs import DTypes, loop_dtypes
from tilery.types import CoreDimensions, Signature


def first_match(
    signatures: Sequence[Signature], layout: CoreDimensions, dtypes: DTypes
) -> Signature | None:
    """Return the first signature that fits the inputs, and any outputs that follow them."""
    count = len(layout.inputs)
    kinds = {dtype.kind for dtype in dtypes[:count]}
    is_mixed = bool(kinds & {"i", "u"} and kinds & {"f", "c"})

    def fits(position: int, given: np.dtype[np.generic], own: np.dtype[np.generic]) -> bool:
        if position >= count:
            return np.can_cast(own, given, "same_kind")
        return np.can_cast(given, own) or (is_mixed and given.kind in "iu" and own.kind in "fc")

    for signature in signatures:
        if all(map(fits, range(len(dtypes)), dtypes, loop_dtypes(signature, layout))):
            return signature
    return None
