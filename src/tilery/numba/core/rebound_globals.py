"""Warns of a program that relies on Numba's freezing of globals.

Given signatures, Numba compiles at once. Some programs use that to specialise one function many
times: they set its globals, decorate it, keep the result, and set the globals again. Tilery reads
the current ones at each call, and so gives another result.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from tilery.numba.core.errors import NumbaWarning
from tilery.numba.core.serialize import used_names


class GlobalsWatch:
    """Has the values that a function's globals had when it was decorated."""

    def __init__(self, function: FunctionType, values: dict[str, object]) -> None:
        self._function, self._values = function, values

    @staticmethod
    def of(function: FunctionType) -> GlobalsWatch | None:
        """Return a watch, unless the function is decorated as it is defined, or needs none."""
        if _is_being_defined(function.__code__):
            return None
        namespace = function.__globals__
        names = sorted(used_names(function.__code__) & namespace.keys())
        values = {x: namespace[x] for x in names if not isinstance(namespace[x], ModuleType)}
        return GlobalsWatch(function, values) if values else None

    def check(self) -> None:
        """Warn if one has been rebound, but only once."""
        namespace, code = self._function.__globals__, self._function.__code__
        for name, old in self._values.items():
            if (new := namespace.get(name)) is not old and not _are_equal_scalars(old, new):
                self._values = {}
                message = (
                    f"the global '{name}' has been rebound since {code.co_qualname}() was given "
                    "its signatures. Numba would have kept the old value, but Tilery uses the new "
                    "one. To keep a value, pass it as an argument or close over it."
                )
                warnings.warn_explicit(message, NumbaWarning, code.co_filename, code.co_firstlineno)
                return

    def call(self, function: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        self.check()
        return function(*args, **keywords)


def _is_being_defined(code: CodeType) -> bool:
    """Return whether the code that has its `def` is still running."""
    frame: FrameType | None = sys._getframe()
    while frame and not any(x is code for x in frame.f_code.co_consts):
        frame = frame.f_back
    return frame is not None


def _are_equal_scalars(old: object, new: object) -> bool:
    return type(old) is type(new) and isinstance(old, int | float | complex | str) and old == new
