"""Translates `try` and `raise`. `objects.raising` turns each failure within them into a jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn

from tilery.frontend.core.bindings import Binding, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.landings import with_landings
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import NONE, Method, Static, Tuple, Value
from tilery.frontend.interpreter.enclosing import enclosing_variables
from tilery.frontend.interpreter.expressions import evaluate, evaluate_call
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.exception_objects import NO_CAUSE, by_python
from tilery.frontend.objects.raising import (
    Classes,
    Clause,
    being_handled,
    exception_class,
    handling,
    is_caught,
    rethrow,
    throw,
)
from tilery.syntax.names import Names, bound_names, read_names

Block = Callable[[Frame, Sequence[ast.stmt]], None]
Bindings = dict[Variable, Binding]

# Compiled code meets these in its run-time library, from where no jump leads to a handler.
_UNDELIVERED = (KeyboardInterrupt, MemoryError, RecursionError)


def translate_raise(frame: Frame, stmt: ast.Raise) -> NoReturn:
    b = frame.b
    b.translation.watched.raises.update(() if frame.is_library else [b.loc])
    if stmt.exc:
        exception = _raised(frame, stmt.exc)
        throw(b, exception, evaluate(frame, stmt.cause) if stmt.cause else NO_CAUSE)
    if handled := being_handled(b):
        rethrow(b, handled)
    b.refuse("a bare `raise` must be within an `except` clause", "Name the exception.")


def _raised(frame: Frame, node: ast.expr) -> Value:
    """Evaluate an exception. Python makes one that no handler sees, so any class will do."""
    if not isinstance(node, ast.Call):
        return evaluate(frame, node)
    callee = evaluate(frame, node.func)
    if (cls := exception_class(callee)) and not is_caught(frame.b, cls):
        callee = Method(_made_by_python, callee)
    return evaluate_call(frame, node, callee)


def _made_by_python(b: Builder, cls: Static, /, *args: Value, **kwargs: Value) -> Value:
    return by_python(cls.value, args, kwargs)


implements(_made_by_python, unions=True)(_made_by_python)


def translate_try(frame: Frame, stmt: ast.Try, block: Block) -> None:
    if not stmt.finalbody:
        _try_except(frame, stmt, block)
        return

    def body() -> None:
        if stmt.handlers:
            _try_except(frame, stmt, block)
        else:
            block(frame, stmt.body)

    def after_failure(exception: Value) -> NoReturn:
        block(frame, stmt.finalbody)
        rethrow(frame.b, exception)

    live = frame.liveness.before[stmt.finalbody[0]]
    with_cleanup(frame, body, partial(block, frame, stmt.finalbody), after_failure, live)


def _try_except(frame: Frame, stmt: ast.Try, block: Block) -> None:
    b, liveness, entry = frame.b, frame.liveness, dict(frame.b.bindings)
    classes = [_caught_by(frame, stmt, handler) for handler in stmt.handlers]
    after = liveness.before[stmt.finalbody[0]] if stmt.finalbody else liveness.after[stmt]

    def body(jumps: Sequence[Leave]) -> None:
        clauses = [
            Clause(
                caught,
                unwinding(frame, entry, liveness.before[handler.body[0]] - {handler.name}, jump),
            )
            for caught, handler, jump in zip(classes, stmt.handlers, jumps, strict=True)
        ]
        with handling(b, clauses):
            block(frame, stmt.body)
        block(frame, stmt.orelse)
        frame.keep(after)

    def handle(handler: ast.ExceptHandler, exception: Value) -> None:
        with handling(b, handled=exception):
            if handler.name:
                frame.write(handler.name, exception)
                _then_unbind(frame, handler, handler.name, after, block)
            else:
                block(frame, handler.body)
        frame.keep(after)

    with_landings(b, body, [partial(handle, handler) for handler in stmt.handlers])


def _then_unbind(
    frame: Frame, handler: ast.ExceptHandler, name: str, after: Names, block: Block
) -> None:
    """Translate a handler's body, after which Python deletes the name of the exception."""
    live = after | frame.liveness.on_exception[handler.body[0]]
    live = live.union(*(loop.after | loop.head for loop in frame.loops[-1:]))
    if name not in live:
        block(frame, handler.body)
        return

    def unbind() -> None:
        frame.write(name, NONE)
        frame.delete(name)

    def after_failure(exception: Value) -> NoReturn:
        unbind()
        rethrow(frame.b, exception)

    with_cleanup(frame, partial(block, frame, handler.body), unbind, after_failure, live)


