"""`prange`, for code that comes from Numba."""

from __future__ import annotations

from typing import SupportsIndex


def prange(*bounds: SupportsIndex, independent: bool = False) -> range:
    """The same as `range`. Any loop is threaded where that is proved to change nothing.

    `independent=True` vouches that no iteration touches an array element that another one writes,
    as in a scatter through a permutation. If that is untrue, the elements' values are unspecified.
    """
    return range(*bounds)
