"""Gives the Numba types of containers and instances."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.translation import Restart, Translation
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import (
    Static,
    alternatives,
)
from tilery.frontend.interpreter.frame import Routine
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.string_fields import StringScalar
from tilery.frontend.objects.tables import TableType
from tilery.location import Location
from tilery.numba.core import types
from tilery.numba.experimental.jitclass import instance_type_of
from tilery.numba.rules.value_types import type_of
from tilery.numba.typed import List as TypedList
from tilery.numba.typed import Set as TypedSet


class DeclaredObject(Object):
    """A `Wrapper` whose field `_type` has its Numba type."""


@dataclass
class Inference:
    """The types of the containers that are made without one. The first store into each gives it."""

    found: dict[types.Undefined, types.Type] = field(default_factory=dict)
    stores: dict[Hashable, types.Undefined] = field(default_factory=dict)
    is_news: bool = False

    def learn(self, b: Builder, unknown: types.Undefined, type_: types.Type) -> types.Type:
        """Note a type. The attempt goes on, only to learn the others."""
        if is_change := unknown in self.found:
            b.translation.forget_types()
        self.found[unknown] = type_
        self.is_news = b.translation.is_stale = True
        if is_change:
            raise Restart
        return type_

    def finish(self, b: Builder) -> None:
        """Raise Restart if any type set may still have what is no longer `Undefined`."""
        if self.is_news:
            self.is_news = False
            b.translation.forget_types()
            raise Restart


def declared_type(b: Builder, value: Object) -> Any:
    """Return the type that an object was made with. One that is yet unknown is `Undefined`."""
    found = [x.value for x in alternatives(value.get(b, "_type")) if isinstance(x, Static)]
    inferred = b.translation.facts(Inference).found
    found = list(dict.fromkeys(inferred.get(x, x) for x in found))
    known = [x for x in found if isinstance(x, types.Type) and not isinstance(x, types.Undefined)]
    if len(known) > 1 and not b.translation.is_stale:
        b.refuse(f"Cannot unify {known[0]} and {known[1]}", "Give both the same type.")
    return next(iter(known or [x for x in found if isinstance(x, types.Type)]), types.undefined)


def _scratch(translation: Translation) -> Builder:
    """Return a builder whose code is dropped."""
    return Builder(translation, Location("", 0), Mode(fastmath=False, numpy_errors=False))


def _type_of_items(translation: Translation, items: TypeSet | None) -> types.Type:
    if not (items and items.members):
        return types.undefined
    b = _scratch(translation)
    return type_of(items.unpack(b, {x: b.fresh("slot", y) for x, y in items.slots().items()}, "x"))


@type_of.register
def _of_list(value: List) -> types.Type:
    translation = value.reference.translation
    is_given = translation.has_shadows_at(value.reference.site)
    return types.List(_type_of_items(translation, value.type_set), reflected=is_given)


@type_of.register
def _of_declared(value: DeclaredObject) -> types.Type:
    found: types.Type = declared_type(_scratch(value.storage.translation), value)
    if not isinstance(found, types.Undefined):
        return found
    if issubclass(value.cls, TypedSet):
        return types.SetType(found)
    is_list = issubclass(value.cls, TypedList)
    return types.ListType(found) if is_list else types.DictType(found, found)


@type_of.register
def _of_object(value: Object) -> types.Type:
    if instance := instance_type_of(value.cls):
        return instance
    translation = value.storage.translation
    if value.cls not in (dict, set):
        return types.pyobject
    if not value.family.model or "table" not in value.names(b := _scratch(translation)):
        return types.pyobject
    table = value.get(b, "table").value_type()
    assert isinstance(table, TableType)
    key, item = (_type_of_items(translation, table.columns.types.get(x)) for x in ("key", "value"))
    if value.cls is set:
        return types.Set(key)
    is_storable = not any(isinstance(x, types.NoneType | types.Optional) for x in (key, item))
    return types.DictType(key, item) if is_storable else types.pyobject


@type_of.register
def _of_string(value: StringScalar) -> types.Type:
    return type_of(value.text)


@type_of.register
def _of_routine(value: Routine) -> types.Type:
    return types.Function(value.name)
