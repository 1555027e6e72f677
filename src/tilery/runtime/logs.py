"""Logs and warns for compiled code, in the name of the user's line."""

from __future__ import annotations

import sys
import warnings
from functools import cache
from types import FrameType
from typing import Any

from tilery.location import is_ours


def logger_named(root: Any, name: str | None) -> Any:
    return root if not name or name == root.name else root.manager.getLogger(name)


def is_enabled(logger: Any, level: int) -> bool:
    return bool(logger.isEnabledFor(level))


def has_handlers(logger: Any) -> bool:
    return bool(logger.handlers)


def configure(root: Any) -> None:
    """Do what the functions of `logging` do before they turn to the root logger."""
    if not root.handlers:
        sys.modules["logging"].basicConfig()


def log(
    logger: Any, level: int, place: tuple[str, int, str], extra: Any, message: object, *args: object
) -> None:
    file, line, function = place
    logger.handle(
        logger.makeRecord(logger.name, level, file, line, message, args, None, function, extra)
    )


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
    warnings.warn_explicit(message, category, *place, scope.get("__name__", "<string>"), registry)
    return True


def _outside(frame: FrameType) -> FrameType:
    while is_ours(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return frame


@cache
def _globals_of(file: str) -> dict[str, Any]:
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return next((x for x in scopes if x.get("__file__") == file), {"__name__": "__main__"})
