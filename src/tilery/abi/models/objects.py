"""Mutable objects: lists, dicts, sets, deques and instances, with all that they refer to.

Compiled code works on *shadows*, which are native copies of them. An `ObjectSig` is only a guess at
the types in a graph of objects. What a kernel accepts is in its `Crossing`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from tilery.abi.crossing import allocator_of
from tilery.abi.models.tuples import box_tuple
from tilery.abi.native.language import Words, c, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, all_parts, converters, slots_of
from tilery.ir.types import INDEX, OWNER, Type

LARGE = 256  # Code that is compiled for containers of up to so many items may copy them whole.


class Missing:
    """The class itself stands for the value of a field that an object lacks."""


@dataclass(frozen=True)
class Link(Sig):
    """Within a guess, a reference to an object that has the shape of this number."""

    number: int


@dataclass(frozen=True)
class Unusable(Sig):
    """A value that compiled code cannot hold. Within a guess, only its use is refused."""

    description: str
    hint: str

    @property
    def slots(self) -> tuple[Type, ...]:
        return ()


@dataclass(frozen=True)
class Shape:
    """The objects of one class that stand in the same places. Each value has a `ChoiceSig`."""

    cls: type
    fields: tuple[tuple[str, Sig], ...]
    items: tuple[Sig, ...]  # A dict has keys, and values unless those are its fields.
    is_large: bool = False  # Some container among them has more than `LARGE` items.

    @property
    def is_record(self) -> bool:
        """Whether they are dicts that all have just the fields as their keys."""
        return self.cls is dict and bool(self.fields)


@dataclass(frozen=True)
class ObjectSig(Sig):
    """An argument or a capture. Its slot is its `Shadow`, which no reference counts."""

    shapes: tuple[Shape, ...]  # The first is its own.
    # This gives the shape of each object that was seen, by its address.
    members: Mapping[int, int] = field(default_factory=dict, compare=False, repr=False)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectSig, (self.shapes,)

    @cached_property
    def _hash(self) -> int:
        return hash(self.shapes)

    @property
    def cls(self) -> type:
        return self.shapes[0].cls

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER,)

    def key(self, identify: Callable[[object], object]) -> object:
        def whole(sig: Sig) -> object:
            return type(sig).__name__, sig.key(identify), *map(whole, sig.parts)

        def of_shape(shape: Shape) -> object:
            fields = tuple((name, whole(sig)) for name, sig in shape.fields)
            return identify(shape.cls), fields, tuple(map(whole, shape.items)), shape.is_large

        return tuple(map(of_shape, self.shapes))

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.reference(self, slot)


def has_shadows(sig: Sig) -> bool:
    """Return whether the value is or holds a mutable object."""
    return any(isinstance(part, ObjectSig) for part in (sig, *all_parts(sig)))


@dataclass(frozen=True)
class ShadowSig(Sig):
    """A reference that one object from Python has to another. Its slot is a `Shadow`."""

    number: int  # `Crossing.numbers` gives its node.

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER,)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.reference(self, slot)


@dataclass(frozen=True)
class ExportSig(Sig):
    """A native object that goes to Python. Its slots follow the address of the `Thread`."""

    number: int  # `Crossing.numbers` gives its node.
    native_slots: tuple[Type, ...]

    @property
    def slots(self) -> tuple[Type, ...]:
        return (INDEX, *self.native_slots)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.reference(self, slot)


@dataclass(frozen=True)
class FieldsSig(Sig):
    """A new instance or dict that nothing else refers to, and that goes out as its fields."""

    cls: type
    names: tuple[str, ...]
    items: tuple[Sig, ...]

    @property
    def slots(self) -> tuple[Type, ...]:
        return slots_of(self.items)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return self.items

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            box=box_tuple,
            constant=writer.object(partial(_with_fields, self.cls, self.names)),
            count=len(self.items),
            items=writer.words(converters(writer, self.items, slot)),
        )


def _with_fields(cls: Any, names: tuple[str, ...], values: tuple[object, ...]) -> object:
    made = allocator_of(cls)(cls)
    store: Any = dict.__setitem__ if cls is dict else object.__setattr__
    for name, value in zip(names, values, strict=True):
        if value is not Missing:
            store(made, name, value)
    return made


@dataclass(frozen=True)
class OpaqueSig(Sig):
    """An object with no model, which another one holds. Its slot is its address."""

    cls: type

    @property
    def slots(self) -> tuple[Type, ...]:
        return (INDEX,)

    def key(self, identify: Callable[[object], object]) -> object:
        return identify(self.cls)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        cls = writer.object(self.cls)
        return writer.record(Converter, match=match_opaque, box=box_opaque, slot=slot, cls=cls)


@runtime_function
def match_opaque(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    slots[converter.slot] = value
    return value.ob_type == converter.cls


@runtime_function
def box_opaque(converter: Converter, slots: Words, stage: int) -> Any:
    c.Py_IncRef(slots[converter.slot])
    return slots[converter.slot]
