"""The base of the models of immutable objects that are nothing but some of their attributes.

A subclass names the class and its fields, and may give methods that are written in the compiled
subset. All else follows from the fields: the slots are those of each field in turn, and two values
are joined field by field. `ranges.py` is the shortest example.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar, cast

from tilery.abi.introspection import FIXED_CLASSES
from tilery.abi.models.tuples import box_tuple
from tilery.abi.native.language import Words, c, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object, keep
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, converters, describes, sig_of, slots_of
from tilery.errors import InternalError
from tilery.ir.types import Type

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

RECORDS: dict[type, type[RecordSig]] = {}  # This gives the model of each class.


class RecordConverter(Converter):
    field_names: Words


@dataclass(frozen=True)
class RecordSig(Sig):
    cls: ClassVar[type]  # Instances of its subclasses are not accepted.
    fields: ClassVar[tuple[str, ...]]
    methods: ClassVar[dict[str, Callable[..., object]]]

    items: tuple[Sig, ...]

    def __init_subclass__(cls) -> None:
        cls.methods = {}
        RECORDS[cls.cls] = cls
        FIXED_CLASSES.add(cls.cls)
        describes(cls.cls)(cls._describe)

    @classmethod
    def make(cls, *fields: Any) -> object:
        """Return the Python object that has these fields. By default the class is called."""
        return cls.cls(*fields)

    @classmethod
    def method(cls, *names: str) -> Callable[[F], F]:
        """Register a function in the compiled subset as these methods or properties.

        `__new__` is the constructor, and is not given the class. A function that returns
        `NotImplemented` is refused, after the other operand's has been tried, as in Python.
        Raise InternalError for a name that the real class lacks.
        """
        if unknown := [name for name in names if name not in dir(cls.cls)]:
            raise InternalError(f"{cls.cls.__name__} has no '{unknown[0]}' for its model to give")

        def register(function: F) -> F:
            cls.methods.update(dict.fromkeys(names, function))
            return function

        return register

    @classmethod
    def _describe(cls, value: object) -> Sig | None:
        if type(value) is not cls.cls:
            return None
        return cls(tuple(sig_of(getattr(value, name)) for name in cls.fields))

    @property
    def slots(self) -> tuple[Type, ...]:
        return slots_of(self.items)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return self.items

    def parts_of(self, value: object) -> Sequence[object]:
        return [getattr(value, name) for name in self.fields]

    def slot_names(self, name: str) -> list[str]:
        pairs = zip(self.fields, self.items, strict=True)
        return [slot for field, item in pairs for slot in item.slot_names(f"{name}_{field}")]

    def key(self, identify: Callable[[object], object]) -> object:
        return type(self).__module__

    def generalised(self) -> Sig:
        return replace(self, items=tuple(item.generalised() for item in self.items))

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            RecordConverter,
            match=match_record,
            box=box_tuple,
            cls=writer.object(self.cls),
            constant=writer.object(lambda fields: self.make(*fields)),
            count=len(self.items),
            items=writer.words(converters(writer, self.items, slot)),
            field_names=writer.words(map(writer.object, self.fields)),
        )


def from_fields(cls: type[T], *fields: object) -> T:
    """Return the record that has these fields. Compiled code runs no constructor for it."""
    return cast(T, RECORDS[cls].make(*fields))


@runtime_function
def match_record(converter: RecordConverter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    for index in range(converter.count):
        item = Converter(converter.items[index])
        field = c.PyObject_GetAttr(value, converter.field_names[index])
        if not keep(kept, field) or not item.match(item, field, slots, kept):
            return False
    return True