def _caught_by(frame: Frame, stmt: ast.Try, handler: ast.ExceptHandler) -> Classes:
    """Return a clause's classes. Python would look them up only once an exception has come."""
    b, node = frame.b, handler.type
    if node is None:
        return (BaseException,)
    value: Value = NONE
    bindings, loc = b.bindings, b.loc
    b.bindings = dict(bindings)
    with b.inside() as draft, suppress(Unreachable):
        draft.abandoned = True
        is_plain = not any(isinstance(x, ast.Call | ast.NamedExpr) for x in ast.walk(node))
        if is_plain and not read_names(node) & bound_names(*stmt.body):
            value = evaluate(frame, node)
    b.bindings = bindings
    frame.move_to(node)
    classes = exception_classes(b, value)
    b.loc = loc
    return classes


def exception_classes(b: Builder, value: Value) -> Classes:
    """Return the classes in a class or a tuple of them, or raise CompileError."""
    if isinstance(value, Tuple):
        return tuple(cls for item in value.items for cls in exception_classes(b, item))
    if not (cls := exception_class(value)):
        b.refuse(
            "the class of exception to catch must be known at compile time",
            "Name a class, or a tuple of classes.",
        )
    if cls in _UNDELIVERED:
        b.refuse(f"{cls.__name__} cannot be caught here", "Catch it around the kernel's call.")
    return (cls,)


def unwinding(frame: Frame, entry: Bindings, live: Names, jump: Leave) -> Leave:
    """Return a jump that first forgets the variables of all calls that began since the entry."""
    b = frame.b

    def leave(exception: Value) -> NoReturn:
        frame.keep(live)
        kept = {v: x for v, x in b.bindings.items() if v in entry or v.frame == frame.namespace.id}
        changed = (x.type_set for v, x in kept.items() if x is not entry.get(v))
        held = [exception, *(x for types in changed for x in types.singletons())]
        b.bindings = kept | {
            v: b.bindings[v] for v in enclosing_variables(b, held) if v in b.bindings
        }
        jump(exception)

    return leave


def with_cleanup(
    frame: Frame,
    body: Callable[[], None],
    cleanup: Callable[[], object],
    after_failure: Callable[[Value], object],
    live: Names,
    classes: Classes = (BaseException,),
) -> None:
    """Translate a body, and after each way out of it, a copy of the cleanup.

    An exception of these classes leads to `after_failure` instead, which may let the code go on.
    `live` has the variables that are needed after the body, however it is left.
    """
    b, entry, loops, return_ = frame.b, dict(frame.b.bindings), frame.loops, frame.return_

    def resume(leave: Leave, needed: Names | None, value: Value) -> NoReturn:
        cleanup()
        if needed is not None:
            frame.keep(needed)
        leave(value)

    def fail(exception: Value) -> None:
        with handling(b, handled=exception):
            after_failure(exception)
        frame.keep(live)

    def protected(jumps: Sequence[Leave]) -> None:
        def returned(value: Value) -> NoReturn:
            frame.keep(live)
            jumps[1](value)

        frame.return_ = returned
        if loops:
            inner = replace(loops[-1], break_=jumps[2], continue_=jumps[3], after=live, head=live)
            frame.loops = [*loops[:-1], inner]
        try:
            with handling(b, [Clause(classes, unwinding(frame, entry, live, jumps[0]))]):
                body()
        finally:
            frame.loops, frame.return_ = loops, return_
        with b.within("cleanup"):
            cleanup()
        frame.keep(live)

    landings: list[Callable[[Value], None]] = [fail, partial(resume, return_, None)]
    for loop in loops[-1:]:
        landings += (
            partial(resume, loop.break_, loop.after),
            partial(resume, loop.continue_, loop.head),
        )
    with_landings(b, protected, landings)
