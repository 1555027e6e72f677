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
from tilery.frontend.objects.heap_structs import allocate_struct
from tilery.frontend.objects.raising import Clause, handling, throw_from_call
from tilery.frontend.objects.structs import Family, Struct, Tier
from tilery.syntax.names import NO_NAMES

_BOX = Family(BaseException, Struct, first_tier=Tier.HEAP)


@dataclass(frozen=True)
class _Failed(Record):
    """The result of a call that has raised. Its item is the exception, or a struct with that."""

    of: type = BaseException


def returning_failures(
    frame: Frame, classes: tuple[type, ...], run: Callable[[], NoReturn], *, is_recursive: bool
) -> None:
    """Translate the body of a function, which returns any exception of these classes."""
    b, entry = frame.b, dict(frame.b.bindings)
    if not classes:
        run()

    def body(jumps: Sequence[Leave]) -> None:
        with handling(b, [Clause(classes, unwinding(frame, entry, NO_NAMES, jumps[0]))]):
            run()

    def fail(exception: Value) -> NoReturn:
        if is_recursive:  # Its calls are short and many, so its usual result is kept small.
            exception = allocate_struct(b, _BOX, {"exception": exception})
        frame.return_(_Failed((exception,)))

    with_landings(b, body, [fail])


def unless_failed(b: Builder, routine: Routine, result: Value) -> Value:
    """Return a call's result, after raising it if it is an exception."""
    for when, case in cases(result):
        if isinstance(case, _Failed):
            throw = partial(_throw, b, case.items[0], routine)
            branch(b, when, throw)
    rest = tuple(pair for pair in cases(result) if not isinstance(pair[1], _Failed))
    return Union(rest) if rest[1:] else rest[0][1]


def _throw(b: Builder, item: Value, routine: Routine) -> NoReturn:
    exception = item.load(b, "exception") if isinstance(item, Struct) else item
    # An operation's lines are those of its first caller.
    throw_from_call(b, exception, keeps_trace=not routine.is_library)
