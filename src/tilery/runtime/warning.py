"""Warns for compiled code, in the name of the user's line."""

from __future__ import annotations

import sys
import warnings
from functools import cache
from types import FrameType
from typing import Any

from tilery.location import is_ours
from tilery.runtime import printing


def warn(message: str, category: type[Warning], place: tuple[str, int] | int) -> bool:
    """Warn of a file and a line, or of the kernel's caller so many levels further up."""
    if isinstance(place, int):
        frame = _outside(sys._getframe())
        for _ in range(place):
            frame = _outside(frame.f_back or frame)
        scope, place = frame.f_globals, (frame.f_code.co_filename, frame.f_lineno)
    else:
        scope = _globals_of(place[0])
    registry = scope.setdefault("__warningregistry__", {})
    module = scope.get("__name__", "<string>")
    warnings.warn_explicit(message, category, *place, module, registry)
    # If Python makes the call again, the registry keeps it from repeating the others.
    is_recorded = (message, category, place[1]) in registry
    if not (is_recorded or _is_ignored(message, category, module, place[1])):
        printing.count(warnings, 1)
    return True


def _is_ignored(message: str, category: type[Warning], module: str, line: int) -> bool:
    def matches(pattern: Any, text: str) -> bool:
        return bool(pattern == text if type(pattern) is str else not pattern or pattern.match(text))

    state: Any = warnings
    filters = state._get_filters() if hasattr(state, "_get_filters") else state.filters
    for action, of_message, cls, of_module, of_line in filters:
        is_here = of_line in (0, line) and matches(of_module, module)
        if is_here and issubclass(category, cls) and matches(of_message, message):
            return bool(action == "ignore")
    return False


def _outside(frame: FrameType) -> FrameType:
    while is_ours(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return frame


@cache
def _globals_of(file: str) -> dict[str, Any]:
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return next((x for x in scopes if x.get("__file__") == file), {"__name__": "__main__"})
