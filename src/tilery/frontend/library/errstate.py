"""`with np.errstate(...)`, which decides what `scalars/float_errors.py` checks in its body."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import NONE, Static, Value
from tilery.options import FloatErrors

_MODES = {"ignore": False, "warn": False, "raise": True, "call": True, "print": True, "log": True}


def errors_handled_within(b: Builder, settings: Mapping[str, Value]) -> FloatErrors:
    """Return the errors that are handled in the body of an `errstate` with these keywords."""
    errors = b.mode.handled_errors
    if unknown := sorted(settings.keys() - {"all", "call", *np.geterr()}):
        b.fail(TypeError, f"errstate() got an unexpected keyword argument '{unknown[0]}'")
    for name in np.geterr():
        own = settings.get(name, NONE)
        if (mode := settings.get("all", NONE) if own == NONE else own) == NONE:
            continue
        if not isinstance(mode, Static):
            b.refuse("a mode of np.errstate must be known at compile time", "Write it as a string.")
        if not isinstance(mode.value, str) or mode.value not in _MODES:
            b.fail(ValueError, f"invalid error mode {mode.value!r}")
        error = FloatErrors[name.upper()]
        errors = errors | error if _MODES[mode.value] else errors & ~error
    if b.translation.has_device and errors & ~b.mode.handled_errors:
        b.refuse(
            "a GPU kernel cannot ask for more than a warning", "Put the `with` around its call."
        )
    return errors
