"""Tells which floating-point errors `np.errstate` asks to handle with more than a warning."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy._core import umath

from tilery.options import FloatErrors

# NumPy keeps its settings in this context variable, as a capsule.
VARIABLE: Any = vars(umath)["_extobj_contextvar"]
# It takes the keywords of `np.seterr`, and returns such a capsule, in which the rest is as now.
settings_with: Any = vars(umath)["_make_extobj"]
_QUIET = ("ignore", "warn")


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
