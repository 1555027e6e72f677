"""Brings an exception from a function that is not inlined to its caller's handler.

Such a function is compiled for the classes that its caller watches, and returns one as its result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave, branch
from tilery.frontend.core.landings import with_landings
from tilery.frontend.core.values import Record, Union, Value, cases
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.try_statements import unwinding
from tilery.frontend.objects.raising import Clause, handling, throw_from_call
from tilery.syntax.names import NO_NAMES


@dataclass(frozen=True)
class _Failed(Record):
    """The result of a call that has raised. Its only item is the exception."""

    of: type = BaseException


def returning_failures(
    frame: Frame, classes: tuple[type, ...], run: Callable[[], NoReturn]
) -> None:
    """Translate the body of a function, which returns any exception of these classes."""
    b, entry = frame.b, dict(frame.b.bindings)
    if not classes:
        run()

    def body(jumps: Sequence[Leave]) -> None:
        with handling(b, [Clause(classes, unwinding(frame, entry, NO_NAMES, jumps[0]))]):
            run()

    with_landings(b, body, [lambda exception: frame.return_(_Failed((exception,)))])


def unless_failed(b: Builder, routine: Routine, result: Value) -> Value:
    """Return a call's result, after raising it if it is an exception."""
    for when, case in cases(result):
        if isinstance(case, _Failed):
            # An operation's lines are those of its first caller.
            throw = partial(throw_from_call, b, case.items[0], keeps_trace=not routine.is_library)
            branch(b, when, throw)
    rest = tuple(pair for pair in cases(result) if not isinstance(pair[1], _Failed))
    return Union(rest) if rest[1:] else rest[0][1]
