"""The types of jitclasses and of structrefs."""

from __future__ import annotations

import typing

from tilery.numba.core.types.abstract import Callable, Opaque, Type


class ClassInstanceType(Type):
    """The type of the instances of one jitclass."""

    mutable = True

    def __init__(self, cls: type, struct: typing.Mapping[str, Type]) -> None:
        self.instance_class, self.struct, self.classname = cls, dict(struct), cls.__name__
        fields = ",".join(f"{name}:{type_}" for name, type_ in struct.items())
        super().__init__(f"instance.jitclass.{self.classname}<{fields}>")

    @property
    def key(self) -> object:
        return self.instance_class

    @property
    def class_type(self) -> ClassType:
        return ClassType(self)

    def __reduce__(self) -> tuple[typing.Any, ...]:
        return _instance_type_of, (self.instance_class,)  # Its fields may lead back to it.


def _instance_type_of(cls: typing.Any) -> typing.Any:
    return cls.class_type.instance_type


class ClassType(Callable, Opaque):
    """The type of a jitclass itself."""

    def __init__(self, instance_type: ClassInstanceType) -> None:
        self.instance_type = instance_type
        self.struct, self.class_name = instance_type.struct, instance_type.classname
        super().__init__(instance_type.name.removeprefix("instance."))

    @property
    def key(self) -> object:
        return self.instance_type


class StructRef(Type):
    """The type of a mutable struct that is passed by reference. Users derive their own."""

    mutable = True

    def __init__(self, fields: typing.Iterable[tuple[str, Type]]) -> None:
        self._fields = tuple((name, type_) for name, type_ in self.preprocess_fields(fields))
        for name, type_ in self._fields:
            if not isinstance(name, str):
                raise ValueError("expecting a str for field name")
            if not isinstance(type_, Type):
                raise ValueError("expecting a Numba Type for field type")
        super().__init__(f"numba.{type(self).__name__}{self._fields}")

    @property
    def key(self) -> object:
        return self._fields

    def preprocess_fields(self, fields: typing.Any) -> typing.Any:
        """Return the fields as the type is to have them."""
        return fields

    @property
    def field_dict(self) -> dict[str, Type]:
        return dict(self._fields)
