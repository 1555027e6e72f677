"""How each kind of mutable object is made from Python's and taken apart again, in compiled code."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import SimpleNamespace

from tilery.abi.crossing import Kind, OuterVariable, crosses_with_model, kind_of_class
from tilery.abi.models.objects import Shape
from tilery.abi.signature import Sig
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.values import Tuple, Value, ValueType
from tilery.frontend.objects.heap_structs import STAMP, HeapType
from tilery.frontend.objects.list_storage import List, ListType, new_list
from tilery.frontend.objects.members import check_class
from tilery.frontend.objects.models import Object, family_of
from tilery.frontend.objects.structs import Family, Struct, Tier
from tilery.ir.expressions import Expr

Reference = HeapType | ListType


class FieldForm:
    """The form of an object that is nothing but its fields. By default it is an instance."""

    kind = Kind.INSTANCE

    def family(self, b: Builder, shape: Shape) -> Family | None:
        """Return the family of a shape's shadows, or None if they need another form."""
        if shape.cls in (SimpleNamespace, OuterVariable):
            return Family(shape.cls, Struct, first_tier=Tier.HEAP)
        if not crosses_with_model(shape.cls):
            check_class(b, shape.cls)
        return family_of(shape.cls)

    def give_up(self, b: Builder, family: Family) -> None:
        """Raise Restart if the objects can take another form."""

    def field_for(self, key: str) -> str:
        return key

    def key_of(self, family: Family, field: str) -> str | None:
        """Return the name under which Python has a field, or None if it has no such thing."""
        return None if field.startswith(STAMP) else field

    def own_fields(self, family: Family) -> dict[str, Value]:
        """Return the fields that Python lacks."""
        return {}

    def fixed_keys(self, b: Builder, type_: HeapType) -> tuple[str, ...] | None:
        """Return the keys, if each object must have just these."""
        return None

    def contents(self, b: Builder, struct: Struct) -> dict[str, Value]:
        return {name: struct.get(b, name) for name in struct.names(b)}


class ItemForm:
    """The form of a container. Its `settings` are what it is made from, such as a `maxlen`."""

    def names(self, type_: Reference) -> Sequence[str | int]:
        """Return the columns: the settings by name, and then the parts of an item by number."""
        return (0,)

    def columns(self, type_: Reference, guess: Sequence[Sig]) -> Sequence[Sig]:
        """Return what the run-time library finds in each, given a guess at the contents."""
        return guess

    def make(self, b: Builder, count: Expr, settings: Sequence[Value]) -> Value:
        """Return a container into which so many items will be put."""
        raise NotImplementedError

    def put(self, b: Builder, container: Value, position: Expr, item: Sequence[Value]) -> None:
        raise NotImplementedError

    def empty(self, b: Builder, container: Value, settings: Sequence[Value]) -> None:
        """Leave a container as `make` does."""
        raise NotImplementedError

    def settings(self, b: Builder, container: Value) -> dict[str, Value]:
        return {}

    def items(self, b: Builder, container: Value) -> Value:
        """Return an iterable of tuples, which have a value for each column of items."""
        raise NotImplementedError


class _ListForm(ItemForm):
    def make(self, b: Builder, count: Expr, settings: Sequence[Value]) -> Value:
        return new_list(b, length=count)

    def put(self, b: Builder, container: Value, position: Expr, item: Sequence[Value]) -> None:
        assert isinstance(container, List)
        container.store(b, position, *item)

    def items(self, b: Builder, container: Value) -> Value:
        assert isinstance(container, List)
        return Indexed(container.length(b), lambda k: Tuple((container.load(b, k),)))


FIELD_FORMS: dict[type[Struct], FieldForm] = dict.fromkeys((Struct, Object), FieldForm())
ITEM_FORMS: dict[type, ItemForm] = {list: _ListForm()}  # The key is the real class.


def form_of_family(family: Family) -> FieldForm | ItemForm | None:
    """Return how the structs of a family cross, or None if they cannot."""
    form, kind = FIELD_FORMS.get(family.kind), kind_of_class(family.cls)
    has_own_fields = not family.model or crosses_with_model(family.cls)
    if form and (form.kind is Kind.RECORD or (kind is Kind.INSTANCE and has_own_fields)):
        return form
    return ITEM_FORMS.get(family.cls)


def form_of(type_: ValueType) -> FieldForm | ItemForm:
    form = form_of_family(type_.family) if isinstance(type_, HeapType) else ITEM_FORMS[list]
    assert form
    return form


def sites_of(type_: Reference) -> set[Hashable]:
    """Return a type's merged site, and for a container those of the storage that its model has."""
    sites, find = {type_.merged_site}, type_.translation.representative
    if isinstance(type_, HeapType) and isinstance(form_of(type_), ItemForm):
        parts = (x for types in type_.fields.types.values() for x in types.members.values())
        sites |= {find(site) for part in parts if (site := getattr(part, "site", None))}
    return sites


def class_of(type_: Reference) -> type:
    return type_.family.cls if isinstance(type_, HeapType) else list
