"""Holds the numbers that a kernel assigns, so that they outlive an exception."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS

CLASSES: tuple[type, ...] = (*PYTHON_SCALARS, *NUMPY_SCALARS)


class Journal(NamedTuple):
    """Each array has one element for each variable."""

    classes: NDArray[np.int32]  # Each is a position in `CLASSES` plus one, or 0 if unassigned.
    integers: NDArray[np.int64]
    reals: NDArray[np.float64]
    imaginaries: NDArray[np.float64]


def new_journal(count: int) -> Journal:
    return Journal(*(np.zeros(count, code) for code in ("i4", "i8", "f8", "f8")))


def note(journal: Journal, index: int, name: str, value: object) -> None:
    """Stand for the stores that the frontend emits. `name` is for its error message."""
    raise TypeError("only compiled code keeps a journal")


def last_noted(journal: Journal, index: int, default: object) -> Any:
    if not journal.classes[index]:
        return default
    cls = CLASSES[journal.classes[index] - 1]
    match np.dtype(cls).kind:
        case "c":
            return cls(complex(journal.reals[index], journal.imaginaries[index]))
        case "f":
            return cls(journal.reals[index])
    return cls(journal.integers[index].astype(cls))
