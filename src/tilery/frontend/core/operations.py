"""The library's functions that are compiled once and called, where the others are inlined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

OPERATIONS: dict[object, int] = {}  # Each maps to the number of its uses that may be inlined.
NEVER = -1  # Not even a single use in a loop, or one on small arrays, is inlined.


def operation(*, inlined_up_to: int = 0) -> Callable[[F], F]:
    """Mark a function in the compiled subset as a named operation, such as `solve`.

    It becomes a function of the program that all its uses share. One that may fuse with the code
    around it is inlined instead, unless it has too many uses.
    """

    def register(function: F) -> F:
        OPERATIONS[function] = inlined_up_to
        return function

    return register
