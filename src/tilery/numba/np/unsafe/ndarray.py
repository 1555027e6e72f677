"""Operations on arrays that NumPy lacks."""

from __future__ import annotations

from typing import Any


def to_fixed_tuple(array: Any, length: Any) -> Any:
    """Return the first elements of a vector. In compiled code, their number is a constant."""
    return tuple(array[i] for i in range(length))
