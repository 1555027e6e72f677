"""`raise`, `print` and the strings that are formatted for them. Python itself does that work."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.registry import implements, method
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Static, Tuple, Value, constant, is_constant, python_object
from tilery.ir.statements import HostCall
from tilery.runtime import callbacks, printing


@dataclass(frozen=True)
class Deferred(Value):
    """A string or an exception that Python will make, from values known only at run time."""

    precedence = 3

    of: type
    function: Callable[..., object]
    args: tuple[Value, ...]
    kwargs: Mapping[str, Value] = field(default_factory=dict)

    @property
    def cls(self) -> type:
        return self.of


def _recipe(value: Value) -> Value:
    """Return the value as `callbacks.evaluate` takes it."""
    if not isinstance(value, Deferred):
        return Tuple((value,))
    args = Tuple(tuple(map(_recipe, (*value.args, *value.kwargs.values()))))
    return Tuple((Static(value.function), args, constant(tuple(value.kwargs))))


def run_in_python(
    b: Builder, work: Deferred, evaluate: Callable[..., object] = callbacks.evaluate
) -> None:
    sig, slots = boundary.send(b, _recipe(work), exact=True)
    b.emit(HostCall(evaluate, (sig,), slots))


def _text(b: Builder, function: Callable[..., Any], /, *args: Value, **kwargs: Value) -> Value:
    if kwargs or not all(map(is_constant, args)):
        return Deferred(str, function, args, kwargs)
    try:
        return query(b, function, *map(python_object, args))
    except (LookupError, TypeError, ValueError) as error:
        b.fail(type(error), str(error))


def formatted(b: Builder, pieces: Sequence[str | tuple[Value, int, Value]]) -> Value:
    """Return an f-string.

    A field is its value, the code of its conversion or -1, and its format.
    """

    def text(piece: str | tuple[Value, int, Value]) -> Value:
        if isinstance(piece, str):
            return Static(piece)
        value, conversion, spec = piece
        if conversion >= 0:
            value = _text(b, {"s": str, "r": repr, "a": ascii}[chr(conversion)], value)
        return _text(b, format, value, spec)

    return _text(b, callbacks.concatenate, *map(text, pieces))


for _function in (str, repr, format):
    implements(_function, unions=True)(partial(lambda f, b, *args: _text(b, f, *args), _function))


@method(Static, "format", unions=True)
def _format(b: Builder, template: Value, /, *args: Value, **kwargs: Value) -> Value:
    return _text(b, str.format, template, *args, **kwargs)


@implements(operator.add, on=Deferred)
def _add(b: Builder, x: Value, y: Value, /) -> Value:
    return _text(b, operator.add, x, y)


def interpolated(b: Builder, template: Value, values: Value) -> Value:
    return _text(b, operator.mod, template, values)


@implements(print, unions=True)
def _print(b: Builder, /, *args: Value, **kwargs: Value) -> None:
    run_in_python(b, Deferred(type(None), print, args, kwargs), printing.write)


def make_exception(
    b: Builder, cls: type[BaseException], args: tuple[Value, ...], kwargs: Mapping[str, Value]
) -> Value:
    return Deferred(cls, cls, args, kwargs)


def throw(b: Builder, exception: Value) -> NoReturn:
    def throw_one(one: Value) -> NoReturn:
        if isinstance(one, Static) and isinstance(one.value, type):
            one = Deferred(one.value, one.value, ())
        if not isinstance(one, Deferred) or not issubclass(one.of, BaseException):
            b.fail(TypeError, "exceptions must derive from BaseException")
        match one.args:
            case (Static(str(message)),) if message and not one.kwargs:
                b.fail(one.of, message)
            case () if not one.kwargs:
                b.fail(one.of, "")
        run_in_python(b, Deferred(type(None), callbacks.throw, (one,)))
        b.fail(one.of, "")  # This is not reached.

    each(b, throw_one, exception)
    raise Unreachable
