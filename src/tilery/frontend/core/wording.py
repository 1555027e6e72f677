"""The messages of Python's own exceptions, which a handler can read, and which versions reword."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.errors import InternalError
from tilery.frontend.core.emitter import escaped


def message_of(function: Callable[..., Any], *args: object) -> str:
    """Return the message with which a call fails in the running Python, as that of a check."""
    try:
        function(*args)
    except Exception as error:
        return escaped(str(error))
    raise InternalError(f"{function.__name__}{args} was expected to fail")
