"""Dicts whose keys are constant strings. Each key is a field of a struct, and has its own type.

One more field has the keys in their order. If a key is known only at run time, or the order is
needed where it may be one of several, the program is translated again with a hash table instead.
"""

from __future__ import annotations

from collections import abc
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    UNBOUND,
    SingletonType,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    boolean,
    cases,
    constant,
)
from tilery.frontend.library.tables.mappings import MISSING, Mapping
from tilery.frontend.library.tables.views import KEYS, VALUES
from tilery.frontend.objects.models import MODELS, Object, models
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structs import Family, Tier

_ORDER = "keys in order"
_MAX_UNROLLED = 16  # A loop over more keys would copy its body too often.


class RecordValue(Object):
    """A dict that is a record."""


@dataclass(frozen=True)
class _Order(Value):
    names: tuple[str, ...]

    @property
    def cls(self) -> type:
        return tuple

    def value_type(self) -> SingletonType:
        return SingletonType(self)


def field_for(name: str) -> str:
    """Return a name that no method has."""
    return f"[{name}]"


def name_of(key: Value) -> str | None:
    """Return the key if it is a constant string, and otherwise None."""
    return key.value if isinstance(key, Static) and key.cls is str else None


def new_record(b: Builder, fields: dict[str, Value]) -> Value | None:
    """Return a record, or None if dicts like it have turned out to need a hash table."""
    named = {field_for(name): value for name, value in fields.items()}
    family = family_for(b, tuple(fields))
    return new_struct(b, family, **order_field(tuple(fields)), **named) if family else None


def family_for(b: Builder, keys: tuple[str, ...]) -> Family | None:
    variant: Hashable = keys or b.loc
    family = replace(MODELS[RecordDict], variant=variant)
    # One that starts empty will get keys, which only a record in variables can.
    is_outgrown = not keys and family.tier(b.translation) is not Tier.VARIABLES
    return None if is_outgrown or (RecordDict, variant) in b.translation.tiers else family


def order_field(keys: tuple[str, ...]) -> dict[str, Value]:
    return {_ORDER: _Order(keys)}


def become_table(b: Builder, family: Family) -> NoReturn:
    b.translation.move_to_tier((RecordDict, family.variant), Tier.HEAP)


def _names(b: Builder, record: RecordValue) -> tuple[str, ...]:
    order = record.get(b, _ORDER)
    return order.names if isinstance(order, _Order) else become_table(b, record.family)


def fields_of(b: Builder, record: RecordValue) -> dict[str, Value]:
    """Return the items in their order. Raise Restart if that is not known at compile time."""
    return {name: _value(b, record, Static(name)) for name in _names(b, record)}


def record_behind(b: Builder, value: Value) -> bool:
    """Return whether the value is a record, or a view of one."""
    if isinstance(value, Object) and issubclass(value.cls, abc.MappingView):
        value = value.load(b, "source")
    return isinstance(value, RecordValue)


def _name(b: Builder, record: RecordValue, key: Value) -> str:
    name = name_of(key)
    return become_table(b, record.family) if name is None else name


def has(record: Any, key: Any) -> Any:
    """Return whether the record has the key."""


def value_at(record: Any, key: Any) -> Any:
    """Return the value of a key that the record has."""


def put(record: Any, key: Any, value: Any) -> None:
    """Assign to a key."""


def drop(record: Any, key: Any) -> None:
    """Delete a key that the record has."""


def keys_of(record: Any) -> Any:
    """Return the keys as a tuple."""


def require(record: Any, holds: bool) -> None:
    """Have the record be a hash table instead, unless a constant condition holds."""


@implements(has)
def _has(b: Builder, record: RecordValue, key: Value, /) -> Value:
    found = cases(record.get(b, field_for(_name(b, record, key))))
    return boolean(expr_builders.not_(expr_builders.any_of(c for c, x in found if x == UNBOUND)))


@implements(value_at)
def _value(b: Builder, record: RecordValue, key: Value, /) -> Value:
    field = record.get(b, field_for(_name(b, record, key)))
    found = tuple(case for case in cases(field) if case[1] != UNBOUND)
    if not found:
        b.fail(KeyError, _name(b, record, key))
    return Union(found) if found[1:] else found[0][1]


@implements(put, unions=True)
def _put(b: Builder, record: RecordValue, key: Value, value: Value, /) -> None:
    def assign(one: Value) -> None:
        name = _name(b, record, one)
        if UNBOUND in alternatives(record.get(b, field_for(name))):
            record.store(b, _ORDER, _Order(tuple(dict.fromkeys((*_names(b, record), name)))))
        record.store(b, field_for(name), value)

    each(b, assign, key)


@implements(drop)
def _drop(b: Builder, record: RecordValue, key: Value, /) -> None:
    name = _name(b, record, key)
    record.store(b, _ORDER, _Order(tuple(x for x in _names(b, record) if x != name)))
    record.store(b, field_for(name), UNBOUND)


implements(keys_of)(lambda b, record: Tuple(tuple(map(Static, _names(b, record)))))
implements(require)(
    lambda b, record, x: None if x == constant(True) else become_table(b, record.family)
)


@models(dict, kind=RecordValue, constructs=False)
class RecordDict(Mapping):
    def __len__(self) -> int:
        return len(keys_of(self))

    def __contains__(self, key: Any) -> Any:
        return has(self, key)

    def __getitem__(self, key: Any) -> Any:
        if not has(self, key):
            raise KeyError(key)
        return value_at(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        put(self, key, value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        return value_at(self, key) if has(self, key) else default

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if not has(self, key):
            put(self, key, default)
        return value_at(self, key)

    def pop(self, key: Any, default: Any = MISSING, /) -> Any:
        if has(self, key):
            value = value_at(self, key)
            drop(self, key)
            return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        key = keys_of(self)[-1]
        return key, self.pop(key)

    def clear(self) -> None:
        for key in keys_of(self):
            drop(self, key)

    def copy(self: Any) -> Any:
        return dict(self)

    def __or__(self: Any, other: Any) -> Any:
        return {**self, **other} if isinstance(other, dict) else NotImplemented

    def _walk(self, part: object, backwards: bool) -> Iterator[Any]:
        require(self, len(self) <= _MAX_UNROLLED)
        return self._visit(part, keys_of(self), backwards)

    def _visit(self, part: object, keys: tuple[str, ...], backwards: bool) -> Iterator[Any]:
        for key in keys[::-1] if backwards else keys:
            require(self, keys_of(self) == keys)
            if part is KEYS:
                yield key
            else:
                yield value_at(self, key) if part is VALUES else (key, value_at(self, key))
        require(self, keys_of(self) == keys)
