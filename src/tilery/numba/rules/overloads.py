"""Sends calls and attributes to the overloads that the user has registered."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tilery.abi.introspection import is_library
from tilery.abi.lookup_log import look_up_query
from tilery.abi.patches import with_patches
from tilery.abi.references import Lookup, Query, Reference
from tilery.errors import CompileError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, pin
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import call, implements, is_implemented, name_of
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import (
    Method,
    Scalar,
    Static,
    Tuple,
    Value,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.objects.tuples import item_at
from tilery.ir.expressions import Const
from tilery.numba import overloads
from tilery.numba.core import types
from tilery.numba.overloads import Call, Extensions, label_of
from tilery.numba.rules.signatures import convert
from tilery.numba.rules.value_types import literal_type_of, type_of

_NOT_OF_NUMBERS = (operator.getitem, operator.setitem, operator.contains, operator.matmul)


@dataclass
class _Facts:
    labels: set[str] = field(default_factory=set)  # The program would use an overload of these.
    starts: dict[Hashable, int] = field(default_factory=dict)  # Earlier attempts were refused.
    # These calls are being translated. Each says whether its overload has seen the literal types.
    open_calls: dict[Hashable, bool] = field(default_factory=dict)


class _LiteralWantedError(CompileError):
    """An implementation that was chosen for plain types has called `literally`."""


def ask(b: Builder, question: Callable[..., object], *objects: object) -> Value:
    """Return the answer to a question about the extensions. Each call checks that it holds."""
    with with_patches():
        question(Extensions, *objects)  # What a typing function raises is the user's to see.
    found = Query(question, (Extensions, *objects))
    return capture(b, Reference(found, Lookup.QUERY, "overloads"))


def is_extended(b: Builder, target: object) -> bool:
    """Return whether anything may be registered for a target. `finish` makes that a condition."""
    labels, label = b.translation.facts(_Facts).labels, label_of(target)
    if label not in labels:
        labels.add(label)
        look_up_query(overloads.extended_among, Extensions, label)  # A refusal may depend on it.
    return overloads.is_extended(label)


def finish(b: Builder) -> None:
    if labels := b.translation.facts(_Facts).labels:
        ask(b, overloads.extended_among, " ".join(sorted(labels)))


def call_overload(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value | None:
    """Return the result of a call, or None if it means what it does without any overload."""
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, Value) or is_library(module) or not isinstance(function, Hashable):
        return None
    is_arithmetic = module == "_operator" and function not in _NOT_OF_NUMBERS
    if is_arithmetic and all(isinstance(arg, Scalar) for arg in args):
        return None  # Numba's own arithmetic goes first.
    if function is operator.truth and (found := call_overload(b, bool, args, kwargs)):
        return found
    if not is_extended(b, function):
        return None
    jitable, has_overloads, _ = python_object(ask(b, overloads.outline_of_overloads, function))
    if jitable:
        return call(b, operator.call, Static(jitable), *args, **kwargs)
    if not has_overloads:
        return None
    site = _Site(b, function, args, kwargs)
    return site.call() or (None if is_implemented(function) else site.refuse())


def overloaded_attribute(b: Builder, value: Value, name: str) -> Value | None:
    """Return an attribute or a bound method that the user has given to the value's type."""
    if not is_extended(b, ("attribute", name)):
        return None
    if found := _Site(b, ("attribute", name), (value,), {}).call():
        return found
    has_method = ask(b, overloads.has_method, name, type_of(value)) == constant(True)
    return Method(_call_method, Tuple((value, Static(name)))) if has_method else None


