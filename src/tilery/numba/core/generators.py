"""Lets Python iterate over a compiled generator.

`step` runs a generator's state machine up to its next item. It is made a resumable call (see
`runtime.native.resumable_calls`), so the machine stays in native memory from one step to the next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat
from typing import Any

from tilery.api.specialise import library
from tilery.errors import UnsupportedValueError
from tilery.runtime.native.resumable_calls import next_item

_VOID = "this generator cannot go on, since other code uses an object that it changes"


def step(function: Any, state: list[Any], args: Any, keywords: Any) -> Any:
    """This is what is compiled."""
    if len(state) == 0:
        retain(state, function(*args) if keywords is None else function(*args, **keywords))
    for item in state[0]:
        return (item,)
    return None


def retain(state: list[Any], generator: object) -> None:
    """Append a generator to the shadow of a list, but never to the list itself."""


def items_of(call: object) -> Iterator[Any]:
    """Return the items of a resumable call."""
    return map(_next_item(), repeat(call))


@cache
def _next_item() -> Callable[[object], Any]:
    return library().builtin(
        next_item, [UnsupportedValueError, _VOID, ValueError, "generator already executing"]
    )
