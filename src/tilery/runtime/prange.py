"""Defines `prange`, for code that comes from Numba."""

from __future__ import annotations

from typing import SupportsIndex


def prange(*bounds: SupportsIndex, independent: bool = False) -> range:
    """Return `range(*bounds)`. Any loop is threaded where that is proved to change nothing.

    `independent=True` promises that no iteration touches an array element that another one writes,
    as in a scatter through a permutation. If that is untrue, the elements' values are unspecified.
    """
    return range(*bounds)
