"""What Numba adds to NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np


def cross2d(a: Any, b: Any) -> Any:
    """Return the cross products of vectors in a plane, which `np.cross` once gave."""
    u, v = np.asarray(a), np.asarray(b)
    if u.shape[-1] != 2 or v.shape[-1] != 2:
        raise ValueError("Incompatible dimensions for 2D cross product: both must be 2")
    return np.asarray(u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0])
