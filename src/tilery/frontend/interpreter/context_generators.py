"""Inlines a generator that `contextlib.contextmanager` wraps, with the `with`'s body at its yield.

The body stands under the generator's handlers, as if its exception were thrown in there.
A `return`, a `break` or a `continue` is noted, and is carried out once the generator has ended.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from tilery.errors import UnsupportedValueError
from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave, branch, exitable_block
from tilery.frontend.core.landings import with_landings
from tilery.frontend.core.single_use import Ticket
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, UNBOUND, Tuple, Value, cases
from tilery.frontend.core.variables import assigned, value_of
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.inlined_generators import Context, switched
from tilery.frontend.interpreter.statements import run_function
from tilery.frontend.interpreter.try_statements import redirected, resumptions
from tilery.frontend.interpreter.with_statements import Body, InlineManager
from tilery.syntax.names import Names

# Each function that the decorator returns has this code, and the generator in its cell `func`.
WRAPPER_CODE = contextlib.contextmanager(iter).__code__


@dataclass(frozen=True, eq=False)
class GeneratorManager(InlineManager):
    """What a call of such a function gives."""

    routine: Routine
    types: Hashable
    arguments: Mapping[str, Value]
    unused: Ticket

    @property
    def cls(self) -> type:
        return contextlib.AbstractContextManager

    def surround(self, frame: Frame, body: Body, live: Names) -> None:
        b, jumps = frame.b, resumptions(frame)
        if self.types in b.inlining or not self.unused.use(b):
            b.refuse("this context manager must be entered just once", "Make it in the `with`.")
        outer = Context(b.mode, b.inlining, b.loc, b.source_variables)
        # It is None if the body has ended. A jump's number is the length of a tuple of its value.
        outcome = Variable(b.site, "outcome")

        def yield_(item: Value) -> None:
            for when, case in cases(value_of(b, b.bindings.get(outcome))):
                if case != UNBOUND:
                    branch(b, when, partial(b.fail, UnsupportedValueError, "generator didn't stop"))
            b.bindings[outcome] = assigned(b, NONE)

            def run(landings: Sequence[Leave]) -> None:
                with redirected(frame, landings, live):
                    body(item)
                frame.keep(live)

            mode = outer.mode._replace(handled_errors=b.mode.handled_errors)
            with switched(b, outer._replace(mode=mode)):
                found = with_landings(b, run, [partial(_noted, n) for n in range(len(jumps))])
            b.bindings[outcome] = assigned(b, found)

        def resume(noted: Value) -> None:
            if noted == UNBOUND:
                b.fail(RuntimeError, "generator didn't yield")
            if isinstance(noted, Tuple):
                jumps[len(noted.items) - 1](noted.items[0])

        with switched(b, outer._replace(inlining=[*b.inlining, self.types])):
            self._run(b, yield_)
        each(b, resume, value_of(b, b.bindings.pop(outcome, None)))

    def _run(self, b: Builder, yield_: Callable[[Value], None]) -> None:
        def whole(leave: Leave) -> NoReturn:
            def return_(value: Value) -> NoReturn:
                frame.finish()
                leave(NONE)

            frame = Frame(b, self.routine, return_, b.loc)
            frame.yield_ = yield_
            run_function(frame, self.arguments)

        with b.within((self.routine.node, len(b.inlining))):
            exitable_block(b, "return", whole)


def _noted(number: int, value: Value) -> Tuple:
    return Tuple((value, *[NONE] * number))
