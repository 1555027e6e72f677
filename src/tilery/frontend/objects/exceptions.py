"""`print`, and the strings that are formatted for it or for `raise`. Python does that work."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from tilery.abi.models.computed import Computed
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import call, implements, method
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.type_sets import RecordType, TypeSet
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    Instance,
    Scalar,
    Static,
    Tuple,
    Value,
    ValueType,
    alternatives,
    constant,
    is_constant,
    python_object,
)
from tilery.ir.expressions import Expr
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
    is_snapshot: bool = False  # Nothing else can reach its arrays and lists.

    @property
    def cls(self) -> type:
        return self.of

    @property
    def contents(self) -> tuple[Value, ...]:
        return (*self.args, *self.kwargs.values())

    def with_contents(self, contents: Iterable[Value]) -> Deferred:
        items = tuple(contents)
        kwargs = dict(zip(self.kwargs, items[len(self.args) :], strict=True))
        return replace(self, args=items[: len(self.args)], kwargs=kwargs)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Deferred:
        return self.with_contents(x.map_exprs(function) for x in self.contents)

    def value_type(self) -> ValueType:
        if not (self.is_snapshot or _is_immutable(self)):
            return super().value_type()
        shape = self.of, self.function, tuple(self.kwargs)
        return RecordType(_unpacked, shape, tuple(map(TypeSet.of, self.contents)))


def _unpacked(contents: tuple[Value, ...], shape: tuple[type, Any, tuple[str, ...]]) -> Deferred:
    cls, function, names = shape
    count = len(contents) - len(names)
    kwargs = dict(zip(names, contents[count:], strict=True))
    return Deferred(cls, function, contents[:count], kwargs, is_snapshot=True)


def _is_immutable(value: Value) -> bool:
    def is_one(case: Value) -> bool:
        if isinstance(case, Scalar | Static) or issubclass(case.cls, str | bytes | BaseException):
            return (
                not isinstance(case, Deferred)
                or case.is_snapshot
                or all(map(_is_immutable, case.contents))
            )
        return case.contents is not None and all(map(_is_immutable, case.contents))

    return all(map(is_one, alternatives(value)))


def snapshot(b: Builder, value: Value) -> Value:
    """Return a value whose text, if it is still to be made, no later write can change."""

    def copied(part: Value) -> Value:
        if _is_immutable(part):
            return part
        if isinstance(part, Deferred):
            return replace(part.with_contents(map(copy, part.contents)), is_snapshot=True)
        if isinstance(part, Tuple):
            return replace(part, items=tuple(map(copy, part.items)))
        if part.cls not in (np.ndarray, list):
            b.refuse(f"the text of this {part.describe()} cannot be kept", "Format its numbers.")
        return call(b, list if part.cls is list else np.copy, part)

    def copy(part: Value) -> Value:
        return part if _is_immutable(part) else each(b, copied, part)

    return copied(value) if isinstance(value, Deferred) else value


@boundary.sender(Deferred)
def _send(b: Builder, value: Deferred, exact: bool, held: Expr) -> boundary.Sent:
    computed = Instance((Static(callbacks.evaluate), _recipe(value)), Computed)
    return boundary.send(b, computed, exact=True, held=held)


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


def text_of(b: Builder, function: Callable[..., Any], /, *args: Value, **kwargs: Value) -> Value:
    """Return the string that a function makes. `library/text/formatting.py` may make it real."""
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

    def text(n: int, piece: str | tuple[Value, int, Value]) -> Value:
        if isinstance(piece, str):
            return Static(piece)
        value, conversion, spec = piece
        with b.within(n):
            if conversion >= 0:
                value = call(b, {"s": str, "r": repr, "a": ascii}[chr(conversion)], value)
            return call(b, format, value, spec)

    return text_of(b, callbacks.concatenate, *starmap(text, enumerate(pieces)))


for _function in (str, repr, ascii, format):
    implements(_function, unions=True)(partial(lambda f, b, *args: text_of(b, f, *args), _function))


@method(Textual, "format", unions=True)
def _format(b: Builder, template: Value, /, *args: Value, **kwargs: Value) -> Value:
    return text_of(b, str.format, template, *args, **kwargs)


@implements(operator.add, on=Deferred)
def _add(b: Builder, x: Value, y: Value, /) -> Value:
    return text_of(b, operator.add, x, y)


@implements(print, unions=True)
def _print(b: Builder, /, *args: Value, **kwargs: Value) -> None:
    run_in_python(b, Deferred(type(None), print, args, kwargs), printing.write)
