"""Translates `try` and `raise`. `objects.raising` turns each failure within them into a jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
    watched_classes,
)
from tilery.frontend.objects.run_time_failures import (
    may_take_long,
    sees_interrupts,
    take_interrupt,
    watch_interrupts,
)
from tilery.syntax.names import Names, bound_names, read_names

Block = Callable[[Frame, Sequence[ast.stmt]], None]
Bindings = dict[Variable, Binding]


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

    live = frame.liveness.before[stmt.finalbody[0]] | frame.liveness.after[stmt]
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
        was_watching = sees_interrupts(b)
        with handling(b, clauses):
            if sees_interrupts(b) and not was_watching:
                _interruptible(frame, stmt, block)
            else:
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


def _interruptible(frame: Frame, stmt: ast.Try, block: Block) -> None:
    """Translate the body of the outermost `try` that catches Ctrl-C."""
    b, liveness = frame.b, frame.liveness
    live = live_around(frame, liveness.after[stmt.body[-1]], stmt.body[0])
    body = partial(block, frame, stmt.body)
    with_cleanup(frame, body, lambda: None, partial(rethrow, b), live, watched_classes(b), True)


def live_around(frame: Frame, after: Names, stmt: ast.stmt) -> Names:
    """Return what is live after a statement, or wherever it may jump or raise to."""
    loops = (loop.after | loop.head for loop in frame.loops[-1:])
    return after.union(frame.liveness.on_exception[stmt], *loops)


def _then_unbind(
    frame: Frame, handler: ast.ExceptHandler, name: str, after: Names, block: Block
) -> None:
    """Translate a handler's body, after which Python deletes the name of the exception."""
    live = live_around(frame, after, handler.body[0])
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
    # Temporary arrays fail where no jump leads to a handler, and a GPU does not hear Ctrl-C.
    if cls is MemoryError or (cls is KeyboardInterrupt and b.translation.has_device):
        b.refuse(f"{cls.__name__} cannot be caught here", "Catch it around the kernel's call.")
    return (cls,)


def unwinding(frame: Frame, entry: Bindings, live: Names, jump: Leave) -> Leave:
    """Return a jump that first forgets the calls and structs that have begun since the entry."""
    b, site = frame.b, frame.b.site
    is_inside = b.translation.is_inside

    def leave(exception: Value) -> NoReturn:
        frame.keep(live)
        kept = {v: x for v, x in b.bindings.items() if v in entry or not is_inside(v.frame, site)}
        changed = (x.type_set for v, x in kept.items() if x is not entry.get(v))
        held = [exception, *(x for types in changed for x in types.singletons())]
        b.bindings = kept | {
            v: b.bindings[v] for v in enclosing_variables(b, held) if v in b.bindings
        }
        jump(exception)

    return leave


def resumptions(frame: Frame) -> list[Leave]:
    """Return what `return` does here, and within a loop, what `break` and `continue` do."""

    def resume(leave: Leave, live: Names, value: Value) -> NoReturn:
        frame.keep(live)
        leave(value)

    found = [frame.return_]
    for loop in frame.loops[-1:]:
        found += (
            partial(resume, loop.break_, loop.after),
            partial(resume, loop.continue_, loop.head),
        )
    return found


@contextmanager
def redirected(frame: Frame, jumps: Sequence[Leave], live: Names) -> Iterator[None]:
    """Meanwhile, have these jumps stand in for the `resumptions`."""
    loops, return_ = frame.loops, frame.return_

    def returned(value: Value) -> NoReturn:
        frame.keep(live)
        jumps[0](value)

    frame.return_ = returned
    if loops:
        inner = replace(loops[-1], break_=jumps[1], continue_=jumps[2], after=live, head=live)
        frame.loops = [*loops[:-1], inner]
    try:
        yield
    finally:
        frame.loops, frame.return_ = loops, return_


def with_cleanup(
    frame: Frame,
    body: Callable[[], None],
    cleanup: Callable[[], object],
    after_failure: Callable[[Value], object],
    live: Names,
    classes: Classes = (BaseException,),
    starts_watching: bool = False,
) -> None:
    """Translate a body, and after each way out of it, a copy of the cleanup.

    An exception of these classes leads to `after_failure` instead, which may let the code go on.
    `live` has the variables that are needed after the body, however it is left.
    """
    b, entry = frame.b, dict(frame.b.bindings)
    was_watching, is_watching = sees_interrupts(b) and not starts_watching, False

    def stop_watching() -> None:
        if is_watching:
            watch_interrupts(b, False)

    def watched_body() -> None:
        nonlocal is_watching
        start = b.placeholder()
        try:
            body()
        finally:
            is_watching = not was_watching and sees_interrupts(b)
            if is_watching := is_watching and may_take_long(b.draft.statements()):
                with b.inside(start):
                    b.source_variables = ()
                    watch_interrupts(b, True)
        if is_watching:
            take_interrupt(b)

    def protected(jumps: Sequence[Leave]) -> None:
        clause = Clause(classes, unwinding(frame, entry, live, jumps[0]))
        with redirected(frame, jumps[1:], live), handling(b, [clause]):
            watched_body()
        stop_watching()
        with b.within("cleanup"):
            cleanup()
        frame.keep(live)

    def fail(exception: Value) -> None:
        stop_watching()
        with handling(b, handled=exception):
            after_failure(exception)
        frame.keep(live)

    def resume(leave: Leave, value: Value) -> NoReturn:
        stop_watching()
        cleanup()
        leave(value)

    with_landings(b, protected, [fail, *(partial(resume, x) for x in resumptions(frame))])
