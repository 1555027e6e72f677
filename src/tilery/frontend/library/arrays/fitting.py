"""`np.polyfit`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel


@kernel(np.polyfit)
def _polyfit(
    x: NDArray, y: NDArray, deg: Any, rcond: Any = None, *, w: NDArray | None = None
) -> Any:
    points, values = x + 0.0, y + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a vector for x that is not empty")
    if y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError("expected a 1D or 2D array for y, of the length of x")
    powers = np.vander(points, int(deg) + 1)
    if w is not None:
        if w.ndim != 1 or len(w) != len(y):
            raise TypeError("expected a vector for w, of the length of y")
        weights = w + 0.0
        powers *= weights[:, None]
        values *= weights[:, None] if y.ndim == 2 else weights
    # Columns of length 1 make the system better conditioned.
    lengths = np.sqrt((powers * powers).sum(axis=0))
    powers /= lengths
    cutoff = len(x) * np.finfo(points.dtype).eps if rcond is None else rcond
    return (np.linalg.lstsq(powers, values, cutoff)[0].T / lengths).T