def _call_method(b: Builder, method: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    receiver, name = method.items
    site = _Site(b, ("method", python_object(name)), (receiver, *args), kwargs)
    return site.call() or site.refuse()


implements(_call_method, unions=True)(_call_method)


def _without_none(b: Builder, value: Value) -> Value:
    type_ = type_of(value)
    return convert(b, value, type_.type) if isinstance(type_, types.Optional) else value


class _Site:
    """One call of something that has overloads."""

    def __init__(
        self, b: Builder, target: Hashable, args: tuple[Value, ...], kwargs: dict[str, Value]
    ) -> None:
        self._b, self._target, self._args, self._kwargs = b, target, args, kwargs
        self._values = (*args, *kwargs.values())
        self._types = tuple(map(type_of, self._values))
        self._facts, self._reasons = b.translation.facts(_Facts), ""

    def call(self) -> Value | None:
        """Return the result, or None if every overload declines."""
        b, facts, key = self._b, self._facts, (self._target, self._types)
        outline = ask(b, overloads.outline_of_overloads, self._target)
        _, has_overloads, prefers_literals = python_object(outline)
        is_inside = key in facts.open_calls and is_implemented(self._target)
        if not has_overloads or is_inside:
            return None
        if prefers_literals:
            self._pin_globals()
        position, chosen = self._choose(facts.starts.get((b.site, b.loc, key), 0))
        if position < 0:
            for k in overloads.wanted_literals(self._target, Call(self._types, (*self._kwargs,))):
                pin(b, self._values[k], arguments=True)
            if not is_implemented(self._target):
                self._pin_globals()
            return None
        outer = facts.open_calls
        _, has_literals, excludes_none = overloads.attempt_at(self._target, position)
        values = [_without_none(b, x) if excludes_none else x for x in self._values]
        args, named = values[: len(self._args)], values[len(self._args) :]
        facts.open_calls = {x: y for x, y in outer.items() if x != key} | {key: has_literals}
        place = b.site, b.loc, key
        try:
            return call(
                b,
                operator.call,
                Static(chosen),
                *args,
                **dict(zip(self._kwargs, named, strict=True)),
            )
        except CompileError as error:
            if not b.translation.is_stale and (start := self._next(position, chosen, error)):
                facts.starts[place] = start
                raise Restart from None
            raise
        finally:
            facts.open_calls = outer

    def _pin_globals(self) -> None:
        """Compile in the ints that are globals, which Numba takes for literals."""
        for value in self._values:
            pin(self._b, value)

    def _choose(self, start: int) -> tuple[int, Any]:
        names, literals = tuple(self._kwargs), map(literal_type_of, self._values)
        calls = (self._types, names), (tuple(literals), names)
        position, chosen = python_object(
            ask(self._b, overloads.choose, self._target, start, *calls)
        )
        self._reasons = chosen if position < 0 else ""
        return position, chosen

    def _next(self, position: int, refused: Any, error: CompileError) -> int | None:
        """Return the next attempt that may do better than one that was refused, if any does."""
        self._pin_globals()
        while (found := self._choose(position + 1))[0] >= 0:
            position = found[0]
            if isinstance(error, _LiteralWantedError) or found[1].__code__ is not refused.__code__:
                return position
        return None

    def refuse(self) -> NoReturn:
        target = self._target
        name = f"the method {target[1]}" if type(target) is tuple else name_of(target)
        given = ", ".join(map(str, self._types))
        reasons = f": {self._reasons}" if self._reasons else ""
        self._b.refuse(
            f"No implementation of function {name}({given}) was found{reasons}",
            "Have one of its overloads return a function for these types.",
        )


@implements(overloads.literally)
def _literally(b: Builder, obj: Value) -> Value:
    pin(b, obj, arguments=True)
    if not is_constant(obj):
        b.refuse(
            f"literally() needs a value that is known at compile time, not any {obj.describe()}",
            "Give it an int, a bool or a string that is a literal, a global or an argument.",
        )
    if not next(reversed(b.translation.facts(_Facts).open_calls.values()), True):
        raise _LiteralWantedError("no overload takes the literal that literally() asks for", b.loc)
    return obj


@implements(overloads.literal_unroll)
def _literal_unroll(b: Builder, container: Value) -> Value:
    if not isinstance(container, Tuple):
        return container
    items = container.items
    return Indexed(Const(len(items)), lambda k: item_at(b, items, k), unrolled=True)
