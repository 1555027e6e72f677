"""Logs for compiled code, in the name of the user's line."""

from __future__ import annotations

import sys
from typing import Any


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
