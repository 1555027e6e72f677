"""Code with several ways out, each of which leads to code of its own before they all meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave, exitable_block
from tilery.frontend.core.values import NONE, Value

Landing = Callable[[Value], Value | None]


def with_landings(
    b: Builder, body: Callable[[Sequence[Leave]], Value | None], landings: Sequence[Landing]
) -> Value:
    """Run a body that is given a jump to each landing. Return the value of whichever ends.

    A landing that no jump reaches is not translated, and costs nothing.
    """

    def nested(done: Leave, jumps: tuple[Leave, ...]) -> NoReturn:
        if len(jumps) == len(landings):
            done(body(jumps) or NONE)
        value = exitable_block(b, "landing", lambda jump: nested(done, (*jumps, jump)))
        with b.within(("landing", len(jumps))):
            done(landings[len(jumps)](value) or NONE)

    return exitable_block(b, "end", lambda done: nested(done, ()))
