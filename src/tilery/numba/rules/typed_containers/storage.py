"""How a typed container keeps its items and its type, which its first stores may tell."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Static, Value
from tilery.frontend.objects.forms import FIELD_FORMS
from tilery.frontend.objects.models import Object, family_of
from tilery.frontend.objects.struct_construction import new_struct
from tilery.numba.core import types
from tilery.numba.core.errors import TypingError
from tilery.numba.core.typeconv import unify
from tilery.numba.rules.object_types import DeclaredObject, Inference, declared_type
from tilery.numba.rules.stored_values import stored
from tilery.numba.rules.value_types import type_of
from tilery.numba.typed import Dict, List, Set

_TYPES: dict[type, Callable[..., types.Type]] = {
    List: types.ListType,
    Dict: types.DictType,
    Set: types.SetType,
}


class TypedContainer(DeclaredObject):
    """Its field `_items` is the plain list or dict."""


FIELD_FORMS[TypedContainer] = FIELD_FORMS[Object]


def items_of(b: Builder, container: Object) -> Value:
    container.get(b, "_type")  # So a call on another type is turned away before items are copied.
    return container.load(b, "_items")


def wrap(b: Builder, cls: type, items: Value, type_: Any) -> Value:
    if type_ is None:
        unknown = types.Undefined(f"undefined#{b.site}")
        type_ = b.translation.facts(Inference).found.get(unknown, unknown)
    return new_struct(b, family_of(cls), _items=items, _type=Static(type_))


def parts_of(type_: Any) -> tuple[types.Type, ...]:
    if isinstance(type_, types.SetType):
        return (type_.key_type,)
    return (type_.item_type,) if isinstance(type_, types.ListType) else type_.keyvalue_type.types


def container_type(b: Builder, cls: type, parts: list[types.Type]) -> types.Type:
    make = next(make for base, make in _TYPES.items() if issubclass(cls, base))
    try:
        return make(*parts)
    except TypingError as error:
        b.refuse(error.message, "Declare the container's types.")


def is_defined(type_: types.Type) -> bool:
    if isinstance(type_, types.ListType | types.DictType | types.SetType):
        return all(map(is_defined, parts_of(type_)))
    return not isinstance(type_, types.Undefined)


def cast_entry(b: Builder, container: Object, *values: Value) -> tuple[Value, ...]:
    """Return an item, or a key and a value, as the container keeps them."""
    inference, place = b.translation.facts(Inference), (b.site, b.loc)
    type_ = declared_type(b, container)
    if isinstance(type_, types.Undefined):
        given = list(map(type_of, values))
        if type_ is types.undefined:
            b.refuse("invalid operation on an untyped container", "Declare its types.")
        if not all(map(is_defined, given)):
            return values
        inference.stores[place] = type_
        type_ = inference.learn(b, type_, container_type(b, container.cls, given))
    if (unknown := inference.stores.get(place)) and inference.found[unknown] == type_:
        # A loop may have widened a number since this store was first seen.
        pairs = zip(parts_of(type_), map(type_of, values), strict=True)
        wider = [unify(*pair) if isinstance(pair[1], types.Number) else None for pair in pairs]
        parts = [
            old if new is None else new for old, new in zip(parts_of(type_), wider, strict=True)
        ]
        if (widened := container_type(b, container.cls, parts)) != type_:
            type_ = inference.learn(b, unknown, widened)
    return tuple(map(partial(stored, b), values, parts_of(type_)))


def as_part(b: Builder, container: Object, value: Value, position: int) -> Value:
    type_ = declared_type(b, container)
    is_known = not isinstance(type_, types.Undefined)
    return stored(b, value, parts_of(type_)[position]) if is_known else value
