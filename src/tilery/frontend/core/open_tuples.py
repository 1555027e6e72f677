"""A tuple whose length is known only at run time, such as `tuple(items)`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.type_sets import RecordType, TypeSet
from tilery.frontend.core.values import Key, Record, Value
from tilery.ir.expressions import Expr


@dataclass(frozen=True)
class OpenTuple(Value):
    """Of NumPy's functions, only overloads that name this class apply to it."""

    precedence = 4.5  # A subscript goes to it ahead of an array, but a key goes to its dict.

    items: Value  # This is an array or a list, which nothing changes.

    @property
    def cls(self) -> type:
        return tuple

    @property
    def contents(self) -> tuple[Value, ...]:
        return (self.items,)

    def value_type(self) -> RecordType:
        return _OpenTupleType(Record, tuple, (TypeSet.of(self.items),))


@dataclass(frozen=True)
class _OpenTupleType(RecordType):
    @property
    def key(self) -> Hashable:
        return OpenTuple

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return OpenTuple(*super().unpack(b, slots, name, held).contents or ())
