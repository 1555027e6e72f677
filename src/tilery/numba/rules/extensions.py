"""Offers each call and attribute to what users add to the compiler, and to the typed objects."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Value
from tilery.numba.rules import fields, overloads
from tilery.numba.rules.arrays import attributes
from tilery.numba.rules.object_types import Inference
from tilery.numba.rules.typed_containers.operators import call_on_items


def intercept(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value | None:
    return (
        fields.construct(b, function, args, kwargs)
        or overloads.call_overload(b, function, args, kwargs)
        or call_on_items(b, function, args, kwargs)
    )


def finish(b: Builder) -> None:
    b.translation.facts(Inference).finish(b)
    overloads.finish(b)


def attribute(b: Builder, value: Value, name: str) -> Value | None:
    return (
        fields.load_field(b, value, name)
        or overloads.overloaded_attribute(b, value, name)
        or attributes.attribute(b, value, name)
    )
