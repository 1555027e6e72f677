"""Inlines a generator that is consumed once, with the consumer's body at each `yield`.

def evens(n):                      for i in range(n):
    for i in range(n):                 if i % 2 == 0:
        if i % 2 == 0:        ->           x = i
            yield i                        total += x
for x in evens(n):
    total += x
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.control import Leave, exitable_block
from tilery.frontend.core.iteration import Body
from tilery.frontend.core.single_use import Origin
from tilery.frontend.core.values import Value
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.statements import run_function
from tilery.ir.expressions import Expr
from tilery.location import Location

_MAX_COPIED = 600  # The further copies of a consumer's body may together have so many operations.


class Context(NamedTuple):
    """What the builder knows of the function that is running."""

    mode: Mode
    inlining: list[Hashable]
    loc: Location
    source_variables: tuple[tuple[str, Expr], ...]


@contextmanager
def switched(b: Builder, context: Context) -> Iterator[None]:
    outer = Context(b.mode, b.inlining, b.loc, b.source_variables)
    b.mode, b.inlining, b.loc, b.source_variables = context
    try:
        yield
    finally:
        b.mode, b.inlining, b.loc, b.source_variables = outer


def inlined_generator(
    b: Builder,
    routine: Routine,
    types: Hashable,
    mode: Mode,
    arguments: Mapping[str, Value],
    origin: Origin,
    body: Body,
) -> Value:
    """Emit the generator around the body, and return its result.

    Raise Restart if the copies of the body grow too large.
    """
    consumer = Context(b.mode, b.inlining, b.loc, b.source_variables)
    sizes: dict[int, int] = {}

    def run(leave: Leave) -> NoReturn:
        def return_(value: Value) -> NoReturn:
            frame.finish()
            leave(value)

        def yield_(item: Value) -> None:
            # The consumer cannot see these variables, so its joins need not store them.
            before, mark = b.bindings, b.mark()
            frame.finish()
            hidden = {x: binding for x, binding in before.items() if x not in b.bindings}
            with switched(b, consumer):
                body(item)
            b.bindings |= hidden
            sizes[b.site] = b.mark() - mark
            if sum(sizes.values()) - max(sizes.values()) > _MAX_COPIED and not b.unroll_up_to:
                origin.needs_state()

        frame = Frame(b, routine, return_, consumer.loc)
        frame.yield_ = yield_
        run_function(frame, arguments)

    own = mode._replace(handled_errors=b.mode.handled_errors)
    context = consumer._replace(mode=own, inlining=[*b.inlining, types])
    with switched(b, context), b.within((routine.node, len(b.inlining))):
        return exitable_block(b, "return", run)
