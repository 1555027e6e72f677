"""Sends an exception to its handler, or out of the kernel.

The class of each exception is known where it is raised, and so is its handler. So no exception
exists at run time, and the passes see plain jumps. A check that no handler matches stays a check.

    try:                            try:
        x = a[i] / n                    except:
    except ZeroDivisionError:   ->          check in_range(i, len(a)) else IndexError
        x = 0.0                             if n == 0: exit except
                                            x = a[i] / n
                                            exit try
                                        x = 0.0
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

from tilery.errors import CallDeclined, LimitError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.control import Leave
from tilery.frontend.core.drafts import Compound, Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Static, Tuple, Value, alternatives, cases, constant
from tilery.frontend.objects.exception_objects import (
    NO_CAUSE,
    NO_TRACE,
    ExceptionInstance,
    ExceptionObject,
    by_python,
    from_message,
    shortened,
    with_identity,
)
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.ir.build import FALSE
from tilery.ir.failures import allocates, calls_python
from tilery.ir.statements import Check, For, LoopKind, Stmt
from tilery.location import name_of_class
from tilery.runtime import callbacks

Classes = tuple[type[BaseException], ...]


class Clause(NamedTuple):
    classes: Classes
    jump: Leave  # It takes the exception.


@dataclass(frozen=True)
class Handlers:
    """The clauses of one `try`, or else the exception that a clause is handling."""

    outer: Handlers | None
    draft: Draft  # Code that is put elsewhere, as in the prologue, is not covered.
    clauses: Sequence[Clause] = ()
    handled: Value | None = None

    def divert(self, b: Builder, check: Check) -> bool:
        if not _is_catchable(check.exception):
            return False
        if not (_clause_for(b, check.exception) or being_handled(b)):
            return False
        exception = from_message(
            check.exception, check.message, *check.values, is_exact=not b.paraphrases
        )
        if check.condition == FALSE:
            throw(b, exception)
        bindings, b.bindings = b.bindings, dict(b.bindings)
        with b.when(expr_builders.not_(check.condition), rare=True):
            throw(b, exception)
        b.bindings = bindings
        return True

    def marked(self, b: Builder, stmt: Stmt) -> Stmt:
        # A buffer that a pass makes for a loop takes that loop's location.
        if not (stmt.loc and (calls_python(stmt) or allocates(stmt) or isinstance(stmt, For))):
            return stmt
        clauses = (clause for x in _open_handlers(b) for clause in x.clauses)
        names = frozenset(name_of_class(cls) for clause in clauses for cls in clause.classes)
        return replace(stmt, loc=replace(stmt.loc, missed_classes=names))


@contextmanager
def handling(
    b: Builder, clauses: Sequence[Clause] = (), handled: Value | None = None
) -> Iterator[None]:
    """Surround the body of a `try` with these clauses, or of a clause that handles an exception."""
    outer = b.handlers
    assert outer is None or isinstance(outer, Handlers)
    b.handlers = Handlers(outer, b.draft, clauses, handled)
    try:
        yield
    finally:
        b.handlers = outer


def _open_handlers(b: Builder) -> Iterator[Handlers]:
    found = b.handlers
    while isinstance(found, Handlers):
        if found.draft in b.draft.lineage():
            yield found
        found = found.outer


def being_handled(b: Builder) -> Value | None:
    """Return what a bare `raise` would raise, if that is known."""
    return next((x.handled for x in _open_handlers(b) if x.handled), None)


def watched_classes(b: Builder) -> Classes:
    """Return the classes whose exceptions must not simply end the kernel, if raised here."""
    found = {cls for x in _open_handlers(b) for clause in x.clauses for cls in clause.classes}
    if being_handled(b):  # They get a context.
        found.add(Exception)
    widest = (x for x in found if not issubclass(x, tuple(found - {x})))
    return tuple(sorted(widest, key=lambda cls: (cls.__module__, cls.__qualname__)))


def is_caught(b: Builder, cls: type[BaseException]) -> bool:
    return b.handlers is not None and _clause_for(b, cls) is not None


def _is_catchable(cls: type[BaseException]) -> bool:
    return not issubclass(cls, LimitError | CallDeclined)


def _clause_for(b: Builder, cls: type[BaseException]) -> Clause | None:
    for handlers in _open_handlers(b) if _is_catchable(cls) else ():
        for clause in handlers.clauses:
            if any(query(b, issubclass, cls, x) == constant(True) for x in clause.classes):
                return clause
    return None


def throw(b: Builder, exception: Value, cause: Value = NO_CAUSE) -> NoReturn:
    """Translate `raise exception from cause`."""

    def throw_one(given: Value, given_cause: Value) -> NoReturn:
        one = _instance(b, given, "exceptions must derive from BaseException")
        if given_cause not in (NO_CAUSE, NONE):
            message = "exception causes must derive from BaseException"
            given_cause = shortened(_instance(b, given_cause, message))
        if given_cause != NO_CAUSE:
            one = replace(one, cause=given_cause)
        handled = being_handled(b)
        if handled and not any(given == x for x in alternatives(handled)):
            one = replace(one, context=shortened(handled))
        if not _clause_for(b, one.cls) and not one.has_history:
            _leave_kernel(b, one)
        _deliver(b, one.passing(b))

    each(b, throw_one, exception, cause)
    raise Unreachable


def rethrow(b: Builder, exception: Value) -> NoReturn:
    """Let an exception go on its way, as a bare `raise` does."""
    each(b, lambda one: _deliver(b, one), exception)
    raise Unreachable


def throw_from_call(b: Builder, exception: Value, *, keeps_trace: bool) -> NoReturn:
    """Let an exception go on that a function has returned to the call at hand."""

    def arrive(one: ExceptionObject) -> NoReturn:
        if handled := being_handled(b):
            context = shortened(handled)
            options = [(when, context if x == NONE else x) for when, x in cases(one.context)]
            one = replace(one, context=choose(b, options))
        _deliver(b, (one if keeps_trace else replace(one, trace=NO_TRACE)).passing(b))

    each(b, arrive, exception)
    raise Unreachable


def exception_class(value: Value) -> type[BaseException] | None:
    cls = value.value if isinstance(value, Static) else None
    return cls if isinstance(cls, type) and issubclass(cls, BaseException) else None


def _instance(b: Builder, value: Value, complaint: str) -> ExceptionObject:
    if cls := exception_class(value):
        value = call(b, value) if is_caught(b, cls) else by_python(cls, (), {})
    if not issubclass(value.cls, BaseException):
        b.fail(TypeError, complaint)
    if isinstance(value, ExceptionInstance):
        return ExceptionObject(value.cls, value)
    if not isinstance(value, ExceptionObject):
        b.refuse(f"this {value.describe()} cannot be raised", "Make it where it is raised.")
    return value


def _deliver(b: Builder, exception: ExceptionObject) -> NoReturn:
    if not (clause := _clause_for(b, exception.cls)):
        _leave_kernel(b, exception)
    if b.raw_depth:
        _run_loops_in_order(b)
    clause.jump(with_identity(b, exception))


def _run_loops_in_order(b: Builder) -> None:
    """Make the library's open loops serial, since no jump may leave any other kind."""
    for body in b.draft.lineage():
        last = body.parent.items[-1] if body.parent and body.parent.items else None
        if not (isinstance(last, Compound) and body in last.bodies.values()):
            continue
        if isinstance(last.head, For) and last.head.kind is LoopKind.PAIRWISE:
            b.refuse("a failure in this sum cannot be caught", "Compute its terms first.")
        if isinstance(last.head, For):
            last.head = replace(last.head, kind=LoopKind.SERIAL, threaded_if=None)


def _leave_kernel(b: Builder, exception: ExceptionObject) -> NoReturn:
    handlers, b.handlers = b.handlers, None
    try:
        if not exception.has_history:
            match exception.state:
                case Tuple((Static(str(message)),)) if message:
                    b.fail(exception.cls, message, is_raised=True)
                case Tuple(()):
                    b.fail(exception.cls, "", is_raised=True)
        with b.translation.shadows.raising():
            run_in_python(b, Deferred(type(None), callbacks.throw, (exception,)), callbacks.leave)
        b.fail(exception.cls, "")  # This is not reached.
    finally:
        b.handlers = handlers
