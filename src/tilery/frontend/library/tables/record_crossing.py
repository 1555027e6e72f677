"""The form in which a dict that is a record crosses the boundary. See `objects.forms`."""

from __future__ import annotations

from tilery.abi.crossing import Kind
from tilery.abi.models.objects import Shape
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Value
from tilery.frontend.library.tables import record_dicts
from tilery.frontend.objects.forms import (
    FIELD_FORMS,
    FieldForm,
)
from tilery.frontend.objects.heap_structs import HeapType
from tilery.frontend.objects.structs import Family, Struct


class _RecordForm(FieldForm):
    kind = Kind.RECORD

    def family(self, b: Builder, shape: Shape) -> Family | None:
        return record_dicts.family_for(b, tuple(key for key, _ in shape.fields))

    def give_up(self, b: Builder, family: Family) -> None:
        record_dicts.become_table(b, family)

    def field_for(self, key: str) -> str:
        return record_dicts.field_for(key)

    def key_of(self, family: Family, field: str) -> str | None:
        keys = family.variant if isinstance(family.variant, tuple) else ()
        return next((key for key in keys if self.field_for(key) == field), None)

    def own_fields(self, family: Family) -> dict[str, Value]:
        assert isinstance(family.variant, tuple)
        return record_dicts.order_field(family.variant)

    def fixed_keys(self, b: Builder, type_: HeapType) -> tuple[str, ...] | None:
        """A record on the heap crosses only if it keeps the keys that it was made with."""
        keys = type_.family.variant
        assert isinstance(keys, tuple)
        ((name, order),) = record_dicts.order_field(keys).items()
        if type_.fields.types[name] != TypeSet.of(order):
            self.give_up(b, type_.family)
        return keys

    def contents(self, b: Builder, struct: Struct) -> dict[str, Value]:
        assert isinstance(struct, record_dicts.RecordValue)
        return record_dicts.fields_of(b, struct)


FIELD_FORMS[record_dicts.RecordValue] = _RecordForm()
