"""Declares the methods of strings, each once for both `str` and `bytes`.

A parameter's annotation says what is made of its argument. With `| None`, None stays None.

`Part`    a string of the receiver's class
`Needle`  likewise, but in `bytes` it may be given as a number
`int`     an integer
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tilery.abi.signature import sig_of
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, method_alias
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.values import (
    NONE,
    Static,
    Tuple,
    Value,
    constant,
    integer,
    is_constant,
    python_object,
)
from tilery.frontend.library.text.operators import MAX_FOLDED, argument, needle, plain_text
from tilery.frontend.library.text.pure_calls import ANY_STR, call_pure
from tilery.runtime.callbacks import with_keywords

F = TypeVar("F", bound=Callable[..., Any])
Part = Any
Needle = Any
_MAX_ITEMS = 32  # A longer list of constants is quicker to make at run time than to compile.
_Implementation = Callable[..., Value]


def text_method(name: str) -> Callable[[F], F]:
    """Register a function in the compiled subset as the method of this name."""

    def register(kernel: F) -> F:
        _register(name, partial(_inline, name, kernel, inspect.signature(kernel)))
        return kernel

    return register


def python_method(name: str, example: object = None) -> None:
    """Register a method that CPython computes. By default, it gives the receiver's class."""

    def run(b: Builder, text: Value, /, *args: Value, **kwargs: Value) -> Value:
        own = ANY_STR if text.cls is str else b""
        sig = sig_of(own if example is None else example).generalised()
        given = Static(getattr(text.cls, name)), constant(tuple(kwargs)), text, *args
        return call_pure(b, sig, with_keywords, (*given, *kwargs.values()))

    _register(name, run)


def _register(name: str, implementation: _Implementation) -> None:
    def bound(b: Builder, text: Value, /, *args: Value, **kwargs: Value) -> Value:
        return _folded(b, name, text, args, kwargs) or implementation(b, text, *args, **kwargs)

    def unbound(cls: type, b: Builder, text: Value, /, *args: Value, **kwargs: Value) -> Value:
        return bound(b, _checked(argument, b, Static(cls()), text), *args, **kwargs)

    bound.__name__ = name
    implements(bound)(bound)
    method_alias(Textual, name, bound)
    for cls in (str, bytes):
        if hasattr(cls, name):
            implements(getattr(cls, name))(partial(unbound, cls))


def _folded(
    b: Builder, name: str, text: Value, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value | None:
    """Return a method's result if all is constant, and that is short."""
    given = (*args, *kwargs.values())
    if not (isinstance(text, Static) and all(map(_is_plain_constant, given))):
        return None
    named = {key: python_object(value) for key, value in kwargs.items()}
    try:
        result = getattr(text.value, name)(*map(python_object, args), **named)
    except UnicodeError:
        return None  # It takes more than a message.
    except (LookupError, TypeError, ValueError) as error:
        b.fail(type(error), str(error))
    if isinstance(result, list):
        return call(b, list, constant(tuple(result))) if len(result) <= _MAX_ITEMS else None
    return constant(result)


def _is_plain_constant(value: Value) -> bool:
    if isinstance(value, Tuple):
        return all(map(_is_plain_constant, value.items))
    if value.cls is int and is_constant(value):
        return bool(abs(python_object(value)) <= MAX_FOLDED)
    return is_constant(value) and value.cls in (str, bytes, bool, type(None))


def _checked(check: Callable[..., Value], b: Builder, text: Value, given: Value) -> Value:
    """Return an argument that has passed a check. A constant stays one."""
    view, given = check(b, text, given), plain_text(given, "__len__")
    return given if isinstance(given, Textual) else view


_CONVERSIONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "Part": partial(_checked, argument),
    "Needle": partial(_checked, needle),
    "int": lambda b, text, given: integer(convert.index(b, given)),
}


def _inline(
    name: str,
    kernel: Callable[..., Any],
    signature: inspect.Signature,
    b: Builder,
    /,
    *args: Value,
    **kwargs: Value,
) -> Value:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        b.fail(TypeError, f"{name}(): {error}")
    for parameter, given in bound.arguments.items():
        annotation, _, optional = str(signature.parameters[parameter].annotation).partition(" | ")
        if annotation in _CONVERSIONS and not (optional and given == NONE):
            bound.arguments[parameter] = _CONVERSIONS[annotation](b, args[0], given)
    return call(b, kernel, *bound.args, **bound.kwargs)


def checked_part(text: Any, given: Any) -> Any:
    """Return what a parameter that is annotated `Part` would get."""


implements(checked_part)(_CONVERSIONS["Part"])
