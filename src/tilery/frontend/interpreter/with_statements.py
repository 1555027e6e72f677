"""Translates `with`."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import TracebackType

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.captures import query
from tilery.frontend.core.control import branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.registry import SEE_DOCS, call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, SingletonType, Static, Tuple, Value, constant
from tilery.frontend.interpreter.expressions import assign, evaluate, evaluate_call
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.starred_arguments import call_with_arguments
from tilery.frontend.interpreter.try_statements import (
    Block,
    exception_classes,
    live_around,
    with_cleanup,
)
from tilery.frontend.library.errstate import errors_handled_within
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.raising import rethrow
from tilery.frontend.objects.special_methods import special_method
from tilery.syntax.names import Names

Body = Callable[[Value], None]  # It is given what `__enter__` returns.


@dataclass(frozen=True)
class _Traceback(Value):
    """The last argument of `__exit__`. It can only be passed on, or compared with None."""

    @property
    def cls(self) -> type:
        return TracebackType

    def value_type(self) -> SingletonType:
        return SingletonType(self)


def translate_with(frame: Frame, stmt: ast.With, block: Block) -> None:
    live, loc = live_around(frame, frame.liveness.after[stmt], stmt), frame.b.loc

    def enter(items: Sequence[ast.withitem]) -> None:
        def body(entered: Value) -> None:
            if target := items[0].optional_vars:
                assign(frame, target, entered)
            if items[1:]:
                enter(items[1:])
            else:
                block(frame, stmt.body)

        frame.b.loc = loc
        with frame.b.within(items[0]):
            _manage(frame, items[0].context_expr, body, live)

    enter(stmt.items)


def _manage(frame: Frame, node: ast.expr, body: Body, live: Names) -> None:
    b = frame.b
    if isinstance(node, ast.Call):
        callee = evaluate(frame, node.func)
        if isinstance(callee, Static) and (known := _KNOWN.get(id(callee.value))):

            def finish(args: tuple[Value, ...], named: dict[str, Value]) -> Value:
                known(frame, body, live, *args, **named)
                return NONE

            call_with_arguments(
                b, callee, node.args, node.keywords, partial(evaluate, frame), finish
            )
            return
        manager = evaluate_call(frame, node, callee)
    else:
        manager = evaluate(frame, node)
    each(b, partial(_by_protocol, frame, body, live), manager)


def _errstate(frame: Frame, body: Body, live: Names, /, *args: Value, **settings: Value) -> None:
    if args:
        frame.b.fail(TypeError, "errstate() takes no positional arguments")
    with frame.b.handling(errors_handled_within(frame.b, settings)):
        body(NONE)


def _suppress(frame: Frame, body: Body, live: Names, /, *args: Value, **named: Value) -> None:
    if named:
        frame.b.fail(TypeError, "suppress() takes no keyword arguments")
    classes = exception_classes(frame.b, Tuple(args))
    with_cleanup(frame, partial(body, NONE), lambda: None, lambda _: None, live, classes)


def _nullcontext(frame: Frame, body: Body, live: Names, /, *args: Value, **named: Value) -> None:
    if named.keys() - {"enter_result"} or len(args) + len(named) > 1:
        frame.b.fail(TypeError, "nullcontext() takes only 'enter_result'")
    body((*args, *named.values(), NONE)[0])


_KNOWN = {
    id(np.errstate): _errstate,
    id(contextlib.suppress): _suppress,
    id(contextlib.nullcontext): _nullcontext,
}


def _by_protocol(frame: Frame, body: Body, live: Names, manager: Value) -> None:
    b, loc, names = frame.b, frame.b.loc, ("enter", "exit")
    if any(query(b, hasattr, manager.cls, f"__{name}__") == constant(False) for name in names):
        message = f"'{manager.describe()}' object does not support the context manager protocol"
        b.fail(TypeError, message)
    enter, exit_ = (isinstance(manager, Object) and special_method(b, manager, x) for x in names)
    if not (enter and exit_):
        b.refuse(f"`with` on a {manager.describe()} cannot be compiled", SEE_DOCS)

    def leave(*details: Value) -> Value:
        b.loc = loc
        return call(b, exit_, *details)

    def after_failure(exception: Value) -> None:
        suppresses = truth(b, leave(call(b, type, exception), exception, _Traceback()))
        branch(b, expr_builders.not_(suppresses), lambda: rethrow(b, exception))

    entered = call(b, enter)
    with_cleanup(
        frame, partial(body, entered), lambda: leave(NONE, NONE, NONE), after_failure, live
    )
