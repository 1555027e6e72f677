"""`dict`: how one is made, and whether it is a record or a hash table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import call, implements, method
from tilery.frontend.core.values import Static, Tuple, Value
from tilery.frontend.library.tables.hash_tables import HashTable
from tilery.frontend.library.tables.record_dicts import RecordValue, fields_of, name_of, new_record
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.models import Object, models
from tilery.frontend.objects.structs import Tier
from tilery.frontend.objects.tuples import item_at
from tilery.ir.expressions import Const

Pairs = Sequence[tuple[Value, Value]]


class TableValue(Object):
    """A dict, or one of its kin, that is a hash table."""


def models_table(real: type) -> Any:
    """Make a class the model of a real one, whose constructor also takes items as keywords."""

    def register(model: type) -> type:
        if real is not dict:
            implements(real, unions=True)(partial(_construct, model))
        return models(real, kind=TableValue, first_tier=Tier.HEAP, constructs=False)(model)

    return register


@models_table(dict)
class Dict(HashTable):
    def _empty(self) -> Dict:
        return Dict()


def rolled(b: Builder, items: Sequence[Value]) -> Value:
    """Return an iterator whose consumer is translated once, however many items there are."""
    return Indexed(Const(len(items)), partial(item_at, b, items), unrolled=len(items) < 2)


def new_dict(b: Builder, pairs: Pairs) -> Value:
    """Return a dict with these items: a record if the keys are constant strings, and may be."""
    names = [name_of(key) for key, _ in pairs]
    fields = {name: pair[1] for name, pair in zip(names, pairs, strict=True) if name is not None}
    record = None if None in names else new_record(b, fields)
    if record:
        return record
    table = call(b, Dict)
    add_items(b, table, pairs)
    return table


def add_items(b: Builder, mapping: Value, pairs: Pairs) -> None:
    items = [Tuple(pair) for pair in pairs]
    if items:
        with b.within(add_items):
            update(
                b,
                mapping,
                rolled(b, items) if isinstance(mapping, TableValue) else Tuple(tuple(items)),
            )


def pairs_of(b: Builder, record: RecordValue) -> list[tuple[Value, Value]]:
    return _named(fields_of(b, record))


def _named(fields: dict[str, Value]) -> list[tuple[Value, Value]]:
    return [(Static(name), value) for name, value in fields.items()]


@method(TableValue, "update")
@method(RecordValue, "update")
def update(b: Builder, mapping: Value, source: Value | None = None, /, **named: Value) -> None:
    with b.within("named"):
        sources = [*([source] if source else []), *([new_dict(b, _named(named))] if named else [])]
    for position, one in enumerate(sources):
        with b.within(position):
            call(b, get_attribute(b, mapping, "_update", is_library=True), one)


def _construct(model: type, b: Builder, /, *args: Value, **named: Value) -> Value:
    table = call(b, model, *args)
    update(b, table, **named)
    return table


@implements(dict)
def _dict(b: Builder, source: Value | None = None, /, **named: Value) -> Value:
    if source is None or isinstance(source, RecordValue):
        return new_dict(b, [*(pairs_of(b, source) if source else []), *_named(named)])
    table = call(b, _table_of, source)
    update(b, table, **named)
    return table


def record_of(b: Builder, pairs: Value) -> Value:
    """Return a dict of pairs whose keys are likely to be constant strings."""
    with b.within("gathered"):
        gathered = new_dict(b, [])
        update(b, gathered, pairs)
    return call(b, dict, gathered) if isinstance(gathered, RecordValue) else gathered


def _table_of(source: Any) -> Dict:
    table = Dict()
    if isinstance(source, HashTable):
        table.table.copy_entries(source.table)
    else:
        table._update(source)
    return table


def unpack_into(table: Dict, source: Any) -> None:
    """Do as `**source` does in a display."""
    if not hasattr(source, "keys"):
        raise TypeError("only a mapping can be unpacked into a dict")
    table._update(source)
