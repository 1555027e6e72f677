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
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.control import branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, SingletonType, Static, Tuple, Value, constant
from tilery.frontend.interpreter.expressions import assign, evaluate, evaluate_call
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.try_statements import (
    Block,
    exception_classes,
    live_around,
    with_cleanup,
)
from tilery.frontend.library.errstate import errors_handled_within
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.raising import Classes, rethrow
from tilery.frontend.objects.special_methods import special_method
from tilery.options import FloatErrors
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


class InlineManager(Value):
    """A context manager that translates its `with` itself."""

    def surround(self, frame: Frame, body: Body, live: Names) -> None:
        raise NotImplementedError


class BlockTaker(Value):
    """A context manager that is given the source of its block, and so must be the only one."""

    def take(self, frame: Frame, body: Sequence[ast.stmt], live: Names) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class _Errstate(InlineManager):
    errors: FloatErrors

    @property
    def cls(self) -> type:
        return np.errstate

    def surround(self, frame: Frame, body: Body, live: Names) -> None:
        with frame.b.handling(self.errors):
            body(NONE)


def _errstate(b: Builder, /, *args: Value, **settings: Value) -> Value:
    if args:
        b.fail(TypeError, "errstate() takes no positional arguments")
    return _Errstate(errors_handled_within(b, settings))


implements(_errstate, unions=True)(_errstate)


@dataclass(frozen=True)
class _Suppress(InlineManager):
    classes: Classes

    @property
    def cls(self) -> type:
        return contextlib.suppress

    def value_type(self) -> SingletonType:
        return SingletonType(self)

    def surround(self, frame: Frame, body: Body, live: Names) -> None:
        with_cleanup(frame, partial(body, NONE), lambda: None, lambda _: None, live, self.classes)


@implements(contextlib.suppress)
def _suppress(b: Builder, /, *classes: Value) -> Value:
    return _Suppress(exception_classes(b, Tuple(classes)))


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
            manager = _manager(frame, items[0].context_expr)
            if not isinstance(manager, BlockTaker):
                each(frame.b, partial(_surround, frame, body, live), manager)
            elif stmt.items[1:] or items[0].optional_vars:
                message = f"{manager.describe()} must be alone in its `with`, and has no `as`"
                frame.b.refuse(message, "Write one `with` inside the other.")
            else:
                manager.take(frame, stmt.body, frame.liveness.after[stmt])

    enter(stmt.items)


def _manager(frame: Frame, node: ast.expr) -> Value:
    if not isinstance(node, ast.Call):
        return evaluate(frame, node)
    callee = evaluate(frame, node.func)
    return evaluate_call(
        frame, node, Static(_errstate) if callee == Static(np.errstate) else callee
    )


def _surround(frame: Frame, body: Body, live: Names, manager: Value) -> None:
    if isinstance(manager, InlineManager):
        manager.surround(frame, body, live)
    else:
        _by_protocol(frame, body, live, manager)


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
