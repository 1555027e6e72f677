"""Holds the numbers that a kernel assigns, so that they outlive an exception.

A journal is a table with a `Link` for each variable. A variable that stands for shared storage is
linked to it, and `native.handover` keeps the two in step.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.abi.native.language import OFFSETS, WORD
from tilery.runtime.native.handover import WRITTEN_BACK
from tilery.runtime.native.records import Link

CLASSES: tuple[type, ...] = (*PYTHON_SCALARS, *NUMPY_SCALARS)

Journal: TypeAlias = NDArray[np.int64]


def column(field: str) -> int:
    """Return where a field of `Link` lies in a row."""
    return OFFSETS[field] // WORD


def new_journal(count: int) -> Journal:
    return np.zeros((count, Link.WORDS), np.int64)


def note(journal: Journal, index: int, name: str, value: object) -> None:
    """Stand for the stores that the frontend emits. `name` is for its error message."""
    raise TypeError("only compiled code keeps a journal")


def attach(journal: Journal, count: int) -> None:
    """Stand for the call that hands the first rows, which are linked, to the run-time library."""


def latest(journal: Journal, index: int, name: str, value: object) -> object:
    """Stand for the code that reloads a linked variable, if other code may have changed it."""
    return value


def last_noted(journal: Journal, index: int, default: object) -> Any:
    row = journal[index]
    if not (number := row[column("noted_class")] & ~WRITTEN_BACK):
        return default
    cls = CLASSES[number - 1]
    dtype = np.dtype(cls)
    slots = row[column("first_slot") :][:2].view(dtype.type(0).real.dtype).reshape(2, -1)
    return cls(complex(*slots[:, 0]) if dtype.kind == "c" else slots[0, 0])
