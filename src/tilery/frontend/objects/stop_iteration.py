"""Keeps a StopIteration from leaving an iterator's own code as if it were any other exception."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tilery.errors import UnsupportedValueError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Body
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Static, Value
from tilery.frontend.objects.raising import Clause, handling, throw


@contextmanager
def inside_iterator(b: Builder, *, is_library: bool) -> Iterator[None]:
    """Surround a generator's code. In `map` and its like, Python would quietly end the loop."""
    outer = b.handlers

    def convert(stop: Value) -> NoReturn:
        inner, b.handlers = b.handlers, outer
        try:
            if is_library:
                b.fail(UnsupportedValueError, "StopIteration was raised within an iterator")
            error = call(b, Static(RuntimeError), Static("generator raised StopIteration"))
            throw(b, error, stop)
        finally:
            b.handlers = inner

    with handling(b, [Clause((StopIteration,), convert)]):
        yield


def outside_iterator(b: Builder, body: Body) -> Body:
    """Return a consumer's body that runs under the handlers of this place."""
    own = b.handlers

    def run(item: Value) -> None:
        inner, b.handlers = b.handlers, own
        try:
            body(item)
        finally:
            b.handlers = inner

    return run
