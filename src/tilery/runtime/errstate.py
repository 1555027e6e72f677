"""Tells which floating-point errors `np.errstate` asks to handle with more than a warning."""

from __future__ import annotations

from enum import IntFlag
from typing import Any

import numpy as np
from numpy._core import umath

# NumPy keeps its settings in this context variable, as a capsule.
VARIABLE: Any = vars(umath)["_extobj_contextvar"]
_QUIET = ("ignore", "warn")


class FloatErrors(IntFlag):
    """Kinds of error. Each has the lowest of its three bits in NumPy's own mask."""

    NONE = 0
    DIVIDE = 0o1
    OVER = 0o10
    UNDER = 0o100
    INVALID = 0o1000


_latest: tuple[object, FloatErrors] = (None, FloatErrors.NONE)


def handled_errors() -> FloatErrors:
    """Return the errors that NumPy would now raise, print, log or pass to a callback."""
    global _latest
    settings, errors = _latest
    if settings is not (current := VARIABLE.get()):
        names = (name for name, mode in np.geterr().items() if mode not in _QUIET)
        errors = FloatErrors(sum(FloatErrors[name.upper()] for name in names))
        _latest = current, errors
    return errors
