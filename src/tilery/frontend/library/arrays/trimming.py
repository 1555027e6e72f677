"""`np.trim_zeros`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import kernel
from tilery.frontend.library.arrays.intrinsics import unsupported


@kernel(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("fb", "bf", "f", "b"):
        unsupported("np.trim_zeros() of anything but a vector, or with this `trim`,")
    start, stop = 0, len(filt)
    while "f" in trim and start < stop and filt[start] == 0:
        start += 1
    while "b" in trim and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]
